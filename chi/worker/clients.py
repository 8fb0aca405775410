"""The clients on a worker's socket: who follows events, and who waits for an outcome."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chi.core import events
from chi.core.events import Event, EventSink, Notice
from chi.secrets.masking import Masker
from chi.sessions.address import frame

# A client this far behind is dropped, so that it can't hold the worker's memory.
_MOST_UNREAD_BYTES = 32 * 1024 * 1024
_REPLAYED_OUTPUT_PIECES = 50
_Delta = events.TextDelta | events.ThinkingDelta


@dataclass(eq=False)
class Peer:
    writer: asyncio.StreamWriter
    follows: bool = False
    # A front end says whether a person is at it. None for any other client.
    attended: bool | None = None
    waits: bool = False
    # The input whose turn it waits for; None is any turn.
    input_id: str | None = None

    def send(self, data: Mapping[str, Any] | bytes) -> None:
        transport = self.writer.transport
        if transport.is_closing():
            return
        if transport.get_write_buffer_size() > _MOST_UNREAD_BYTES:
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
    """No event or outcome leaves with a secret in it."""

    def __init__(self, mask: Masker) -> None:
        self.mask = mask
        self.peers: set[Peer] = set()
        self.subscribers: list[EventSink] = []
        # The running turn, for whoever joins in the middle. Deltas are kept as lists of text.
        self._so_far: list[tuple[Event, list[str]]] | None = None
        # The entries of it that hold a running call's output, by call id.
        self._outputs: dict[str, tuple[Event, list[str]]] = {}
        # Plugins' set-up, which runs whether a turn does or not.
        self._inits: dict[str, events.Progress] = {}
        self._warned: set[str] = set()
        self._unheard: list[Notice] = []

    def emit(self, event: Event) -> None:
        # A secret may span several streamed pieces, so it is the finished reply that is masked.
        event = event if isinstance(event, _Delta) else self.mask(event)
        for sink in self.subscribers:
            sink(event)
        is_warning = isinstance(event, Notice) and event.level != "info"
        for_waiters = is_warning or isinstance(event, events.Waiting)
        hearers = [peer for peer in self.peers if peer.follows or (peer.waits and for_waiters)]
        if hearers:
            data = frame(event.to_json())
            for peer in hearers:
                peer.send(data)
        if isinstance(event, events.Progress) and event.is_plugin_init:
            self._inits[event.id] = event
        elif not is_warning:
            self._remember(event)
        elif not hearers and isinstance(event, Notice):
            self._unheard = [*self._unheard[-99:], event]

    def warn(self, text: str) -> bool:
        """Whether the warning was new."""
        is_new = text not in self._warned
        if is_new:
            self._warned.add(text)
            self.emit(Notice(text, "warning"))
        return is_new

    def pass_on_warnings(self, peer: Peer) -> None:
        """Those raised while nobody listened."""
        while self._unheard:
            peer.send(self._unheard.pop(0).to_json())

    def catch_up(self, peer: Peer) -> None:
        for event, pieces in self._so_far or ():
            peer.send(event.to_json() | ({"text": "".join(pieces)} if pieces else {}))
        for init in self._inits.values():
            if init.state == "running":
                peer.send(init.to_json())

    def tell(self, outcome: Mapping[str, Any], inputs: Collection[str] | None = None) -> None:
        """End the waits for these inputs and for any turn; without `inputs`, every wait."""
        outcome = self.mask(outcome)
        for peer in self.peers:
            if peer.waits and (inputs is None or peer.input_id in (None, *inputs)):
                peer.tell(outcome)

    def withdraw(self, outcome: Mapping[str, Any], input_id: str) -> None:
        """End the waits for that input alone."""
        for peer in self.peers:
            if peer.waits and peer.input_id == input_id:
                peer.tell(outcome)
        self.emit(events.InputWithdrawn(input_id))

    def _remember(self, event: Event) -> None:
        if isinstance(event, events.TurnStarted):
            self._so_far, self._outputs = [], {}
        elif isinstance(event, events.TurnEnded):
            self._so_far = None
        elif isinstance(event, events.ToolFinished) and event.call_id in self._outputs:
            output = self._outputs.pop(event.call_id)
            self._so_far = self._so_far and [at for at in self._so_far if at is not output]
        # A newcomer gets the status and any open question as they are now.
        is_state = isinstance(
            event, events.StatusChanged | events.QuestionAsked | events.QuestionClosed
        )
        if self._so_far is None or is_state:
            return
        if isinstance(event, events.OutputDelta):
            self._remember_output(self._so_far, event)
        elif not isinstance(event, _Delta):
            self._so_far.append((event, []))
        elif self._so_far[-1][0].type == event.type:
            self._so_far[-1][1].append(event.text)
        else:
            self._so_far.append((event, [event.text]))

    def _remember_output(
        self, so_far: list[tuple[Event, list[str]]], event: events.OutputDelta
    ) -> None:
        """A newcomer gets the end of a call's output, and a `!command`'s once it is over."""
        if event.call_id is None:
            return
        if event.call_id not in self._outputs:
            so_far.append(self._outputs.setdefault(event.call_id, (event, [])))
        pieces = self._outputs[event.call_id][1]
        pieces[:] = [*pieces, event.text][-_REPLAYED_OUTPUT_PIECES:]
