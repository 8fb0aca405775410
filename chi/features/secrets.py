"""/secrets, and what happens to a call that holds a mask."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from chi.core.errors import SessionError, ToolError, UsageError
from chi.core.files import to_json
from chi.core.paths import abbreviate
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, command
from chi.engine.hooks import BeforeResult, BeforeToolCall, on
from chi.secrets.known import MASK_PATTERN
from chi.secrets.restoring import FileMasks, has_mask

# These pass text on to a model, to whom a mask means what it does here.
_TOOLS_FOR_MODELS = ("delegate", "memory_write")


class Secrets:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime
        self._searched_in_turn: str | None = None
        # The ids of running calls in which masks were turned back into their values.
        self._restored_in: set[str] = set()

    # After a scaffold has made it a standard call, and before plugins and the guard see it.
    @on(BeforeToolCall, priority=-50)
    async def restore_or_refuse_masks(self, point: BeforeToolCall) -> None:
        runtime, call = self._runtime, point.call
        mask = runtime.session.mask
        if self._searched_in_turn != runtime.turns.id:
            self._searched_in_turn = runtime.turns.id
            mask.look_around(deep=True)
        else:
            mask.recheck()
        if isinstance(call.arguments, dict) and isinstance(path := call.arguments.get("path"), str):
            mask.follow_link(os.path.join(runtime.cwd, os.path.expanduser(path)))
        if isinstance(call.arguments, str) or not has_mask(written := to_json(call.arguments)):
            return
        if call.name in ("write", "edit"):
            masks = FileMasks(mask, runtime.cwd / os.path.expanduser(call.arguments["path"]))
            arguments = {
                name: masks.restored(value) if isinstance(value, str) and name != "path" else value
                for name, value in call.arguments.items()
            }
            point.call = replace(call, arguments=arguments)
            self._restored_in.add(call.id)
        elif found := re.search(MASK_PATTERN, written):
            is_harmless = point.definition.harmless or point.definition.reads_only(call.arguments)
            if not (is_harmless or call.name.startswith(_TOOLS_FOR_MODELS)):
                raise ToolError(
                    f"not run: {found[0]} is only a mask, and would be taken for the value. "
                    "Programs get the real value from its variable or file; edit and write keep it"
                )

    @on(BeforeResult, priority=-50)
    async def learn_restored_values(self, point: BeforeResult) -> None:
        """The result's diff may show a value under a new name, so the file is read again first."""
        if point.call.id in self._restored_in:
            self._restored_in.remove(point.call.id)
            self._runtime.session.mask.look_around()

    @command("/secrets [allow|hide NAME]", "list what is masked, or let one through", anytime=True)
    async def secrets(self, arguments: str) -> str:
        session = self._runtime.session
        action, _, name = arguments.strip().partition(" ")
        name = name.strip()
        session.mask.look_around(deep=True)
        if not action:
            return "\n".join(self._listing()) or "no secret has been found"
        if action not in ("allow", "hide") or not name:
            raise UsageError("usage: /secrets [allow|hide NAME]")
        before = session.sidecar.allowed_secrets
        if action == "hide":
            if name not in before:
                raise UsageError(f"{name} was not allowed in this session; see secrets.allow too")
            session.sidecar.set_allowed_secrets([each for each in before if each != name])
            session.mask.reload()
            return f"{name} is masked from now on"
        if SENT_BY_AGENT.get():
            raise SessionError(
                "only the user can allow a secret, in a terminal "
                f"(chi --attach {session.sidecar.short_id})"
            )
        if name not in self._names() and not os.path.isfile(self._runtime.cwd / name):
            raise UsageError(f"no secret is called {name}; /secrets lists them")
        session.sidecar.set_allowed_secrets([*before, name])
        session.mask.reload()
        return f"the model sees {name} when it next reads it, and the session then stores it"

    def _names(self) -> set[str]:
        known = self._runtime.session.mask.known
        names = {secret.name for same in known.by_value.values() for secret in same}
        return names | set(map(known.mask_of, known.by_value))

    def _listing(self) -> list[str]:
        known, cwd = self._runtime.session.mask.known, self._runtime.cwd
        # By file and name, as a private key has a mask for each of its lines.
        rows: dict[tuple[str, str], str] = {}
        for value, same in known.by_value.items():
            for secret in same:
                source = abbreviate(secret.source.removeprefix(f"{cwd}/"))
                if not source and secret.name in os.environ:
                    source = "environment"
                state = "allowed" if known.is_allowed(value) else known.mask_of(value)
                if source or len(same) == 1:
                    rows.setdefault((source or "seen in a text", secret.name), state)
        return [f"{state:15}  {name}  ({source})" for (source, name), state in sorted(rows.items())]
