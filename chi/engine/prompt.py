"""A session's system prompt. It is built once and kept, so that the server can reuse its cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from chi.core.errors import StorageError, describe
from chi.core.messages import SYSTEM
from chi.core.threads import in_thread
from chi.engine.prompt_text import Prompt, PromptInputs, Section, build_prompt
from chi.engine.toolbox import Toolbox
from chi.memory.index import reindex

if TYPE_CHECKING:
    from chi.memory.scopes import Scope
    from chi.runtime import Runtime

SectionText = str | Callable[[], str | None]


class SystemPrompt:
    def __init__(self, runtime: Runtime, tools: Toolbox) -> None:
        self._runtime, self._tools = runtime, tools
        self._added: dict[str, SectionText] = {}
        self._built_for: object = None
        self._resumed = runtime.session.record.has_had_turn
        # The size of the model's context window, once it is known.
        self.window_tokens = 0
        # The most recently built prompt, if any.
        self.latest: Prompt | None = None

    def upcoming(self) -> Prompt:
        """The next request's prompt, rebuilt if the model, window, thinking or tools changed."""
        runtime, model = self._runtime, self._runtime.models.ref
        thinking = runtime.session.record.thinking
        wanted = (model.name, model.alias, thinking, self._tools.version, self.window_tokens)
        if self.latest is None or wanted != self._built_for:
            self.latest, self._built_for = self._build(), wanted
        return self.latest

    def rebuild(self) -> Prompt:
        """Reread the prompt's files now, and update the copy that is stored in the session."""
        self.invalidate()
        prompt, session = self.upcoming(), self._runtime.session
        first = session.messages[0] if session.messages else None
        if first and first.role == SYSTEM and first.kind is None and first.content != prompt.text:
            session.replace(0, replace(first, content=prompt.text))
        return prompt

    def invalidate(self) -> None:
        self._built_for = None

    def add_section(self, name: str, text: SectionText) -> Callable[[], None]:
        """Add text, or a function called at each build. Returns a function that removes it."""
        self._added[name] = text
        self.invalidate()

        def remove() -> None:
            if self._added.get(name) is text:
                del self._added[name]
                self.invalidate()

        return remove

    def _build(self) -> Prompt:
        runtime = self._runtime
        inputs = PromptInputs.of_session(runtime.session.record, runtime.config, runtime.models.ref)
        sections = tuple(self._plugin_sections())
        prompt = build_prompt(
            replace(
                inputs,
                brief=self._tools.host_leads,
                plugin_sections=sections,
                resumed=self._resumed,
                window_tokens=self.window_tokens,
                folders=runtime.session.sidecar.folders,
            )
        )
        mask = runtime.session.mask
        masked = tuple(section._replace(text=mask(section.text)) for section in prompt.sections)
        prompt = replace(prompt, sections=masked, briefing=mask(prompt.briefing))
        for warning in prompt.warnings:
            runtime.bus.warn(warning)
        for index in prompt.library.indexes.values():
            if index.stale:
                runtime.jobs.background(_save_index(index.scope))
        return prompt

    def _plugin_sections(self) -> Iterator[Section]:
        for name, source in tuple(self._added.items()):
            try:
                text = source() if callable(source) else source
            except Exception as error:
                self._runtime.bus.warn(f"prompt section {name} left out: {describe(error)}")
            else:
                yield Section(name, (text or "").strip())


async def _save_index(scope: Scope) -> None:
    # The prompt doesn't depend on the saved index, so a failed write is ignored.
    with suppress(StorageError):
        await in_thread(lambda: reindex(scope))
