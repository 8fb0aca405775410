"""A session's system prompt. It is built once and kept, so that the server can reuse its cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from chi.core.errors import StorageError, describe
from chi.core.messages import SYSTEM
from chi.engine.prompt_text import Prompt, PromptInputs, Section, build_prompt
from chi.engine.tool import in_thread
from chi.memory.index import reindex

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.memory.scopes import Scope
    from chi.models.types import ModelInfo

SectionText = str | Callable[[], str | None]


class SystemPrompt:
    """Get a session's with `host.part(SystemPrompt)`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._added: dict[str, SectionText] = {}
        self._built_for: object = None
        self._takes_tools = True
        self._resumed = host.session.record.last_turn is not None
        # The newest prompt built; None before the first.
        self.latest: Prompt | None = None

    def current(self, info: ModelInfo) -> Prompt:
        self._takes_tools = info.tools
        return self.upcoming()

    def upcoming(self) -> Prompt:
        """The next request's. Built again only for another model, thinking level or tool set."""
        host, model = self._host, self._host.model_ref
        thinking = host.session.record.chi.get("thinking")
        wanted = (model.name, model.alias, thinking, host.tools.version, self._takes_tools)
        if self.latest is None or wanted != self._built_for:
            self.latest, self._built_for = self._build(), wanted
        return self.latest

    def rebuild(self) -> Prompt:
        """Read the files again now, and let readers of the session see the result."""
        self.invalidate()
        prompt, session = self.upcoming(), self._host.session
        first = session.messages[0] if session.messages else None
        if first and first.role == SYSTEM and first.kind is None and first.content != prompt.text:
            session.replace(0, replace(first, content=prompt.text))
        return prompt

    def invalidate(self) -> None:
        self._built_for = None

    def add_section(self, name: str, text: SectionText) -> Callable[[], None]:
        """A function is asked at each build. Returns what removes the section."""
        self._added[name] = text
        self.invalidate()

        def remove() -> None:
            if self._added.get(name) is text:
                del self._added[name]
                self.invalidate()

        return remove

    def _build(self) -> Prompt:
        host = self._host
        inputs = PromptInputs.of_session(host.session.record, host.config, host.model_ref)
        sections = tuple(self._plugin_sections())
        prompt = build_prompt(
            replace(
                inputs, tools=self._takes_tools, plugin_sections=sections, resumed=self._resumed
            )
        )
        for warning in prompt.warnings:
            host.warn(warning)
        for index in prompt.library.indexes.values():
            if index.stale:
                host.background(_save_index(index.scope))
        return prompt

    def _plugin_sections(self) -> Iterator[Section]:
        for name, source in tuple(self._added.items()):
            try:
                text = source() if callable(source) else source
            except Exception as error:
                self._host.warn(f"prompt section {name} left out: {describe(error)}")
            else:
                yield Section(name, (text or "").strip())


async def _save_index(scope: Scope) -> None:
    # The prompt is already right, so a folder that can't be written is no failure.
    with suppress(StorageError):
        await in_thread(lambda: reindex(scope))
