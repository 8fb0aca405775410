"""Saving and removing memories. Each change holds its scope's lock and returns a report."""

from __future__ import annotations

import os
from pathlib import Path

from chi.config.load import Config
from chi.core import paths, stamps
from chi.core.errors import ChiError, StorageError, UsageError
from chi.core.files import make_dir, storing
from chi.core.text import one_line, plural, well_formed
from chi.memory.index import Index, IndexSize, holding, updating, write_through
from chi.memory.note_format import note_problem
from chi.memory.scopes import (
    INDEX,
    MAX_FILE_BYTES,
    NOTE_PREFIX,
    Memory,
    Scope,
    checked_name,
    checked_new_name,
)

MAX_DESCRIPTION = 200


def save(scope: Scope, name: str, content: str, description: str, config: Config) -> str:
    name, description = checked_new_name(name), checked_description(description)
    size = _checked_size(content)
    if name == INDEX:
        with holding(scope):
            write_through(scope.index_path, content)
        return _saved(name, scope, size, scope.index_path)
    if name.startswith(NOTE_PREFIX) and (problem := note_problem(name, content)):
        raise UsageError(f"model note '{name}' not saved: {problem}")
    with updating(scope) as index:
        before = index.size(config)
        old = index.contents.file(name)
        if old and old.skill:
            raise UsageError(f"'{name}' is a skill folder; edit {old.path} instead")
        if old and old.shared:
            raise UsageError(
                f"'{name}' is the team's, kept in the project; edit {old.path} instead"
            )
        path = old.path if old and not old.shipped else scope.path_of(name)
        write_through(path, content)
        report = _saved(name, scope, size, path)
        if index.contents.is_overlay(name):
            base, _, key = name.rpartition(".")
            return f"{report} Its name makes it the overlay of '{base}' for model key '{key}'."
        index.contents = scope.scan()
        index.reconcile()
        index.refresh(_written(index, path), description or None)
    size_note = _note_if_index_too_large(scope, before, config)
    return f"{report} Index line refreshed automatically.{size_note}"


def save_overlay(scope: Scope, name: str, key: str, content: str) -> str:
    name, size = checked_new_name(name), _checked_size(content)
    with holding(scope):
        if name not in scope.scan().memories:
            raise UsageError(
                f"no memory '{name}' in the {scope.name} scope to add model-specific guidance "
                "to; save it first, without current_model_only"
            )
        path = scope.path_of(f"{name}.{key}")
        write_through(path, content)
    return f"{_saved(name, scope, size, path)} It applies to model key '{key}' only."


def describe(scope: Scope, name: str, description: str, config: Config) -> str:
    """Set a memory's description in the index. An empty one clears it."""
    name, description = checked_name(name), checked_description(description)
    with updating(scope) as index:
        before = index.size(config)
        index.reconcile()
        memory = index.contents.memories.get(name)
        if memory is None:
            raise ChiError(f"no memory '{name}' in the {scope.name} scope; give content to save it")
        if memory.shipped or memory.skill or memory.shared:
            raise ChiError(f"the description of '{name}' comes with {memory.path}")
        index.refresh(memory, description)
    size_note = _note_if_index_too_large(scope, before, config)
    return f"Description of '{name}' updated in the {scope.name} index.{size_note}"


def remove(scope: Scope, name: str) -> str:
    """Move a memory and its overlays to the trash, and drop its line from the index."""
    name = checked_name(name)
    if name.lower() == INDEX:
        raise UsageError("the index can't be removed")
    with updating(scope) as index:
        memory, had_line = index.contents.file(name), index.file.get(name) is not None
        if memory and (owner := index.owners.get(name)):
            raise ChiError(
                f"memory '{name}' belongs to the bundle {owner.name}; "
                f"mute it, or run: chi bundle uninstall {owner.name}"
            )
        if memory and memory.shared:
            who, path = (
                ("other agents", memory.path.parent) if memory.skill else ("others", memory.path)
            )
            raise ChiError(f"{who} use '{name}' too; mute it, or delete {path}")
        index.file.drop(name)
        if memory and not memory.shipped:
            overlays = index.contents.overlays.get(name, {}).values()
            # Keep a file that has its own index line. It is a memory whose name only looks like an
            # overlay's.
            files = [each.path for each in overlays if not index.file.get(each.name)]
            trash = move_to_trash(
                name, [memory.path.parent if memory.skill else memory.path, *files]
            )
            also = f" and {plural(len(files), 'overlay')}" if files else ""
            return f"Memory '{name}'{also} removed from {scope.name} scope. Moved to {trash}"
        if had_line:
            return f"Memory '{name}' had no file; its line was removed from the {scope.name} index."
    if memory:
        raise ChiError(f"memory '{name}' ships with chi and can't be removed; mute it instead")
    raise ChiError(f"no memory '{name}' in the {scope.name} scope")


def file_written(path: Path, config: Config) -> str:
    """Refresh the index after another tool has written a file, if that file is a memory.

    Returns what to add to that tool's result, which is usually nothing.
    """
    scope = scope_holding(path)
    if scope is None or path.suffix.lower() != ".md" or path.stem.lower() == INDEX:
        return ""
    try:
        with updating(scope) as index:
            before = index.size(config)
            index.reconcile()
    except StorageError as error:
        return f"\nNote: the memory index was not refreshed: {error}"
    return _note_if_index_too_large(scope, before, config)


def scope_holding(path: Path) -> Scope | None:
    """Return the scope, of any project, whose folder directly holds `path`."""
    folder, system = path.parent.resolve(), paths.memories_dir().resolve()
    if folder == system:
        return Scope.system()
    return Scope("project", folder) if folder.parent == system / "projects" else None


def move_to_trash(name: str, files: list[Path]) -> Path:
    from shutil import move

    trash = paths.memories_dir() / ".bundles" / ".trash" / f"memory-{name}-{stamps.queue_stamp()}"
    make_dir(trash)
    for file in files:
        with storing(file, "remove"):
            move(file, trash / file.name)
    return trash


def checked_description(description: str) -> str:
    description = one_line(description)
    if len(description) > MAX_DESCRIPTION:
        raise UsageError(
            f"the description has {len(description)} characters; "
            f"shorten it to at most {MAX_DESCRIPTION}"
        )
    return description


def _checked_size(content: str) -> int:
    size = len(well_formed(content).encode())
    if size > MAX_FILE_BYTES:
        raise UsageError(f"a memory may have at most 1 MiB, not {size:,} bytes; split it")
    if "\0" in content:
        raise UsageError("a memory is text, and can't contain NUL characters")
    return size


def _written(index: Index, path: Path) -> Memory:
    """Find the memory at `path`.

    Its name may differ in case, where the file system ignores that.
    """
    memories = index.contents.memories
    return memories.get(path.stem) or next(
        memory for memory in memories.values() if os.path.samefile(memory.path, path)
    )


def _saved(name: str, scope: Scope, size: int, path: Path) -> str:
    return f"Memory '{name}' saved to {scope.name} scope ({size} bytes). File written: {path}"


def _note_if_index_too_large(scope: Scope, before: IndexSize, config: Config) -> str:
    after = Index(scope).size(config)
    if before.over or not after.over:
        return ""
    return (
        f"\nNote: the {scope.name} memory index is now ~{after.tokens} tokens (over "
        f"memory.index_warn_tokens {after.limit}), and it is sent with every request. Keep "
        "descriptions short. Don't remove or merge memories unless the user asks."
    )
