"""The tools with which a model reads, finds and keeps memories."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from chi.core.errors import ChiError, ToolError
from chi.core.messages import USER
from chi.core.threads import in_thread
from chi.engine.tool import Arguments, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets
from chi.memory.library import SEPARATOR, MemoryLibrary, listed
from chi.memory.scopes import INDEX, Memory, checked_name
from chi.sessions.record import Record

ScopeName = Literal["project", "system"]
Value = TypeVar("Value")

_MAX_HITS = 8


@tool(reads_only=True)
async def memory_read(
    ctx: ToolContext, name: str = "", scope: ScopeName | None = None
) -> ToolResult:
    """Read memories by name (comma list); no name gives the index."""
    library, named = _library(ctx), partial(_was_named, ctx.runtime.session.record)
    reading = partial(_read, library, name, scope, ctx.max_chars, named)
    parts, errors, used = await _off_loop(reading)
    known = ctx.runtime.session.record.used_memory_names
    if new := [each for each in used if each not in known]:
        ctx.runtime.session.update(used_memory_names=[*known, *new])
    for problem in library.problems:
        ctx.runtime.bus.warn(problem)
    text = SEPARATOR.join([*parts, *(f"Error: {error}" for error in errors)])
    return ToolResult(text, "ok" if parts else "error")


@tool(reads_only=True)
async def memory_search(ctx: ToolContext, query: str, scope: ScopeName | None = None) -> str:
    """Find memories by content."""
    from chi.memory.search import search

    library = _library(ctx)
    hits = await _off_loop(lambda: search(library, query, scope))
    hits = [hit for hit in hits if not hit.memory.needs_naming]
    lines = [str(hit) for hit in hits[:_MAX_HITS]] or [f"No memory matches {query!r}."]
    if len(hits) > _MAX_HITS:
        lines.append(f"({len(hits) - _MAX_HITS} more; add words to narrow the search)")
    return "\n".join([*lines, *library.problems])


def _write_targets(arguments: Arguments, cwd: Path) -> Targets:
    try:
        scope = MemoryLibrary(cwd).scope(arguments["scope"])
        return Targets(paths=[str(scope.path_of(checked_name(arguments["name"])))])
    except (ChiError, KeyError):
        return Targets()


def _write_preview(arguments: Arguments, cwd: Path) -> str:
    return str(arguments.get("content") or "")


@tool(targets=_write_targets, preview=_write_preview)
async def memory_write(
    ctx: ToolContext,
    name: str,
    scope: ScopeName,
    content: str = "",
    description: str = "",
    current_model_only: bool = False,
    remove: bool = False,
) -> str:
    """Save or remove a memory. content replaces its text; description is its index line.

    Scope system: all projects. current_model_only: adds text for this model alone.
    """
    from chi.memory import changes

    library, config = _library(ctx), ctx.runtime.config
    where, has_content = library.scope(scope), bool(content.strip())
    if remove:
        if has_content or description.strip() or current_model_only:
            raise ToolError("remove takes only name and scope")
        return await _off_loop(lambda: changes.remove(where, name))
    if current_model_only:
        if not has_content:
            raise ToolError("current_model_only needs content")
        if not library.keys:
            raise ToolError("this model has no model key, so it can't have its own guidance")
        return await _off_loop(lambda: changes.save_overlay(where, name, library.keys[0], content))
    if has_content:
        return await _off_loop(lambda: changes.save(where, name, content, description, config))
    if description.strip():
        return await _off_loop(lambda: changes.describe(where, name, description, config))
    raise ToolError("give content, a description or remove")


def _was_named(record: Record, name: str) -> bool:
    mention = rf"[#/]{re.escape(name)}(?![\w-])"
    said = (message.content for message in record.messages if message.role == USER)
    return any(re.search(mention, text) for text in said)


def _library(ctx: ToolContext) -> MemoryLibrary:
    runtime, session = ctx.runtime, ctx.runtime.session
    mutes = session.record.muted_memory_names
    return MemoryLibrary(runtime.cwd, mutes, runtime.models.ref, session.sidecar.folders)


async def _off_loop(work: Callable[[], Value]) -> Value:
    try:
        return await in_thread(work)
    except ChiError as error:
        raise ToolError(str(error)) from error


def _read(
    library: MemoryLibrary,
    names: str,
    scope: str | None,
    max_chars: int,
    was_named: Callable[[str], bool],
) -> tuple[list[str], list[str], list[str]]:
    """Return the texts, the errors, and the names of the memories that were read."""
    parts, errors, used, missing = [], [], [], []
    # Try the whole text first, since a file that a person named may have a comma in it.
    wanted = [names] if library.lookup(names) else listed([names])
    for name in dict.fromkeys(map(checked_name, wanted or [INDEX])):
        if name == INDEX:
            parts.append(library.index_text(scope))
            continue
        memory = library.find(name, scope)
        if name in library.muted or (memory and library.is_muted(memory)):
            errors.append(f"memory '{name}' is muted for this session")
        elif memory is None:
            missing.append(name)
        elif memory.needs_naming and not was_named(name):
            errors.append(f"only the user can call on the skill '{name}', by writing #{name}")
        else:
            try:
                parts.append(_text(library, memory, max_chars))
                used.append(name)
            except ChiError as error:
                errors.append(str(error))
    if missing:
        errors.append(f"memory not found: {', '.join(missing)}")
    return parts, errors, used


def _text(library: MemoryLibrary, memory: Memory, max_chars: int) -> str:
    text = library.read(memory) or f"(memory '{memory.name}' is empty)"
    if len(text) > max_chars:
        return f"(Too long to show whole; for the rest, read {memory.path})\n{text}"
    return text
