"""The exception tree. A `ChiError`'s text is for the user: it names the cause and the fix."""

from __future__ import annotations


class ChiError(Exception):
    """An expected failure, shown as a plain message."""

    exit_code = 1


class UsageError(ChiError):
    """The caller asked for something that makes no sense."""

    exit_code = 2


class ConfigError(ChiError):
    """config.yml, a variable or a model reference can't be used."""


class StorageError(ChiError):
    """A file could not be read or written. What was on disk before is intact."""


class SessionError(ChiError):
    """A session can't be opened, or refuses a request."""


class SessionNotFoundError(SessionError):
    """No session has this id or prefix."""


class SessionBusyError(SessionError):
    """A turn is running, and the caller did not ask to queue."""


class NoWorkerError(SessionError):
    """The session has no worker, and the request is not one that starts it."""


class WorkerGoneError(SessionError):
    """The worker closed the connection before it replied."""


class WorkerStuckError(SessionError):
    """A worker holds the session, and doesn't respond."""


class ToolError(ChiError):
    """A tool call failed in a way that the model can correct."""


class ModelError(ChiError):
    """A model call failed, and won't be retried. `kind` is the `error_kind` that scripts see."""

    def __init__(
        self,
        message: str,
        kind: str = "provider",
        *,
        retryable: bool = False,
        overflow: bool = False,
        window_tokens: int | None = None,
        prompt_tokens: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retryable = retryable
        self.overflow = overflow
        # An overflow may state the server's window and the refused prompt's size.
        self.window_tokens = window_tokens
        self.prompt_tokens = prompt_tokens


def missing_extra(extra: str, purpose: str) -> ChiError:
    """The error for an optional dependency that isn't installed."""
    return ChiError(
        f"{purpose} needs chi's '{extra}' extra; "
        f'in your clone of chi, run: pip install ".[{extra}]"'
    )


def describe(error: BaseException) -> str:
    """Describe any exception in one line. An unexpected one is prefixed with its type."""
    if isinstance(error, ChiError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
