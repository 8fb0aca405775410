"""Telling the model why the sandbox stopped its command. The kernel gives only an error number."""

from __future__ import annotations

import re

from chi.core.paths import abbreviate
from chi.workspace.sandbox.bounds import HIDE, Bounds
from chi.workspace.sandbox.escape import ESCAPE

_REFUSED = r"(?i)read-only file system|\bEROFS\b"
_MAYBE_REFUSED = r"(?i)permission denied|not permitted|resource busy|\bEACCES\b|cross-device link"
_OFFLINE = (
    r"(?i)network is unreachable|name resolution|(could not|couldn't|unable to|failed to) resolve"
    r"|name or service not known|connection refused|(failed to|couldn't|could not) connect"
    r"|dns error|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b"
)


def denial(bounds: Bounds, output: str, *, failed: bool, read_only: bool) -> str:
    """Why a command may have been stopped, if its output reads like that."""
    reasons = []
    hidden = [abbreviate(path) for path, access in bounds.places.items() if access == HIDE]
    named = [
        path
        for path in hidden
        if path.removeprefix("~") in output.replace(str(bounds.temp), "")
        and path != str(bounds.temp.parent)
    ]
    if failed and named:
        reasons.append(f"{named[0]} is hidden")
    elif re.search(_REFUSED, output) or (failed and re.search(_MAYBE_REFUSED, output)):
        project = "" if read_only else "the project (not git's hooks or config) and "
        reasons.append(f"only {project}$TMPDIR can be written")
    if not bounds.network and re.search(_OFFLINE, output):
        reasons.append("there is no network, but for servers started in the sandbox")
    if not reasons:
        return ""
    return (
        f"[sandbox: {'; '.join(reasons)}. If the task needs more, send the command again as "
        f"`{ESCAPE} COMMAND`, and the user is asked.]"
    )
