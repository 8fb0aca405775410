"""Text from standard input."""

from __future__ import annotations

import os
import select
import stat
import time
from pathlib import Path

from chi.cli.output import warn
from chi.core.encoding import text_encoding
from chi.core.errors import ChiError
from chi.core.files import decode_text, storing
from chi.sessions.inbox import MAX_MESSAGE_BYTES, too_large

_QUIET_SECONDS = 1


def read_stdin(command: str, limit: int, noun: str, deadline: float | None = None) -> str | None:
    """All of a pipe or a file; None for a terminal, a socket or a device."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return None
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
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
            if len(data) > limit + 2:  # A final line end is not part of the text.
                raise too_large(limit, noun)
        elif not told and left > _QUIET_SECONDS:
            hint = "; --no-stdin skips it" if noun == "message" else ""
            warn(f"{command}: waiting for stdin to end{hint}")
            told = True


def read_named(name: str) -> str:
    """The text of a file that an option names. It may be a pipe, as `<(…)` is."""
    path = Path(os.path.expanduser(name))
    with storing(path, "read"), path.open("rb") as file:
        data = file.read(MAX_MESSAGE_BYTES + 1)
    if len(data) > MAX_MESSAGE_BYTES:
        raise too_large(MAX_MESSAGE_BYTES, "file")
    if text_encoding(data) is None:
        raise ChiError(f"{name} is not text")
    return decode_text(data)


def quoted_above(piped: str, message: str) -> str:
    """Either alone is the message. With both, what was piped is quoted first."""
    if not (piped.strip() and message.strip()):
        return piped.strip() or message.strip()
    lines = "\n".join(line.rstrip() for line in piped.split("\n")).strip("\n").split("\n")
    return "\n".join(f"> {line}".rstrip() for line in lines) + f"\n\n{message.strip()}"
