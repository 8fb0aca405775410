"""What the window holds now and how full it is: the view and the capacity, kept in step."""

from __future__ import annotations

from collections.abc import Mapping

from chi.core.messages import ImageRef, Message
from chi.sessions.owned import OwnedSession
from chi.window.capacity import Capacity
from chi.window.history import History
from chi.window.view import View, ViewOptions


class Contents:
    def __init__(self, session: OwnedSession, capacity: Capacity) -> None:
        self._session = session
        self._rewrites = 0
        self.view = View(History(), self._load_image)
        self.capacity = capacity
        self.style = ViewOptions()

    @property
    def overfull(self) -> bool:
        return self.view.size > self.capacity.room

    def estimate(self) -> int:
        """Estimate the tokens of a request made now."""
        return self.capacity.estimator.used(self.capacity.fixed_size + self.view.size)

    def history(self) -> History:
        """Return the history, brought up to date with the session."""
        session, rewrites = self._session, self._rewrites
        self._rewrites = session.rewrites
        self.view.history.sync(session.messages, only_appended=rewrites == session.rewrites)
        return self.view.history

    def sync(self) -> None:
        self.history()
        self.view.sync(self.style)

    def replace(self, messages: Mapping[int, Message]) -> None:
        """Save messages that have new edits or marks, by index."""
        if messages:
            self._session.replace_all(messages)
            self.sync()

    def _load_image(self, ref: ImageRef) -> bytes | None:
        from chi.sessions.images import load_image

        return load_image(self._session.sidecar.path, ref)
