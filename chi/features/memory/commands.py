"""`/memory`, `/mute`, `/unmute` and `/reload`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.errors import ChiError, UsageError
from chi.core.text import plural
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.memory.library import MemoryLibrary, muted_names, split_reference

if TYPE_CHECKING:
    from chi.engine.prompt_text import Prompt
    from chi.memory.scopes import Memory
    from chi.runtime import Runtime


class MemoryCommands:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._prompt = agent.runtime, agent.prompt

    @command("/memory [NAME]", "list memories, or show one", anytime=True)
    async def memory(self, arguments: str) -> str:
        from chi.memory.catalog import aligned, row

        library = _library(self._runtime)
        if arguments.strip():
            return library.read(library.require(*split_reference(arguments)))
        system = self._prompt
        # A running turn keeps the prompt that it started with.
        prompt = system.latest if self._runtime.turns.id and system.latest else system.upcoming()
        rows = (row(library, each, _state(each, library, prompt)) for each in library.memories)
        return "\n".join(
            [aligned(rows), *library.problems, f"memory index: {prompt.index_summary}"]
        )

    @command("/mute NAME", "hide a memory from this session")
    async def mute(self, arguments: str) -> str:
        library, names = _library(self._runtime), _names("/mute", arguments)
        for name in names:
            library.require(name)
        self._set_mutes([*self._runtime.session.record.muted_memory_names, *names])
        return f"muted for this session: {', '.join(names)}"

    @command("/unmute NAME", "show it again")
    async def unmute(self, arguments: str) -> str:
        muted = muted_names(self._runtime.session.record.muted_memory_names)
        names = _names("/unmute", arguments)
        if others := [name for name in names if name not in muted]:
            raise ChiError(f"'{others[0]}' is not muted (muted: {', '.join(muted) or 'nothing'})")
        self._set_mutes([name for name in muted if name not in names])
        return f"no longer muted: {', '.join(names)}"

    @command("/reload", "build the system prompt again")
    async def reload(self, arguments: str) -> str:
        if arguments.strip():
            raise UsageError("/reload takes no arguments")
        system = self._prompt
        before, after = system.latest, system.rebuild()
        size = plural(len(after.text), "character")
        if before is None:
            return f"system prompt built: {size}"
        changed = dict.fromkeys(
            name for name, _ in sorted(set(before.sections) ^ set(after.sections))
        )
        return f"system prompt rebuilt: {size}; changed: {', '.join(changed) or 'nothing'}"

    def _set_mutes(self, names: list[str]) -> None:
        self._runtime.session.update(muted_memory_names=muted_names(names))
        self._prompt.rebuild()


def _library(runtime: Runtime) -> MemoryLibrary:
    return MemoryLibrary(runtime.cwd, runtime.session.record.muted_memory_names, runtime.models.ref)


def _names(command: str, arguments: str) -> list[str]:
    if names := muted_names([arguments]):
        return names
    raise UsageError(f"usage: {command} NAME[,NAME…]; /memory lists the names")


def _state(memory: Memory, library: MemoryLibrary, prompt: Prompt) -> str:
    if library.is_muted(memory):
        return "muted"
    if memory != prompt.library.indexes[memory.scope].contents.file(memory.name):
        return "changed: /reload"
    if memory in prompt.loaded:
        return "in the prompt"
    # The short prompt for weak models has no index, and no tool to read memories with.
    otherwise = "on demand" if prompt.index_sizes else "not loaded"
    return next((note.state for note in prompt.notes if note.memory == memory), otherwise)
