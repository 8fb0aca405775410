"""Text from standard input."""

from __future__ import annotations

import os
import select
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chi.cli.output import warn
from chi.core.encoding import text_encoding
from chi.core.errors import ChiError, UsageError
from chi.core.files import decode_text, storing
from chi.sessions.inbox import MAX_MESSAGE_BYTES, check_size, too_large

_QUIET_SECONDS = 1


def is_piped() -> bool:
    """Whether standard input is a pipe, a file or a socket, rather than a terminal or a device."""
    mode = _stdin_mode()
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def _stdin_mode() -> int:
    try:
        return os.fstat(0).st_mode
    except OSError:
        return 0


def _in_pipeline() -> bool:
    """Whether this is a later command of a shell pipeline, whose input will come or end."""
    with suppress(OSError):
        parent = os.getppid()
        if not os.path.isdir("/proc/self/task"):
            # With job control, a pipeline is a process group that its first command leads.
            return os.getpgrp() not in (os.getpid(), os.getpgid(parent))
        pipe = f"pipe:[{os.fstat(0).st_ino}]"
        if pipe in _open_files(parent):
            return False
        siblings = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        return any(pipe in _open_files(pid) for pid in map(int, siblings) if pid != os.getpid())
    return False


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                yield os.readlink(link)


def read_stdin(
    command: str,
    limit: int,
    noun: str,
    deadline: float | None = None,
    *,
    patient: bool = True,
    sockets: bool = False,
) -> str | None:
    """Read all of a pipe or a file. Return None for a terminal or a device.

    A socket is read only with `sockets`. A script often inherits a pipe that nobody will write to
    or close, so unless `patient`, a silent one is skipped with a warning.
    """
    if not is_piped() or (stat.S_ISSOCK(_stdin_mode()) and not sockets):
        return None
    if not patient:
        is_silent = not select.select([0], [], [], _QUIET_SECONDS)[0]
        if is_silent and not _in_pipeline():
            warn(
                f"{command}: stdin is silent, so it is left out (--stdin waits, --no-stdin doesn't)"
            )
            return None
    data, told = bytearray(), False
    while True:
        left = 3600 if deadline is None else deadline - time.monotonic()
        if left <= 0:
            raise ChiError("stdin was still open at the timeout; nothing was sent (see --no-stdin)")
        if select.select([0], [], [], min(left, 3600 if told else _QUIET_SECONDS))[0]:
            if not (chunk := os.read(0, 1 << 16)):
                return decode_text(bytes(data))
            data += chunk
            if len(data) > limit + 2:  # Allow for a final line end, which is not part of the text.
                raise too_large(limit, noun)
        elif not told and left > _QUIET_SECONDS:
            hint = "; --no-stdin skips it" if noun == "message" else ""
            warn(f"{command}: waiting for stdin to end{hint}")
            told = True


def read_note(command: str, message: str | None, limit: int) -> str:
    """Return the note's text from `-m`, or else from stdin."""
    text = read_stdin(command, limit, "note") if message is None else message
    if text is None:
        raise UsageError("no note: pass -m TEXT, or pipe text in")
    if not (text := text.strip()):
        raise ChiError("the note is empty")
    check_size(text, limit, "note")
    return text


def read_named(name: str) -> str:
    """Read the file that an option names. It may be a pipe, as with `<(…)`."""
    path = Path(os.path.expanduser(name))
    with storing(path, "read"), path.open("rb") as file:
        data = file.read(MAX_MESSAGE_BYTES + 1)
    if len(data) > MAX_MESSAGE_BYTES:
        raise too_large(MAX_MESSAGE_BYTES, "file")
    if text_encoding(data) is None:
        raise ChiError(f"{name} is not text")
    return decode_text(data)
