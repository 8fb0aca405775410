"""The `ctx` that tools, commands and hooks receive. Each module here has one part of it."""

from chi.plugin._context.files import FilesPart
from chi.plugin._context.models import ModelsPart


class Context(FilesPart, ModelsPart):
    """A plugin's view of its session, usable from any thread.

    Async code awaits the `async` methods. A plain function just calls them, and they block.
    """

    def steer(self, text: str) -> None:
        """Add a message for the model at its next step."""
        self._post(self._session("steer").turns.steer, str(text), self.name)

    def stop_turn(self, reason: str = "") -> None:
        runtime = self._session("stop_turn")
        if reason:
            self.notify(reason, "warning")
        self._post(runtime.turns.cancel, "hook", self.name)

    def stop_generation(self, reason: str) -> None:
        """Drop the reply that is streaming and ask again, telling the model `reason`."""
        if not self.cancelled:
            self._post(self._session("stop_generation").turns.cut, str(reason))
