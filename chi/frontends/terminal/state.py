"""The completer still imports this name from here."""

from chi.client.view.state import SessionState

__all__ = ["SessionState"]
