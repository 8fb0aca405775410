"""Waits for an outcome, from the worker while there is one and otherwise from the disk."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from chi.client.connection import Connection, Json, busy_error, connect, find_worker, warning_in
from chi.client.results import Outcome, Sent
from chi.core.errors import ChiError, SessionError, WorkerGoneError
from chi.sessions import outcomes
from chi.sessions.inbox import input_files, waiting_inputs
from chi.sessions.sidecar import Sidecar, names_in

_MAX_RESTARTS = 3
# A wait that has no worker polls the disk at least this often.
_POLL_SECONDS = 0.05


def next_reply(sidecar: Sidecar, connection: Connection | None) -> Sent:
    """Return a `Sent` that waits for whatever happens next, for when nothing was sent."""
    sent = Sent(sidecar.id)
    if connection:
        # The input id tells the running turn apart from those queued behind it.
        sent.input_id = connection.hello["running_input"]
        sent._since = connection.hello["last_ended_at"]
        if question := connection.hello["question"]:
            sent._known_question = question["question"]["id"]
    else:
        from chi.sessions.store import load

        sent._since = load(sidecar).ended.ended_at
    return sent


class Wait:
    """One wait. `on_frame` gets warning and waiting events, or all events with `follow`."""

    def __init__(
        self, sent: Sent, on_frame: Callable[[Json], None] = lambda _: None, *, follow: bool = False
    ) -> None:
        self._sent, self._on_frame, self._follow = sent, on_frame, follow
        self._sidecar = Sidecar(sent.session_id)
        self._warnings = list(sent.warnings)
        self._restarts = 0
        self._met_worker = False

    def run(
        self, connection: Connection | None = None, timeout: float | None = None, started: float = 0
    ) -> Outcome:
        """Wait, then close `connection`, which must already be following if events are wanted."""
        deadline = None if timeout is None else started + timeout
        try:
            return Outcome(self._until(connection, deadline), self._warnings)
        except TimeoutError:
            detail = f"still running after {timeout:g} s: chi --attach {self._sidecar.id}"
            return Outcome(outcomes.plain(self._sidecar.id, "running", detail), self._warnings)

    def _until(self, connection: Connection | None, deadline: float | None) -> Json:
        if self._sent._outcome:
            if connection:
                with connection:
                    for frame in connection.received():
                        self._pass_on(frame)
            return dict(self._sent._outcome)
        pause = 0.001
        while True:
            following = connection is not None
            connection = connection or find_worker(self._sidecar, deadline)
            if connection:
                self._met_worker = True
                with connection, suppress(WorkerGoneError):
                    if outcome := self._from_worker(connection, deadline, following):
                        return outcome
                connection = None
            if outcome := self._from_disk():
                return outcome
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(pause := min(pause * 2, _POLL_SECONDS))

    def _from_worker(
        self, connection: Connection, deadline: float | None, following: bool
    ) -> Json | None:
        sent = self._sent
        if self._follow and not following:
            connection.request("follow", deadline)
        with suppress(WorkerGoneError):  # The outcome may still be among the received frames.
            connection.request(
                "wait",
                deadline,
                input=sent.input_id,
                since=sent._since,
                known_question=sent._known_question,
            )
        while frame := connection.read(deadline):
            if frame["type"] == "outcome":
                return dict(frame["outcome"])
            self._pass_on(frame)
        return None

    def _pass_on(self, frame: Json) -> None:
        if warning := warning_in(frame):
            self._warnings.append(warning)
        if frame["type"] != "reply":
            self._on_frame(frame)

    def _from_disk(self) -> Json | None:
        from chi.sessions.skim import skim
        from chi.sessions.turns import (
            finished_steps,
            old_receipt,
            receipt_after_death,
            running_inputs,
        )

        sidecar, input_id = self._sidecar, self._sent.input_id
        if owner := sidecar.owner():
            if owner.foreign:
                raise busy_error(sidecar)
            return None
        record = skim(sidecar)
        if sidecar.owner():  # A new worker has started, so ask it instead.
            return None
        if input_id:
            receipt = record.receipts.get(input_id)
            receipt = receipt or old_receipt(sidecar, input_id)
            died = input_id in running_inputs(record)
        else:
            ended = record.ended.ended_at != self._sent._since
            receipt = record.last_receipt if ended else None
            # Only a worker that was killed leaves its socket behind.
            died = record.status == "running" or (self._met_worker and sidecar.socket.exists())
        text = None
        if died and not receipt and (found := receipt_after_death(record))[1]:
            receipt, text = found
        waits = not (sidecar.stopped or record.status == "error") and self._work_waits()
        restarted = False
        if waits and (receipt or died or not input_id):
            restarted = self._restart_for_others()
            died &= bool(record.open_turn)  # The awaited turn may not have started yet.
        if receipt:
            return outcomes.of_receipt(sidecar, receipt, text)
        if sidecar.stopped:
            return outcomes.stopped(sidecar.id)
        if record.status == "error":
            return outcomes.worker_failed(sidecar.id, record.last_prompt or "")
        if died or self._restarts >= _MAX_RESTARTS:
            steps = {"kept_steps": finished_steps(record), "goes_on": restarted}
            return outcomes.of_receipt(sidecar, {"status": "worker_gone"} | steps)
        if input_id:
            self._restart_for(input_id)
        return None

    def _work_waits(self) -> bool:
        """Whether a killed worker left a message or a delegate's report unread."""
        sidecar = self._sidecar
        return sidecar.socket.exists() and bool(input_files(sidecar) or names_in(sidecar.children))

    def _restart_for_others(self) -> bool:
        self._restarts += 1
        try:
            connect(self._sidecar).close()
        except ChiError as error:
            self._warnings.append(f"a message or a report waits, and no worker starts: {error}")
            return False
        return True

    def _restart_for(self, input_id: str) -> None:
        """Start a worker, because the last one died while this message was still queued."""
        queued = [one.id for one in waiting_inputs(self._sidecar)]
        if input_id not in queued and not self._sidecar.owner():
            raise SessionError(f"session {self._sidecar.short_id} has no message {input_id}")
        self._restarts += 1
        connect(self._sidecar).close()
