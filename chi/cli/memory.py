"""`chi memory`."""

from __future__ import annotations

import os

import click

from chi.cli.options import format_option
from chi.cli.output import say, say_json, warn
from chi.config.hosts import resolve_model
from chi.config.load import load_config
from chi.core.errors import ChiError, UsageError
from chi.core.paths import current_folder
from chi.core.text import plural
from chi.memory import catalog, changes
from chi.memory.index import Index, reindex
from chi.memory.library import MemoryLibrary, names, split_reference
from chi.memory.scopes import INDEX, SCOPE_NAMES, checked_name

_scope_option = click.option(
    "--scope", type=click.Choice(SCOPE_NAMES), help="Only this project's, or only the system's."
)


def _complete_name(ctx: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in names(current_folder()) if name.startswith(start)]


@click.group("memory", epilog="Example: chi memory edit style --scope system")
def command() -> None:
    """List, read, search and change memories.

    A NAME may carry its scope, as in project/style.
    """


@command.command("list", epilog="Example: chi memory list --scope project")
@_scope_option
@format_option("text", "json")
def list_memories(scope: str | None, output_format: str) -> None:
    """List this project's memories and the system's."""
    library = MemoryLibrary(current_folder())
    memories = [memory for memory in library.memories if scope in (None, memory.scope)]
    if output_format == "json":
        say_json([catalog.facts(library, memory) for memory in memories])
    else:
        rows = (catalog.row(library, memory) for memory in memories)
        say(catalog.aligned(rows) or "No memories stored yet.")
    _report(library)


@command.command(epilog="Example: chi memory show identity --model qwen3:8b")
@click.argument("name", shell_complete=_complete_name)
@_scope_option
@click.option("--model", help="Add this model's overlay.")
def show(name: str, scope: str | None, model: str | None) -> None:
    """Print a memory as a model reads it, or `index`."""
    library = MemoryLibrary(
        current_folder(), model=resolve_model(load_config(), model) if model else None
    )
    name, scope = _split(name, scope)
    say(library.index_text(scope) if name == INDEX else library.read(library.require(name, scope)))
    _report(library)


@command.command(epilog="Example: chi memory search deploy staging")
@click.argument("words", nargs=-1, required=True)
@_scope_option
@format_option("text", "json")
def search(words: tuple[str, ...], scope: str | None, output_format: str) -> None:
    """Find memories by name, description or text."""
    from chi.memory.search import search as find

    library = MemoryLibrary(current_folder())
    hits = find(library, " ".join(words), scope)
    if output_format == "json":
        say_json([catalog.facts(library, hit.memory) | {"excerpt": hit.excerpt} for hit in hits])
    else:
        say("\n".join(map(str, hits)) or "No memory matches.")
    _report(library)


@command.command(epilog='Example: chi memory edit deploy --description "How releases go out"')
@click.argument("name", shell_complete=_complete_name)
@_scope_option
@click.option("--description", default="", help="Set the index line; opens only a new memory.")
def edit(name: str, scope: str | None, description: str) -> None:
    """Open a memory in $VISUAL or $EDITOR. A new one goes in the project scope."""
    from chi.cli.memory_editor import edit_memory

    edit_memory(MemoryLibrary(current_folder()), *_split(name, scope), description)


@command.command("rm", epilog="Example: chi memory rm project/old-plan")
@click.argument(
    "references", metavar="NAME...", nargs=-1, required=True, shell_complete=_complete_name
)
@_scope_option
def remove(references: tuple[str, ...], scope: str | None) -> int:
    """Move memories and their overlays to the trash."""
    failed = False
    for reference in references:
        library = MemoryLibrary(current_folder())
        name, where = _split(reference, scope)
        try:
            say(changes.remove(library.scope(where or _only_scope(library, name)), name))
        except ChiError as error:
            warn(f"chi memory: {error}")
            failed = True
    return int(failed)


@command.command("reindex", epilog="Example: chi memory reindex")
@_scope_option
def reindex_scopes(scope: str | None) -> None:
    """Bring index.md into line with the files, keeping descriptions."""
    for each in MemoryLibrary(current_folder()).scopes.values():
        if scope in (None, each.name):
            before = set(Index(each).file.entries)
            index = reindex(each) if os.path.isdir(each.folder) else Index(each)
            changed = {entry.name for entry in before ^ set(index.file.entries)}
            size = index.size(load_config())
            say(f"{each.name}: {plural(len(changed), 'line')} changed, {size}")


def _split(reference: str, scope: str | None) -> tuple[str, str | None]:
    name, named = split_reference(reference)
    if named and scope not in (None, named):
        raise UsageError(f"'{reference}' is not in --scope {scope}")
    return checked_name(name), named or scope


def _only_scope(library: MemoryLibrary, name: str) -> str:
    """Return the one scope that has `name`. If both do, raise an error rather than guess."""
    holders = [
        scope
        for scope, index in library.indexes.items()
        if index.file.get(name) or ((memory := index.contents.file(name)) and not memory.shipped)
    ]
    if len(holders) > 1:
        raise ChiError(f"both scopes have '{name}'; say project/{name} or system/{name}")
    return holders[0] if holders else library.require(name).scope


def _report(library: MemoryLibrary) -> None:
    for problem in library.problems:
        warn(f"Warning: {problem}")
