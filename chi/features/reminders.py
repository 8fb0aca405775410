"""Recurring reminders, which start a turn when the session is idle. They survive a restart."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from chi.core.errors import ToolError
from chi.core.events import Event, QuestionClosed, TurnEnded
from chi.core.text import one_line, plural
from chi.engine.agent import Agent
from chi.engine.tool import tool
from chi.sessions.inbox import Input

_KEY = "reminders"
_MAX_MINUTES = 1440
# An overdue reminder waits this long, so that the message that woke the worker goes first.
_START_DELAY_SECONDS = 2


class Reminders:
    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        self._timers: dict[str, asyncio.Task[None]] = {}
        self._maybe_idle = asyncio.Event()
        runtime.bus.subscribe(self._hear)
        for name in self.all:
            self._timers[name] = runtime.jobs.background(self._repeat(name))

    @property
    def all(self) -> dict[str, dict[str, Any]]:
        """The reminders by name: `description`, `interval_minutes` and `due` in Unix time."""
        return dict(self._runtime.session.record.kept(_KEY))

    @tool(rare=True, harmless=True)
    async def register_reminder(self, name: str, description: str, interval_minutes: int) -> str:
        """Recurring."""
        name = one_line(name)
        if not name or not description.strip():
            raise ToolError("a reminder needs a name and a description")
        if not 1 <= interval_minutes <= _MAX_MINUTES:
            raise ToolError(f"interval_minutes must be from 1 to {_MAX_MINUTES}")
        self._schedule(
            name, {"description": description.strip(), "interval_minutes": interval_minutes}
        )
        if name in self._timers:
            self._timers[name].cancel()
        self._timers[name] = self._runtime.jobs.background(self._repeat(name))
        return f"Reminder '{name}' registered: every {plural(interval_minutes, 'minute')}."

    @tool(rare=True, harmless=True)
    async def cancel_reminder(self, name: str) -> str:
        name = one_line(name)
        if name not in self.all:
            raise ToolError(f"no reminder '{name}'; there are: {', '.join(self.all) or 'none'}")
        others = {other: entry for other, entry in self.all.items() if other != name}
        self._runtime.session.keep(_KEY, others or None)
        self._timers.pop(name).cancel()
        return f"Reminder '{name}' canceled."

    @tool(rare=True, reads_only=True)
    async def list_reminders(self) -> str:
        lines = [
            f"{name}: every {plural(entry['interval_minutes'], 'minute')}: {entry['description']}"
            for name, entry in self.all.items()
        ]
        return "\n".join(lines) or "No reminders."

    def _schedule(self, name: str, entry: dict[str, Any]) -> None:
        due = round(time.time() + entry["interval_minutes"] * 60)
        self._runtime.session.keep(_KEY, self.all | {name: entry | {"due": due}})

    def _hear(self, event: Event) -> None:
        if isinstance(event, TurnEnded | QuestionClosed):
            self._maybe_idle.set()

    async def _repeat(self, name: str) -> None:
        runtime = self._runtime
        with runtime.jobs.keep_alive("a reminder is set"):
            while entry := self.all.get(name):
                await asyncio.sleep(max(entry["due"] - time.time(), _START_DELAY_SECONDS))
                while runtime.turns.id or runtime.session.record.pending_question:
                    self._maybe_idle.clear()
                    await self._maybe_idle.wait()
                self._schedule(name, entry)
                text = f"[SYSTEM: the reminder '{name}' is due: {entry['description']}]"
                runtime.turns.submit(Input(text, "system:reminder", origin="reminder", queue=True))
