"""`chi memory edit`. The editor gets the real file, so that whatever it saves is kept."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from chi.cli.output import say, warn
from chi.config.load import load_config
from chi.core.errors import ChiError, StorageError
from chi.core.files import write_atomic
from chi.memory import changes
from chi.memory.index import Index, reindex
from chi.memory.library import Library
from chi.memory.note_format import note_problem
from chi.memory.scopes import INDEX, NOTE_PREFIX, Scope, checked_new_name, read_small


def edit_memory(library: Library, name: str, scope_name: str | None, description: str) -> None:
    config, description = load_config(), changes.checked_description(description)
    memory = library.find(name, scope_name)
    scope = library.scope(memory.scope if memory else scope_name or "project")
    if memory and not memory.shipped and description:
        say(changes.describe(scope, name, description, config))
        return
    editor = _editor()
    path = memory.path if memory and not memory.shipped else scope.path_of(checked_new_name(name))
    start = memory.text() if memory and memory.shipped else _template(scope, name)
    if not _edit(editor, path, start):
        say("Nothing was changed.")
        return
    description = description or (library.entry(memory).description if memory else "")
    index = reindex(scope, {name: description} if not memory or memory.shipped else None)
    say(f"Saved {path}. A running session sees it in its prompt after /reload.")
    if (size := index.size(config)).over:
        warn(f"Warning: the {scope.name} index is {size}; shorten descriptions")
    _check(index, name, path)


def _editor() -> str:
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    if not (editor or sys.stdin.isatty()):
        raise ChiError("there is no terminal for an editor; set $EDITOR, or write the file itself")
    return editor or "vi"


def _template(scope: Scope, name: str) -> str:
    is_note = name.startswith(NOTE_PREFIX) and not scope.scan().is_overlay(name)
    return "models: *\n" if is_note else ""


def _edit(editor: str, path: Path, start: str) -> bool:
    """Whether the file changed. One made here from `start` goes again if it didn't."""
    created = not os.path.lexists(path)
    if created:
        write_atomic(path, start)
    before = _content(path)
    try:
        # The variable may hold flags, as in `code --wait`.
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


def _check(index: Index, name: str, path: Path) -> None:
    memory = index.contents.memories.get(name)
    try:
        text = read_small(path) if name != INDEX and path.exists() else ""
    except StorageError as error:
        warn(f"Warning: {error}")
        return
    if memory and memory.is_note and (problem := note_problem(name, text)):
        warn(f"Warning: model note {path} will be skipped: {problem}")
