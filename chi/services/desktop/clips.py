"""Reading the selected text, and passing it to the panel in a private file, never in a URL."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from chi.core import paths
from chi.core.files import decode_text, read_text, write_atomic
from chi.sessions.inbox import MAX_MESSAGE_BYTES, check_size
from chi.sessions.sidecar import names_in

# For each program: the variable that must be set for it to work, its command for the selection, and
# its command for the clipboard.
_READERS = (
    ("WAYLAND_DISPLAY", "wl-paste -n -t text --primary", "wl-paste -n -t text"),
    ("DISPLAY", "xclip -o -selection primary", "xclip -o -selection clipboard"),
    ("DISPLAY", "xsel -o --primary", "xsel -o --clipboard"),
    ("PATH", "pbpaste", "pbpaste"),
)
_UNCLAIMED_SECONDS = 600


def readers() -> list[list[str]]:
    """Return the selection and clipboard commands of the first program that can work here."""
    for variable, *commands in _READERS:
        if os.environ.get(variable) and shutil.which(commands[0].split()[0]):
            return [command.split() for command in commands]
    return []


def selected_text(*, clipboard_only: bool = False) -> str:
    for command in readers()[1:] if clipboard_only else readers():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(command, capture_output=True, check=True, timeout=2)
            if (text := decode_text(done.stdout)).strip():
                return text
    return ""


def _folder() -> Path:
    return paths.state_dir() / "web" / "clips"


def keep(text: str) -> str:
    """Store the text, and return the name to `take` it by."""
    check_size(text, MAX_MESSAGE_BYTES, "selection")
    for path in (_folder() / name for name in names_in(_folder())):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNCLAIMED_SECONDS:
                path.unlink()
    name = secrets.token_hex(8)
    write_atomic(_folder() / name, text, sync=False)
    return name


def take(name: str) -> str | None:
    """Return a stored text and delete it, since a clipboard may hold a password."""
    if not (re.fullmatch("[0-9a-f]{16}", name) and (path := _folder() / name).exists()):
        return None
    text = read_text(path)
    path.unlink(missing_ok=True)
    return text
