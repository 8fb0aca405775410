"""One turn under the lean scaffold: what the model has seen and done, and what it must do next."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from chi.config.scaffold import advised_sampling, techniques
from chi.core.errors import ToolError
from chi.core.messages import USER, ToolCall
from chi.core.threads import in_thread
from chi.core.tool_results import own_lines
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, BeforeRequest, BeforeToolCall, CheckReply, ReviewReply
from chi.engine.tool import ToolResult
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.lookup import best_lines
from chi.features.scaffold.replies import claims_a_change, gives_up
from chi.features.scaffold.standard import Expected, NeedsCallError, Standard
from chi.features.scaffold.translation import Translator
from chi.models.loose_json import mapping
from chi.models.types import Reply
from chi.models.wire.call_pieces import with_unique_ids

_MOST_SHOWN = 2
_LEAST_COVERAGE = 0.5
# A model that can't do it must be free to say so.
_MOST_FORCED = 2


class Coach:
    def __init__(self, agent: Agent, message: str, seen: dict[str, str]) -> None:
        self._tools, self._runtime = agent.tools, agent.runtime
        self._techniques = techniques(agent.runtime.config)
        earlier = [each.content for each in agent.runtime.session.messages if each.role == USER]
        held_to = agent.runtime.session.sidecar.folders
        self._folder = Folder(agent.runtime.cwd, message, earlier, seen, held_to)
        self._translator = Translator(self._folder, self._techniques)
        self._expected = Expected()
        # What a call of the host's own stands for, by its id.
        self._planned: dict[str, Standard] = {}
        self._to_show: list[str] = []
        self._called = self._acted = self._nudged = self._can_read = False
        # No file bears on the message, so it is asked again without tools.
        self._just_talks = False
        self._forced = 0

    async def prepare(self, point: BeforeRequest) -> None:
        self._folder.step_begins()
        request, offered = point.request, {spec.name for spec in point.request.tools}
        if "sampling" in self._techniques:
            advised = advised_sampling(self._runtime.models.ref)
            request = replace(request, sampling={**advised, **request.sampling})
        calls = [one for one in self._expected.calls if one.name in offered]
        if calls and "constraints" in self._techniques and self._forced < _MOST_FORCED:
            point.wants_calls = not self._expected.at_once
            if self._expected.at_once:
                self._forced += 1
                request = replace(request, must_call=calls)
        self._can_read = "read_file" in offered
        if self._just_talks:
            system = f"{request.system}\nThe user's files: {self._folder.listing()}"
            point.request, self._to_show = replace(request, system=system, tools=()), []
            return
        if not self._called and self._can_read and "show_files" in self._techniques:
            self._to_show = await in_thread(partial(self._unseen_files, coverage=1))
            point.wants_calls = bool(self._to_show)
        point.request = request

    def _unseen_files(self, *, coverage: float) -> list[str]:
        """Those that the message names, or else the one that holds that share of its words."""
        folder = self._folder
        paths = folder.named()[:_MOST_SHOWN]
        if not paths and "lookup" in self._techniques:
            hits = best_lines(folder, folder.files)
            paths = [hit.path for hit in hits[:1] if hit.coverage >= coverage]
        return [path for path in paths if not folder.has_seen(path)]

    async def check(self, point: CheckReply) -> None:
        """A model that talks of a file, or edits one, before it has read it is shown the file."""
        reply, expected, self._expected = point.reply, self._expected, Expected()
        if self._just_talks:
            self._just_talks = False
        elif reply is not None and await in_thread(partial(self._reads_at_random, reply)):
            self._just_talks, self._called, point.reply = True, True, None
        elif reply and reply.calls:
            with suppress(ToolError):  # The call itself will say what is wrong.
                point.reply = await self._look_first(reply) or reply
        elif self._called:
            self._expected = Expected(expected.calls if point.began_text else ())
        elif paths := await self._files_instead(point):
            calls = (ToolCall("", "read_file", {"path": path}) for path in paths)
            point.reply = Reply(calls=with_unique_ids(calls, set()))

    def _reads_at_random(self, reply: Reply) -> bool:
        """Given tools, a tiny model answers even "hello" by reading a file that it makes up."""
        if self._called or [call.name for call in reply.calls] != ["read_file"]:
            return False
        folder, path = self._folder, str(mapping(reply.calls[0].arguments).get("path"))
        if (
            "talk" not in self._techniques
            or folder.said(path)
            or folder.meant(path)
            or folder.named()
        ):
            return False
        return all(hit.coverage < _LEAST_COVERAGE for hit in best_lines(folder, folder.files)[:1])

    async def _files_instead(self, point: CheckReply) -> list[str]:
        if point.began_text:
            return self._to_show
        nudges = self._can_read and "nudges" in self._techniques
        if nudges and point.reply and gives_up(point.reply.text):
            return await in_thread(partial(self._unseen_files, coverage=0))
        return []

    async def _look_first(self, reply: Reply) -> Reply | None:
        if not self._can_read or any(call.name != "edit_file" for call in reply.calls):
            return None
        edits = [mapping(self._tools.resolve(call)[1].arguments) for call in reply.calls]
        if not (look := await in_thread(partial(self._translator.look_first, edits))):
            return None
        call = ToolCall(reply.calls[0].id, "read_file", {"path": look.arguments["path"]})
        self._planned[call.id] = look
        return Reply(calls=(call,))

    async def translate(self, point: BeforeToolCall) -> None:
        name, given = point.call.name, mapping(point.call.arguments)
        self._called = True
        if point.tool.stands_for or name == "write":
            arguments = {key: given[key] for key in point.tool.spec.parameters["required"]}
            translate = partial(self._translator.translate, name, arguments)
            try:
                standard = self._planned.pop(point.call.id, None) or await in_thread(translate)
            except NeedsCallError as error:
                self._expected = error.then
                raise
        else:
            standard = Standard(name, given)
        if standard.tool == "grep" and not self._tools.allows("grep"):
            standard = standard._replace(
                tool="read", arguments={"path": standard.arguments["path"]}
            )
        call = replace(point.call, name=standard.tool, arguments=standard.arguments)
        point.tool, point.call = self._tools.resolve(call)
        if standard.tool in ("read", "grep", "edit", "write", "execute"):
            path = standard.arguments.get("path", "")
            point.reword = partial(self._reword, standard, self._folder.text(path))
        else:
            self._acted = True

    def _reword(self, standard: Standard, before: str | None, result: ToolResult) -> ToolResult:
        folder, path, text = self._folder, standard.arguments.get("path", ""), result.text
        changes = standard.tool not in ("read", "grep")
        if result.exit_code is not None:
            text = "\n".join(own_lines(text, result.status, result.exit_code))
            text += f"\n(It failed, with exit code {result.exit_code}.)" * bool(result.exit_code)
        if result.status != "ok" or result.exit_code:
            return replace(result, text=text)
        self._acted |= changes
        self._expected = standard.then
        if standard.tool == "grep":  # A small model takes a line's number for part of it.
            text = re.sub(rf"(?m)^{re.escape(path)}:\d+:", "", text)
        whole = standard.tool == "read" and not result.cut and len(standard.arguments) == 1
        if whole or standard.tool == "write" or (changes and folder.has_seen(path, before)):
            folder.shows(path)
        if changes:
            folder.changed()
        said = standard.before + (standard.report or text.rstrip() or "Done; it printed nothing.")
        return replace(result, text=f"{said}\n\n{standard.after}".strip())

    def review(self, point: ReviewReply) -> AskAgain | None:
        if self._acted or self._nudged or "nudges" not in self._techniques:
            return None
        if not claims_a_change(point.text):
            return None
        self._nudged = True
        return AskAgain.saying(
            "no file has been changed. If the user asked for a change, call a tool to make it. "
            f"The user said: {self._folder.message}"
        )
