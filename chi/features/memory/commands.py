"""`/memory`, `/mute`, `/unmute` and `/reload`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.errors import ChiError, UsageError
from chi.core.text import plural
from chi.engine.prompt import SystemPrompt
from chi.memory.catalog import aligned, row
from chi.memory.library import Library, muted_names, split_reference

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.engine.prompt_text import Prompt
    from chi.memory.scopes import Memory


async def memory(host: Host, arguments: str) -> str:
    library = _library(host)
    if arguments.strip():
        return library.read(library.require(*split_reference(arguments)))
    system = host.part(SystemPrompt)
    # A running turn keeps the prompt that it has.
    prompt = system.latest if host.turn_id and system.latest else system.upcoming()
    rows = (row(library, each, _state(each, library, prompt)) for each in library.memories)
    return "\n".join([aligned(rows), *library.problems, f"memory index: {prompt.index_summary}"])


async def mute(host: Host, arguments: str) -> str:
    library, names = _library(host), _names("/mute", arguments)
    for name in names:
        library.require(name)
    _set_mutes(host, [*host.session.record.muted_memory_names, *names])
    return f"muted for this session: {', '.join(names)}"


async def unmute(host: Host, arguments: str) -> str:
    muted = muted_names(host.session.record.muted_memory_names)
    names = _names("/unmute", arguments)
    if others := [name for name in names if name not in muted]:
        raise ChiError(f"'{others[0]}' is not muted (muted: {', '.join(muted) or 'nothing'})")
    _set_mutes(host, [name for name in muted if name not in names])
    return f"no longer muted: {', '.join(names)}"


async def reload(host: Host, arguments: str) -> str:
    if arguments.strip():
        raise UsageError("/reload takes no arguments")
    system = host.part(SystemPrompt)
    before, after = system.latest, system.rebuild()
    size = plural(len(after.text), "character")
    if before is None:
        return f"system prompt built: {size}"
    changed = dict.fromkeys(name for name, _ in sorted(set(before.sections) ^ set(after.sections)))
    return f"system prompt rebuilt: {size}; changed: {', '.join(changed) or 'nothing'}"


def _library(host: Host) -> Library:
    return Library(host.cwd, host.session.record.muted_memory_names, host.model_ref)


def _names(command: str, arguments: str) -> list[str]:
    if names := muted_names([arguments]):
        return names
    raise UsageError(f"usage: {command} NAME[,NAME…]; /memory lists the names")


def _set_mutes(host: Host, names: list[str]) -> None:
    host.session.update(muted_memory_names=muted_names(names))
    host.part(SystemPrompt).rebuild()


def _state(memory: Memory, library: Library, prompt: Prompt) -> str:
    if library.is_muted(memory):
        return "muted"
    if memory != prompt.library.indexes[memory.scope].contents.file(memory.name):
        return "changed: /reload"
    if memory in prompt.loaded:
        return "in the prompt"
    # A model that can only chat has no index, and no tool to read with.
    otherwise = "on demand" if prompt.index_sizes else "not loaded"
    return next((note.state for note in prompt.notes if note.memory == memory), otherwise)
