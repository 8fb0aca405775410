"""One turn under the lean scaffold: what the model has seen and done, and what it must do next."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from chi.core.errors import ToolError
from chi.core.messages import USER, ToolCall
from chi.core.threads import in_thread
from chi.core.tool_results import own_lines
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, BeforeRequest, BeforeToolCall, CheckReply, ReviewReply
from chi.engine.tool import ToolResult
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.lookup import best_lines
from chi.features.scaffold.syntax import parse_error
from chi.features.scaffold.tools import narrowed
from chi.features.scaffold.translation import NeedsCallError, Standard, Translator
from chi.models.loose_json import mapping
from chi.models.types import Reply, ToolSpec
from chi.models.wire.call_pieces import with_unique_ids

_CANNOT = re.compile(
    r"(?i)\b(can.?(no)?t|unable|not able|not connected|(don.t|do not) have|no access|sorry"
    r"|(could|can) you|please (provide|share|specify)|need (more|to know))\b"
)
_CHANGE = "add|append|chang|replac|updat|remov|delet|fix|modifi|edit|correct|renam|rais|bump"
_CLAIM = re.compile(
    rf"(?i)\b(I|I.ve|I have|has been|have been|was|is now|successfully) (now |successfully )?"
    rf"(({_CHANGE})ed|set|taken)\b|\bhere.s the (updated|corrected|fixed|modified)"
    rf"|\b(I will|I.ll|should be|can be|you can|need to|to) ({_CHANGE})(e|y|ed)?\b"
)
_MOST_SHOWN = 2
_MOST_FORCED = 3


class Coach:
    def __init__(self, agent: Agent, message: str, seen: dict[str, str]) -> None:
        self._agent, self._seen = agent, seen
        runtime = agent.runtime
        self._without = set(re.findall(r"\w+", runtime.config.text("scaffold_without")))
        earlier = (each.content[-2000:] for each in runtime.session.messages if each.role == USER)
        self._folder = Folder(runtime.cwd, message, "\n".join(earlier))
        self._translator = Translator(self._folder, seen, self._uses)
        # What this step's calls showed, which the model has seen only at the next.
        self._shown: dict[str, str] = {}
        # The calls that should come next, and whether the next reply is held to them.
        self._expected: Sequence[ToolSpec] = ()
        self._forces = False
        # What a call of the host's own stands for, by its id.
        self._planned: dict[str, Standard] = {}
        self._called = self._acted = self._nudged = False
        self._forced = 0
        self._to_show: list[str] = []

    def _uses(self, technique: str) -> bool:
        return technique not in self._without

    async def prepare(self, point: BeforeRequest) -> None:
        self._seen |= self._shown
        self._shown = {}
        offered = {spec.name for spec in point.request.tools}
        self._expected = [one for one in self._expected if one.name in offered]
        if self._expected and self._uses("constraints") and self._forced < _MOST_FORCED:
            if self._forces:
                self._forced += 1
                point.request = replace(point.request, must_call=self._expected)
                self._expected = ()
            else:
                point.wants_calls = True
        if self._uses("greedy"):
            sampling = {"temperature": 0, **point.request.sampling}
            point.request = replace(point.request, sampling=sampling)
        if not self._called and "read_file" in offered and self._uses("show_files"):
            self._to_show = await in_thread(partial(self._unseen_files, 1.0))
            point.wants_calls = bool(self._to_show)

    def _unseen_files(self, coverage: float) -> list[str]:
        """Those that the message names, or else the one that holds enough of its words."""
        folder = self._folder
        paths = folder.named()[:_MOST_SHOWN]
        if not paths and self._uses("lookup"):
            hits = best_lines(folder, folder.files)
            paths = [hit.path for hit in hits[:1] if hit.coverage >= coverage]
        return [at for at in paths if self._seen.get(os.path.normpath(at)) != folder.text(at)]

    async def check(self, point: CheckReply) -> None:
        """A model that starts to talk of a file that it hasn't read is shown the file instead."""
        reply = point.reply
        if reply and reply.calls:
            self._expected = ()
            await self._look_first(point, reply)
            return
        if self._called:
            self._forces = point.began_text
            return
        paths = self._to_show if point.began_text else []
        if reply and not paths and self._uses("nudges") and _CANNOT.search(reply.text):
            paths = await in_thread(partial(self._unseen_files, 0))
        if paths:
            calls = (ToolCall("", "read_file", {"path": path}) for path in paths)
            point.reply = Reply(calls=with_unique_ids(calls, set()))

    async def _look_first(self, point: CheckReply, reply: Reply) -> None:
        tools = self._agent.tools
        try:
            calls = [tools.resolve(call)[1] for call in reply.calls if call.name == "edit_file"]
        except ToolError:
            return
        edits = [mapping(call.arguments) for call in calls]
        if not (edits and self._uses("look_first")):
            return
        if look := await in_thread(partial(self._translator.look_first, edits)):
            call = replace(calls[0], name="read_file", arguments={"path": look.arguments["path"]})
            self._planned[call.id] = look
            point.reply = Reply(calls=(call,))

    async def translate(self, point: BeforeToolCall) -> None:
        name, arguments = point.call.name, point.call.arguments
        self._called = True
        if isinstance(arguments, str) or not (point.tool.stands_for or name in ("read", "write")):
            self._acted = True
            return
        try:
            standard = self._planned.pop(point.call.id, None)
            if name == "read":
                standard = Standard(name, dict(arguments))
            elif standard is None:
                standard = await in_thread(partial(self._translator.translate, name, arguments))
        except NeedsCallError as error:
            self._expected, self._forces = error.then, True
            raise
        call = replace(point.call, name=standard.tool, arguments=standard.arguments)
        point.tool, point.call = self._agent.tools.resolve(call)
        path = standard.arguments.get("path")
        before = self._folder.text(path) if path else None
        point.reword = partial(self._reword, standard, before)

    def _reword(self, standard: Standard, before: str | None, result: ToolResult) -> ToolResult:
        reads, path = standard.tool in ("read", "grep"), standard.arguments.get("path", "")
        self._acted |= not reads
        self._folder.changed()
        text = result.text
        if result.exit_code is not None:
            text = "\n".join(own_lines(text, result.status, result.exit_code))
            text += f"\n(It failed, with exit code {result.exit_code}.)" * bool(result.exit_code)
        if result.status != "ok" or result.exit_code:
            return replace(result, text=text)
        if standard.tool == "grep":
            text = re.sub(rf"(?m)^{re.escape(path)}:\d+:", "", text)
        after, now = standard.after, self._folder.text(path) if path else None
        whole = standard.tool == "read" and not result.cut and len(standard.arguments) == 1
        if now is not None and (whole or self._seen.get(os.path.normpath(path)) == before):
            self._shown[os.path.normpath(path)] = now
        self._expected, self._forces = standard.then, standard.forces
        if now and not reads and self._uses("syntax"):
            error = parse_error(path, now)
            if error and not (before and parse_error(path, before)):
                after = f"Now {path} does not parse: {error}. Mend it:\n{now[:1500]}"
                lines = [line.strip() for line in now.split("\n") if line.strip()]
                self._expected = [narrowed("edit_file", path=[path], old_text=lines)]
        said = standard.before + (standard.report or text.rstrip() or "Done; it printed nothing.")
        return replace(result, text=f"{said}\n\n{after}".strip())

    def review(self, point: ReviewReply) -> AskAgain | None:
        """A change that is only claimed or described must be made."""
        if self._acted or self._nudged or not (self._uses("nudges") and _CLAIM.search(point.text)):
            return None
        self._nudged = True
        for path, text in reversed(self._seen.items()):
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            self._forces, self._expected = (
                True,
                [
                    narrowed("edit_file", path=[path], old_text=lines),
                    narrowed("remove_line", path=[path], line=lines),
                    narrowed("add_line", path=[path]),
                ],
            )
            break
        return AskAgain.saying(f"nothing has changed yet. Call a tool: {self._folder.message}")
