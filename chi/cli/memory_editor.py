"""`chi memory edit`. The editor gets the real file, so that whatever it saves is kept."""

from __future__ import annotations

from pathlib import Path

from chi.cli.editor import chosen_editor, edit_file
from chi.cli.output import say, warn
from chi.config.load import load_config
from chi.core.errors import StorageError
from chi.memory import changes
from chi.memory.index import Index, reindex
from chi.memory.library import MemoryLibrary
from chi.memory.note_format import note_problem
from chi.memory.scopes import INDEX, NOTE_PREFIX, Scope, checked_new_name, read_small


def edit_memory(
    library: MemoryLibrary, name: str, scope_name: str | None, description: str
) -> None:
    config, description = load_config(), changes.checked_description(description)
    memory = library.find(name, scope_name)
    scope = library.scope(memory.scope if memory else scope_name or "project")
    if memory and not memory.shipped and description:
        say(changes.describe(scope, name, description, config))
        return
    editor = chosen_editor()
    path = memory.path if memory and not memory.shipped else scope.path_of(checked_new_name(name))
    start = memory.text() if memory and memory.shipped else _template(scope, name)
    if not edit_file(editor, path, start):
        say("Nothing was changed.")
        return
    description = description or (library.entry(memory).description if memory else "")
    index = reindex(scope, {name: description} if not memory or memory.shipped else None)
    say(f"Saved {path}. A running session sees it in its prompt after /reload.")
    if (size := index.size(config)).over:
        warn(f"Warning: the {scope.name} index is {size}; shorten descriptions")
    _check(index, name, path)


def _template(scope: Scope, name: str) -> str:
    is_note = name.startswith(NOTE_PREFIX) and not scope.scan().is_overlay(name)
    return "models: *\n" if is_note else ""


def _check(index: Index, name: str, path: Path) -> None:
    memory = index.contents.memories.get(name)
    try:
        text = read_small(path) if name != INDEX and path.exists() else ""
    except StorageError as error:
        warn(f"Warning: {error}")
        return
    if memory and memory.is_note and (problem := note_problem(name, text)):
        warn(f"Warning: model note {path} will be skipped: {problem}")
