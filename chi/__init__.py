"""chi's Python API for scripts. This module and `chi.plugin` are public; all else is private.

>>> from chi import Client
>>> client = Client()
>>> print(client.wait(client.send(client.new(), "Hello")).text)
"""

# Importing this from `typing` would slow every start of the `chi` command.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from chi.api import Client, EventStream
    from chi.client.listing import SessionInfo
    from chi.client.results import Mapped, Outcome, Sent
    from chi.core import events
    from chi.core.errors import (
        ChiError,
        ConfigError,
        SessionBusyError,
        SessionError,
        SessionNotFoundError,
        StorageError,
        UsageError,
    )
    from chi.core.version import VERSION as __version__

__all__ = [
    "ChiError",
    "Client",
    "ConfigError",
    "EventStream",
    "Mapped",
    "Outcome",
    "Sent",
    "SessionBusyError",
    "SessionError",
    "SessionInfo",
    "SessionNotFoundError",
    "StorageError",
    "UsageError",
    "__version__",
    "events",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import each public name on first use, so that `import chi` stays fast."""
        from importlib import import_module

        if name == "__version__":
            return import_module("chi.core.version").VERSION
        if name == "events":
            return import_module("chi.core.events")
        if name not in __all__:
            raise AttributeError(f"module 'chi' has no attribute {name!r}")
        home = "chi.core.errors" if name.endswith("Error") else "chi.api"
        return getattr(import_module(home), name)
