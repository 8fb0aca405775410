"""The messages that one turn takes in: its prompt, and whatever joins it between steps."""

from __future__ import annotations

from typing import Any

from chi.core.events import InputMerged, TurnStarted
from chi.core.ids import new_id
from chi.core.messages import SYSTEM, USER, ImageRef, Message
from chi.runtime import Runtime
from chi.sessions.inbox import Input
from chi.sessions.turns import merge_input, open_turn
from chi.worker.mailbox import Mailbox

# The client ids of the front ends that people type in.
_TYPED_IN = ("tui:", "web", "acp:")


class Intake:
    """Takes in one turn's messages. `first` is None when it continues past the step limit."""

    def __init__(
        self,
        runtime: Runtime,
        mailbox: Mailbox,
        steers: list[Message],
        first: Input | None,
        schema: Any,
    ) -> None:
        self._session, self._emit = runtime.session, runtime.bus.emit
        self._mailbox, self._steers = mailbox, steers
        self.turn_id, self.first, self.schema = new_id(), first, schema
        self.origin = first.origin if first else "client"
        self.inputs = [first] if first else []

    def open(self) -> None:
        first = self.first
        prompt, input_id = (self._message(first, opens=True), first.id) if first else (None, None)
        open_turn(self._session, self.turn_id, self.origin, prompt, input_id, self.schema)
        if first:
            self._taken(first)
        text = prompt.content if prompt else ""
        images = [image.to_json() for image in prompt.images] if prompt else []
        self._emit(TurnStarted(self.turn_id, text, self.origin, input_id, images))

    def input_waits(self) -> bool:
        return bool(self._mergeable())

    def steers_wait(self) -> bool:
        return bool(self._steers)

    def merge(self, *, inputs: bool) -> None:
        while self._steers:
            steer = self._steers.pop(0)
            self._session.append(steer)
            self._emit(InputMerged(steer.content, steer.source))
        for late in self._mergeable() if inputs else ():
            self._merge(late)

    def _merge(self, late: Input) -> None:
        message = self._message(late, opens=False)
        merge_input(self._session, message, late.id)
        self.inputs.append(late)
        self._taken(late)
        self._emit(InputMerged(message.content, message.source, late.id, late.images))

    def hand_back(self) -> list[str]:
        """Keep a rolled-back turn's messages for `/retry`, and return their texts.

        What a person added to their prompt goes with it, as it would make no sense alone.
        """
        sender = self.first and self.first.client_id
        for late in self._mergeable() if sender and sender.startswith(_TYPED_IN) else ():
            if late.client_id == sender:
                self._merge(late)
        returned = [one for one in self.inputs if one.origin in ("client", "delegate")]
        if returned:
            from chi.sessions.returned import keep

            keep(self._session.sidecar, list(map(self._masked, returned)))
        return [one.prompt for one in returned]

    def _mergeable(self) -> list[Input]:
        """List the waiting messages that may join this turn.

        None may overtake a command that was not queued on purpose, or a message with images that
        waits for a turn of its own.
        """
        waiting = []
        for message in self._mailbox.inputs() if self.schema is None else ():
            is_due = self._mailbox.is_command(message) and not message.queue
            if is_due or (message.images and message.needs_own_turn):
                break
            if not message.needs_own_turn:
                waiting.append(message)
        return waiting

    def _taken(self, message: Input) -> None:
        self._mailbox.remove(message)
        if self._session.sidecar.returned.exists():
            from chi.sessions.returned import forget

            forget(self._session.sidecar, self._masked(message))
        if message.human:
            self._session.sidecar.set_archived(False)

    def _masked(self, message: Input) -> Input:
        mask = self._session.mask
        return message.with_changes(
            prompt=mask(message.prompt), typed=message.typed and mask(message.typed)
        )

    def _message(self, message: Input, *, opens: bool) -> Message:
        text = message.prompt
        images = tuple(ImageRef.from_json(image) for image in message.images)
        source = message.source or ("chi_send" if message.client_id == "cli:send" else None)
        if not opens:
            return Message(USER, text, kind="input", source=source, images=images)
        if message.origin == "reminder":
            return Message(SYSTEM, text, turn_id=self.turn_id)
        if message.origin in ("client", "delegate"):
            return Message(USER, text, turn_id=self.turn_id, images=images)
        return Message(USER, text, "input", source, self.turn_id, extra={"turn_start": True})
