"""Follows a line that a front end has submitted, until the session is done with it."""

from __future__ import annotations

from collections.abc import Container

from chi.core import events
from chi.core.ids import new_id
from chi.sessions.address import ANY_TURN


class PendingLine:
    """A message ends with the turn that takes it. A command ends itself, unless it starts one."""

    def __init__(self, id: str | None = None) -> None:
        """Submit the line with `id`. With `ANY_TURN`, this waits for the running turn instead."""
        self.id = id or new_id()
        # The id of what is awaited now: the line itself, or the message that its command sent.
        self.awaited = self.id
        # A command's turn may begin, and even end, before the command does.
        self._taken: set[str | None] = {ANY_TURN}
        self._turn_end: events.TurnEnded | None = None

    def follow(self, event: events.Event, queued: Container[str] = ()) -> events.Event | None:
        """Return the event that ends the line, once there is one.

        A line outlasts its worker only if its id is among those that stay `queued` for the next.
        """
        match event:
            case events.TurnStarted(input_id=input_id) | events.InputMerged(input_id=input_id):
                self._taken.add(input_id)
                self._turn_end = None
            case events.TurnEnded():
                self._turn_end = event
            case events.CommandFinished(command_id=self.awaited, follows=str(follows)):
                self.awaited = follows
                if follows == ANY_TURN:
                    self._turn_end = None
            case events.CommandFinished(command_id=self.awaited):
                return event
            case events.InputWithdrawn(input_id=self.awaited):
                return event
            case events.Attached(unfinished=unfinished) if self.awaited not in unfinished:
                return event
            case events.WorkerLeft() if self.awaited not in queued:
                return event
        return self._turn_end if self.awaited in self._taken else None
