"""Copies text to the clipboard of the machine that the user sits at."""

from __future__ import annotations

import os
import subprocess
from base64 import b64encode
from contextlib import suppress

from chi.core.text import well_formed

# Each clipboard program is tried only if its environment variable is set.
_PROGRAMS = (
    ("TMUX", "tmux load-buffer -w -"),
    ("WAYLAND_DISPLAY", "wl-copy"),
    ("DISPLAY", "xclip -selection clipboard"),
    ("DISPLAY", "xsel --clipboard --input"),
    ("PATH", "pbcopy"),
)


def copy_by_programs(text: str) -> bool:
    """Try every program, since tmux's buffer may not reach the desktop. True if any worked."""
    copied, devnull = False, subprocess.DEVNULL
    data = well_formed(text).encode()
    for variable, command in _PROGRAMS:
        with suppress(OSError, subprocess.TimeoutExpired):
            if os.environ.get(variable):
                done = subprocess.run(
                    command.split(), input=data, stdout=devnull, stderr=devnull, timeout=2
                )
                copied = copied or done.returncode == 0
    return copied


def copy_sequence(text: str) -> str:
    """Return the OSC 52 sequence, which asks the terminal to copy and also works over ssh."""
    return f"\x1b]52;c;{b64encode(well_formed(text).encode()).decode()}\x07"
