"""Opening a file in the user's editor."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from chi.core.errors import ChiError
from chi.core.files import write_atomic


def chosen_editor() -> str:
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    if not (editor or sys.stdin.isatty()):
        raise ChiError("there is no terminal for an editor; set $EDITOR, or write the file itself")
    return editor or "vi"


def edit_file(editor: str, path: Path, start: str) -> bool:
    """Edit a file, and return whether it changed.

    A missing file is first created from `start`, and is removed again if it is left unchanged.
    """
    created = not os.path.lexists(path)
    if created:
        write_atomic(path, start)
    before = _content(path)
    try:
        # Run it through the shell, since the variable may hold flags, as in `code --wait`.
        code = subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', "sh", path]).returncode
    finally:
        changed = _content(path) != before
        if created and not changed:
            path.unlink()
    if code:
        kept = f"; what it saved is in {path}" if changed else "; set $EDITOR to one that works"
        raise ChiError(f"the editor ({editor}) exited with {code}{kept}")
    return changed


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
