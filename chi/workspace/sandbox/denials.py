"""Telling what the sandbox kept from a command, whatever its exit code.

The supervisor sees each refused write, where there is one. For the rest, this goes by the files
that the command names and by the errors that it prints.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from chi.core.paths import abbreviate
from chi.workspace.sandbox.bounds import HIDE, WRITE, Bounds

_READ_ONLY = r"(?i)read-only file system|\bEROFS\b"
_REFUSED = r"(?i)permission denied|not permitted|resource busy|\bEACCES\b|cross-device link"
_MISSING = r"(?i)no such file|not found|\bENOENT\b|does not exist|not a regular file"
_GIT_CONFIG = r"(?i)could not (write|lock) config file|unable to write upstream branch"
_OFFLINE = (
    r"(?i)network is unreachable|name resolution|(could not|couldn't|unable to|failed to) resolve h"
    r"|name or service not known|dns error|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|UnknownHostExc"
)
_INTERRUPTED = r"(?i)interrupted system call|\bEINTR\b"
_NO_DAEMON = r"(?i)cannot connect to the docker daemon|connection to your authentication agent"
_MAX_ERRORS = 50


def denials(
    bounds: Bounds,
    output: str,
    cwd: Path,
    *,
    named: Iterable[Path] = (),
    written: Iterable[Path] = (),
    seen_refused: Sequence[str] | None = None,
    read_only: bool = False,
) -> list[str]:
    """`named` and `written` are from the command's line. `seen_refused` is from its supervisor."""
    refused, missing = _paths_in(output, _REFUSED, cwd), _paths_in(output, _MISSING, cwd)
    touched = map(os.path.realpath, (*named, *refused, *missing, *map(Path, seen_refused or ())))
    hidden = [path for path in touched if bounds.access(path) == HIDE]
    if seen_refused is None:
        changed = [*written, *filter(_is_ours_to_write, refused)]
    else:
        changed = list(filter(_is_ours_to_write, map(Path, seen_refused)))
    unwritable = [
        path
        for path in map(os.path.realpath, changed)
        if bounds.access(path) not in (WRITE, HIDE) and not path.startswith(("/dev/", "/proc/"))
    ]
    reasons = []
    if hidden:
        reasons.append(f"{abbreviate(hidden[0])} is hidden")
    if re.search(_GIT_CONFIG, output) and not read_only:
        reasons.append("git's config can be changed only by a command that is nothing but git")
    elif unwritable or re.search(_READ_ONLY, output):
        project = "" if read_only else "the project (not git's hooks or config) and "
        example = f", not {abbreviate(unwritable[0])}" if unwritable else ""
        reasons.append(f"only {project}$TMPDIR can be written{example}")
    if not bounds.network and re.search(_OFFLINE, output):
        reasons.append("only a program that uses $HTTPS_PROXY can reach the network")
    if re.search(_NO_DAEMON, output):
        reasons.append("the sockets of other programs are hidden")
    if seen_refused is not None and re.search(_INTERRUPTED, output):
        reasons.append("a signal may have cut short a write that waited for chi, so try again")
    return reasons


def _paths_in(output: str, error: str, cwd: Path) -> list[Path]:
    """The paths on the lines that report this error."""
    if not re.search(error, output):
        return []
    lines = [line for line in output.splitlines() if re.search(error, line)][:_MAX_ERRORS]
    names = re.findall(r"[\w.~@+/-]*[./][\w.@+/-]+", "\n".join(lines))
    return [cwd / os.path.expanduser(name) for name in names if not _is_program(name)]


def _is_program(name: str) -> bool:
    """An error begins with the name of the program that reports it."""
    return os.path.isfile(name) and os.access(name, os.X_OK)


def _is_ours_to_write(path: Path) -> bool:
    """Whether the user may write there. If not, the sandbox isn't what stopped the command."""
    return os.access(path if os.path.lexists(path) else path.parent, os.W_OK)
