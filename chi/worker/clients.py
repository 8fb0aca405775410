"""The clients on a worker's socket: who follows events, and who waits for an outcome."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chi.core import events
from chi.core.events import Event, EventSink, Notice
from chi.secrets.masking import Masker
from chi.sessions.address import frame

# A client this far behind is dropped, so that it can't hold the worker's memory.
_MAX_UNREAD_BYTES = 32 * 1024 * 1024
_REPLAYED_OUTPUT_PIECES = 50
_Delta = events.TextDelta | events.ThinkingDelta
_Taken = events.TurnStarted | events.InputMerged
_Ended = events.TurnEnded | events.CommandFinished | events.InputWithdrawn


@dataclass(eq=False)
class ConnectedClient:
    writer: asyncio.StreamWriter
    follows: bool = False
    # For a front end, whether a person is at it. None for any other client.
    attended: bool | None = None
    waits: bool = False
    # The id of the input whose turn this client waits for. None means any turn.
    input_id: str | None = None

    def send(self, data: Mapping[str, Any] | bytes) -> None:
        transport = self.writer.transport
        if transport.is_closing():
            return
        if transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self.writer.write(frame(events.WorkerLeft("behind").to_json()))
            transport.close()
        else:
            self.writer.write(data if isinstance(data, bytes) else frame(data))

    async def closed(self) -> None:
        """Wait until what was sent has gone out."""
        with suppress(OSError):
            await self.writer.wait_closed()

    def tell(self, outcome: Mapping[str, Any]) -> None:
        self.waits = False
        self.send({"type": "outcome", "outcome": outcome})


class Clients:
    """Sends events and outcomes to the connected clients, with secrets masked."""

    def __init__(self, mask: Masker) -> None:
        self.mask = mask
        self.peers: set[ConnectedClient] = set()
        self.subscribers: list[EventSink] = []
        # The running turn's events, to replay to a client that joins. Deltas are kept as lists of
        # text.
        self._turn_events: list[tuple[Event, list[str]]] | None = None
        # The entries of `_turn_events` that hold a running call's output, by call id.
        self._outputs: dict[str, tuple[Event, list[str]]] = {}
        # How the latest inputs outside the running turn began and ended.
        self.past: deque[Event] = deque(maxlen=50)
        # The progress of plugins' set-up, which runs whether or not a turn does.
        self._inits: dict[str, events.Progress] = {}
        self._undelivered: list[Notice] = []

    def emit(self, event: Event) -> None:
        # A secret may span several deltas, so the finished reply is masked instead of each delta.
        event = event if isinstance(event, _Delta) else self.mask(event)
        for sink in self.subscribers:
            sink(event)
        is_warning = isinstance(event, Notice) and event.level != "info"
        for_waiters = is_warning or isinstance(event, events.Waiting)
        receivers = [peer for peer in self.peers if peer.follows or (peer.waits and for_waiters)]
        if receivers:
            data = frame(event.to_json())
            for peer in receivers:
                peer.send(data)
        if isinstance(event, events.Progress) and event.is_plugin_init:
            self._inits[event.id] = event
        elif not is_warning:
            self._remember(event)
        elif not receivers and isinstance(event, Notice):
            self._undelivered = [*self._undelivered[-99:], event]

    def pass_on_warnings(self, peer: ConnectedClient) -> None:
        """Send a client the warnings that were raised while nobody was listening."""
        while self._undelivered:
            peer.send(self._undelivered.pop(0).to_json())

    def catch_up(self, peer: ConnectedClient) -> None:
        for event, pieces in self._turn_events or ():
            peer.send(event.to_json() | ({"text": "".join(pieces)} if pieces else {}))
        for init in self._inits.values():
            if init.state == "running":
                peer.send(init.to_json())

    def tell(self, outcome: Mapping[str, Any], inputs: Collection[str] | None = None) -> None:
        """Send an outcome to clients that wait for one of `inputs` or for any turn.

        Without `inputs`, it goes to every waiting client.
        """
        outcome = self.mask(outcome)
        for peer in self.peers:
            if peer.waits and (inputs is None or peer.input_id in (None, *inputs)):
                peer.tell(outcome)

    def withdraw(self, outcome: Mapping[str, Any], input_id: str) -> None:
        """Send an outcome only to the clients that wait for this input."""
        for peer in self.peers:
            if peer.waits and peer.input_id == input_id:
                peer.tell(outcome)
        self.emit(events.InputWithdrawn(input_id))

    def _remember(self, event: Event) -> None:
        if isinstance(event, events.TurnStarted):
            self._turn_events, self._outputs = [], {}
        elif isinstance(event, events.TurnEnded):
            self.past += (
                at for at, _ in self._turn_events or () if isinstance(at, _Taken | _Ended)
            )
            self._turn_events = None
        elif isinstance(event, events.ToolFinished) and event.call_id in self._outputs:
            output = self._outputs.pop(event.call_id)
            self._turn_events = self._turn_events and [
                at for at in self._turn_events if at is not output
            ]
        if self._turn_events is None and isinstance(event, _Ended):
            self.past.append(event)
        # Don't replay these. A client that joins gets the current status and question instead.
        is_state = isinstance(
            event, events.StatusChanged | events.QuestionAsked | events.QuestionClosed
        )
        if self._turn_events is None or is_state:
            return
        if isinstance(event, events.OutputDelta):
            self._remember_output(self._turn_events, event)
        elif not isinstance(event, _Delta):
            self._turn_events.append((event, []))
        elif self._turn_events[-1][0].type == event.type:
            self._turn_events[-1][1].append(event.text)
        else:
            self._turn_events.append((event, [event.text]))

    def _remember_output(
        self, turn_events: list[tuple[Event, list[str]]], event: events.OutputDelta
    ) -> None:
        """Keep the end of a call's output for replay.

        A `!command`'s is sent only when it is over.
        """
        if event.call_id is None:
            return
        if event.call_id not in self._outputs:
            turn_events.append(self._outputs.setdefault(event.call_id, (event, [])))
        pieces = self._outputs[event.call_id][1]
        pieces[:] = [*pieces, event.text][-_REPLAYED_OUTPUT_PIECES:]
