"""Builds the system prompt, with the sections that change least first.

Nothing here depends on the session's id, the time or the process, so sessions share a server's
cache of the prompt. The facts that differ are in `session_facts.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chi.config.match import ModelTraits, model_key
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.text import thousands, well_formed
from chi.engine.project_instructions import instruction_files
from chi.memory.index import IndexSize
from chi.memory.library import MemoryLibrary, listed, muted_names, preloads, titled
from chi.memory.notes import ModelNote, judge_notes, note_warnings
from chi.memory.scopes import IDENTITY, Memory, read_small

if TYPE_CHECKING:
    from chi.config.hosts import ModelRef
    from chi.config.load import Config
    from chi.sessions.record import Record

# This section is sent with the first message, so that a delegate shares its parent's prompt.
_BRIEFING = "preload system/delegated"
_INDEX_SHARE = 0.15


class Section(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True)
class PromptInputs:
    config: Config
    model: ModelRef
    cwd: Path
    memories: Sequence[str] = ()
    mutes: Sequence[str] = ()
    # Without tools, or with `brief`, the prompt is one line plus what the user wrote.
    tools: bool = True
    brief: bool = False
    # These come from `--system` and `--append-system`.
    system: str | None = None
    append_system: str | None = None
    plugin_sections: Sequence[Section] = ()
    # Only a resumed session warns about `--memory` here. `launch_warnings` covers a new one.
    resumed: bool = False
    # The model's context window, of which the memory indexes get a share. 0 if unknown.
    window_tokens: int = 0
    # The folders that the session is confined to, if any.
    folders: Sequence[str] | None = None

    @classmethod
    def of_session(cls, record: Record, config: Config, model: ModelRef) -> PromptInputs:
        return cls(
            config,
            model,
            Path(record.working_directory),
            listed(record.preloaded_memory_names),
            record.muted_memory_names,
            tools=record.tools != [],
            system=record.system,
            append_system=record.append_system,
            resumed=record.has_had_turn,
        )


@dataclass(frozen=True)
class Prompt:
    sections: tuple[Section, ...]
    notes: Sequence[ModelNote]
    # The size of each scope's memory index, without muted memories.
    index_sizes: Mapping[str, IndexSize]
    # The sections that were left out, each with the reason.
    left_out: Mapping[str, str]
    warnings: Sequence[str]
    # The memories whose text is in the prompt, and the library that they came from.
    loaded: frozenset[Memory]
    library: MemoryLibrary
    # Whether the session facts go before the first message, and any other text that does.
    takes_facts: bool
    briefing: str

    @cached_property
    def text(self) -> str:
        return "\n".join(section.text for section in self.sections)

    @property
    def index_summary(self) -> str:
        """The size of the memory indexes, as `/stats` shows it."""
        sizes = {scope: size.tokens for scope, size in reversed(list(self.index_sizes.items()))}
        parts = ", ".join(f"{scope} {thousands(tokens)}" for scope, tokens in sizes.items())
        total = f"~{thousands(sum(sizes.values()))} tokens in this session's prompt"
        return f"{total} ({parts})" if parts else total


def build_prompt(inputs: PromptInputs) -> Prompt:
    """Build the prompt. An unreadable file is left out with a warning."""
    return _Builder(inputs).build()


class _Builder:
    def __init__(self, inputs: PromptInputs) -> None:
        self._inputs = inputs
        self._library = MemoryLibrary(inputs.cwd, inputs.mutes, inputs.model, inputs.folders)
        self._left_out: dict[str, str] = {}
        self._warnings: list[str] = []
        self._loaded: set[Memory] = set()

    def build(self) -> Prompt:
        inputs, library = self._inputs, self._library
        notes: Sequence[ModelNote] = ()
        indexes: dict[str, str] = {}
        if inputs.system is not None:
            self._left_out["chi's own prompt"] = "--system replaces it"
            sections = [Section("--system", inputs.system), *self._preloads(inputs.memories)]
        else:
            traits = ModelTraits.of(inputs.model.id, inputs.config)
            notes = judge_notes(library, traits, no_shipped=self._why_short)
            self._loaded.update(note.memory for note in notes if note.text)
            if not self._why_short:
                indexes = {at: index.shown(library.muted) for at, index in library.indexes.items()}
                indexes = self._fitted(indexes)
            sections = list(self._own_sections(notes, indexes))
        sections.append(Section("--append-system", inputs.append_system or ""))
        sections = [Section(name, well_formed(text)) for name, text in sections if text]
        return Prompt(
            sections=tuple(section for section in sections if section.name != _BRIEFING),
            notes=notes,
            index_sizes={
                scope: IndexSize.of(text, inputs.config) for scope, text in indexes.items()
            },
            left_out=self._left_out,
            warnings=[*note_warnings(notes), *self._warnings, *library.problems],
            loaded=frozenset(self._loaded),
            library=library,
            takes_facts=not self._why_short,
            briefing=dict(sections).get(_BRIEFING, ""),
        )

    def _fitted(self, indexes: dict[str, str]) -> dict[str, str]:
        window, config = self._inputs.window_tokens, self._inputs.config
        room = int(window * _INDEX_SHARE * config.number("context.chars_per_token"))
        sizes = sorted(map(len, indexes.values()))
        if not window or sum(sizes) <= room:
            return indexes
        self._warnings.append(
            f"the memory indexes are too long for a window of {window:,} tokens, so the model is "
            "shown only their first lines and must search for the rest; shorten or remove some"
        )
        share = max(room // len(sizes), room - sum(sizes[:-1]))
        return {scope: _first_lines(text, share) for scope, text in indexes.items()}

    @property
    def _why_short(self) -> str:
        """The reason why chi's own guidance is left out, or "" if it is included."""
        if not self._inputs.tools:
            return "the session has no tools"
        return "the host makes this model's calls" if self._inputs.brief else ""

    def _own_sections(
        self, notes: Sequence[ModelNote], indexes: dict[str, str]
    ) -> Iterator[Section]:
        inputs = self._inputs
        yield from (*self._base(), *self._identity())
        if self._why_short:
            self._left_out["memory indexes and session facts"] = self._why_short
        else:
            yield Section("model", self._model_line())
        yield from self._notes(notes)
        yield from self._preloads(always := preloads(inputs.config, ()))
        if inputs.tools:
            # These are sorted because plugins that start in the background register in any order.
            yield from sorted(inputs.plugin_sections)
            yield from self._instructions()
        else:
            self._left_out["project instructions"] = self._why_short
        yield Section("memory indexes", titled(indexes))
        yield from self._preloads([name for name in inputs.memories if name not in always])

    def _base(self) -> Iterator[Section]:
        name = "no_tools.md" if self._why_short else "system.md"
        yield Section("base", read_small(paths.bundled("share") / "prompts" / name).strip())

    def _identity(self) -> Iterator[Section]:
        memory = self._library.find(IDENTITY, "system")
        if IDENTITY in self._library.muted:
            self._left_out[IDENTITY] = "muted"
        elif memory and memory.shipped and self._why_short:
            self._left_out[IDENTITY] = self._why_short
        elif memory:
            yield from self._memory(IDENTITY, "Identity:", memory)

    def _notes(self, notes: Sequence[ModelNote]) -> Iterator[Section]:
        for scope in reversed(self._library.scopes):
            if loaded := [note for note in notes if note.text and note.memory.scope == scope]:
                heading = f"Model notes (for {self._inputs.model.name}, scope={scope}):"
                bodies = "\n\n".join(f"## {note.title}\n{note.text}" for note in loaded)
                yield Section(f"model notes ({scope})", f"{heading}\n{bodies}")

    def _preloads(self, references: Sequence[str]) -> Iterator[Section]:
        for reference in references:
            name, memory = f"preload {reference}", self._library.lookup(reference)
            if self._library.muted.intersection(muted_names([reference])):
                self._left_out[name] = "muted"
            elif memory is None:
                self._left_out[name] = "not found"
                if reference not in self._inputs.memories:
                    self._warnings.append(f"config: memories: '{reference}' not found")
                elif self._inputs.resumed:
                    self._warnings.append(f"--memory '{reference}' not found")
            elif memory in self._loaded:
                self._left_out[name] = "already in the prompt"
            else:
                heading = f"The user wants you to follow the memory {memory.name}:"
                yield from self._memory(
                    name, "[Briefing]" if name == _BRIEFING else heading, memory
                )

    def _memory(self, name: str, heading: str, memory: Memory) -> Iterator[Section]:
        try:
            yield from self._headed(name, heading, self._library.read(memory))
            self._loaded.add(memory)
        except StorageError as error:
            self._skip(name, error)

    def _instructions(self) -> Iterator[Section]:
        for file in instruction_files(self._inputs.cwd, self._inputs.folders):
            if self._inputs.config.flag("skip_agent_md"):
                self._left_out[file.name] = "skip_agent_md is set"
                continue
            try:
                yield from self._headed(file.name, file.heading, file.text())
            except StorageError as error:
                self._skip(file.name, error)

    def _headed(self, name: str, heading: str, text: str) -> Iterator[Section]:
        if text:
            yield Section(name, f"{heading}\n{text}")
        else:
            self._left_out[name] = "empty"

    def _skip(self, name: str, error: StorageError) -> None:
        self._left_out[name] = str(error)
        self._warnings.append(f"{name} left out of the prompt: {error}")

    def _model_line(self) -> str:
        model = self._inputs.model
        return (
            f"Model: this session runs on {model.name} ({model.host.name}; model key "
            f"{model_key(model.id) or 'none'})."
        )


def _first_lines(index: str, chars: int) -> str:
    if len(index) <= chars:
        return index
    kept = index[:chars].rpartition("\n")[0]
    more = index.count("\n", len(kept))
    return f"{kept}\n({more} more are not listed; memory_search finds them)"
