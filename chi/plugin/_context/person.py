"""The part of `ctx` that shows things to the user, and asks them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from chi.core import events
from chi.core.errors import UsageError
from chi.core.ids import new_id
from chi.core.questions import Answer, Question
from chi.guardrails.verdicts import ALLOW_ONCE, DENY_OPTION
from chi.plugin._calling import in_command, on_abandon, waits
from chi.plugin._context.session import SessionPart
from chi.plugin._progress import Progress

if TYPE_CHECKING:
    pass


_MAX_ACTIONS = 6
_LEVELS = {"info": "info", "warn": "warning", "warning": "warning", "error": "error"}


class PersonPart(SessionPart):
    @property
    def attended(self) -> bool:
        """Whether a terminal is attached, so that someone sees cards and notices."""
        return self._runtime is not None and self._runtime.bus.attended

    def notify(self, text: str, level: str = "info", *, fallback_for: str = "") -> None:
        """Show a `name> text` line. A warning or an error is kept until someone is there.

        A front end that shows what `fallback_for` names may skip the line; none of chi's does.
        """
        level = _level(level)
        if level != "info" and self._runtime is not None and not self.attended:
            self._post(self._runtime.bus.warn, f"{self.name}> {text}")
        else:
            self._emit(events.Notice(str(text), level, self.name))

    def card(
        self,
        title: str,
        body: str = "",
        *,
        actions: Sequence[Mapping[str, str]] = (),
        level: str = "info",
        id: str | None = None,
    ) -> str:
        """Show a card, or replace the one with this `id`. Actions have `label` and `command`."""
        if len(actions) > _MAX_ACTIONS or not all({"label", "command"} <= {*a} for a in actions):
            raise UsageError(f"a card takes up to {_MAX_ACTIONS} actions, with label and command")
        id = id or new_id()[:8]
        listed = [{"label": str(a["label"]), "command": str(a["command"])} for a in actions]
        key = f"{self.name}:{id}"
        self._emit(events.Card(key, str(title), str(body), listed, _level(level), self.name))
        return id

    def status(self, text: str | None) -> None:
        """Set this plugin's part of the status line; None removes it."""
        if runtime := self._runtime:
            values = {f"bundle:{self.name}": None if text is None else str(text)}
            self._post(lambda: runtime.bus.set_status(**values))

    def progress(self, label: str, detail: str = "") -> Progress:
        """Start a live progress tree and return its root."""
        shown = True

        def end() -> None:
            nonlocal shown
            root.fail("stopped")
            shown = False

        root = Progress(lambda event: self._emit(event) if shown else None, label, detail, None)
        on_abandon(end)
        return root

    @waits
    async def ask_user(
        self,
        question: str,
        options: Sequence[str] = (),
        *,
        header: str | None = None,
        allow_freeform: bool = False,
    ) -> str | None:
        """Ask a question.

        Returns the option or typed text, or None if dismissed or unanswerable.
        """
        asked = Question(
            str(question),
            tuple(map(str, options)),
            "hook",
            header,
            allow_freeform=allow_freeform or not options,
            extra={"hook": self.name},
        )
        answer = await self._ask(asked)
        return None if answer is None else next(iter(answer.selected), answer.text) or None

    @waits
    async def approve(self, question: str) -> bool | None:
        """Ask for an approval, under the rules on who may give one. None if nobody can answer."""
        about = {"tool": self.name, "cwd": str(self.cwd), "rule": self.name, "scopes": ["once"]}
        options = (ALLOW_ONCE, DENY_OPTION)
        asked = Question(str(question), options, "approval", self.name, extra={"approval": about})
        answer = await self._ask(asked)
        return None if answer is None else answer.selected == (ALLOW_ONCE,)

    async def _ask(self, question: Question) -> Answer | None:
        # A script that waits for a command's output would never hear the question.
        if in_command() and not (self._runtime and self._runtime.bus.has_front_end):
            return None
        return await self._backend.ask(question)

    def _emit(self, event: events.Event) -> None:
        self._post(self._backend.emit, event)


def _level(level: str) -> str:
    if level not in _LEVELS:
        raise UsageError(f"a level is info, warning or error, not {level!r}")
    return _LEVELS[level]
