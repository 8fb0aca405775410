"""The session's `Bus`: events, warnings, status and questions on their way to clients."""

from __future__ import annotations

from typing import Any

from chi.core.events import Event, EventSink, Notice, StatusChanged, TurnEnded
from chi.core.log import Log
from chi.core.questions import Answer, Question
from chi.runtime import report
from chi.worker.clients import Clients
from chi.worker.questions import Questions


class WorkerBus:
    def __init__(self, clients: Clients, questions: Questions, log: Log) -> None:
        self._clients, self._questions, self._log = clients, questions, log
        self.status: dict[str, Any] = {}
        self._warned: set[str] = set()
        self.subscribe(self._log_event)

    @property
    def attended(self) -> bool:
        return any(peer.attended for peer in self._clients.peers)

    @property
    def has_front_end(self) -> bool:
        return any(peer.attended is not None for peer in self._clients.peers)

    def emit(self, event: Event) -> None:
        self._clients.emit(event)

    def subscribe(self, sink: EventSink) -> None:
        def guarded(event: Event) -> None:
            try:
                sink(event)
            except Exception as error:
                report(self, error)

        self._clients.subscribers.append(guarded)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.emit(Notice(text, "warning"))
            self.log("warn", text)

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        if error:
            from traceback import format_exception

            text += "\n" + "".join(format_exception(error))
        self._log.write(level, self._clients.mask(text))

    def set_status(self, **values: Any) -> None:
        changed = {key: value for key, value in values.items() if self.status.get(key) != value}
        if changed:
            merged = self.status | changed
            self.status = {key: value for key, value in merged.items() if value is not None}
            self.emit(StatusChanged(changed))

    async def ask(self, question: Question) -> Answer | None:
        return await self._questions.ask(question) if self._questions.answerable else None

    def _log_event(self, event: Event) -> None:
        if isinstance(event, TurnEnded):
            self.log("info", f"turn {event.status} in {event.seconds} s {event.reason}".rstrip())
        elif not event.type.endswith("_delta"):
            self._log.write("debug", event.type)
