"""Acting on each of the sessions that a command names."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from chi.cli.output import say, warn
from chi.core.errors import ChiError, SessionError
from chi.sessions.sidecar import Sidecar, resolve


def for_each_session(
    command: str,
    ids: Iterable[str],
    act: Callable[[Sidecar], str],
    listed: type[ChiError] = ChiError,
) -> int:
    """Apply `act` once to each session, print its line, and return the exit code.

    A failure doesn't stop the others. A `listed` one is the session's line; any other is a warning.
    """
    code, done = 0, set()
    for target in dict.fromkeys(ids):
        sidecar = None
        try:
            if (sidecar := resolve(target)).id not in done:
                done.add(sidecar.id)
                say(act(sidecar))
        except ChiError as error:
            code = 1
            if not (sidecar and sidecar.record_path.exists() and isinstance(error, listed)):
                warn(f"{command}: {error}")
            elif str(error).startswith("not now"):
                say(f"{sidecar.short_id}  {error}")
            else:
                verdict = "refused" if isinstance(error, SessionError) else "failed"
                say(f"{sidecar.short_id}  {verdict}: {error}")
    return code
