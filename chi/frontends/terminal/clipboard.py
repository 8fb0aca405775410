"""Putting text on the clipboard of the machine that the person sits at."""

from __future__ import annotations

import os
import subprocess
from base64 import b64encode
from contextlib import suppress

from chi.core.text import well_formed

# Each program, and the variable that says it has something to talk to.
_PROGRAMS = (
    ("TMUX", "tmux load-buffer -w -"),
    ("WAYLAND_DISPLAY", "wl-copy"),
    ("DISPLAY", "xclip -selection clipboard"),
    ("DISPLAY", "xsel --clipboard --input"),
    ("PATH", "pbcopy"),
)


def copy_by_programs(text: str) -> bool:
    """Whether any took it. All are tried, as tmux's buffer may not reach the desktop."""
    copied, unheard = False, subprocess.DEVNULL
    data = well_formed(text).encode()
    for variable, command in _PROGRAMS:
        with suppress(OSError, subprocess.TimeoutExpired):
            if os.environ.get(variable):
                done = subprocess.run(
                    command.split(), input=data, stdout=unheard, stderr=unheard, timeout=2
                )
                copied = copied or done.returncode == 0
    return copied


def copy_sequence(text: str) -> str:
    """OSC 52 asks the terminal itself, which also works over ssh. It gives no answer."""
    return f"\x1b]52;c;{b64encode(well_formed(text).encode()).decode()}\x07"
