"""What `--system` and `--append-system` make of a session's prompt."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from chi.engine.prompt import SystemPrompt
from chi.engine.prompt_text import Prompt, Section

if TYPE_CHECKING:
    from chi.models.types import ModelInfo
    from chi.sessions.record import Record


def instructed(prompt: Prompt, record: Record) -> Prompt:
    """`--system` replaces everything but the memories that were asked for by name."""
    if record.system is not None:
        named = {f"preload {name}" for name in record.preloaded_memory_names}
        kept = [section for section in prompt.sections if section.name in named]
        prompt = replace(
            prompt,
            sections=(Section("--system", record.system), *kept),
            notes=(),
            index_sizes={},
            left_out={"chi's own prompt": "--system replaces it"},
            loaded=frozenset(),
        )
    if record.append_system:
        sections = (section for section in prompt.sections if section.text)
        added = Section("--append-system", record.append_system)
        prompt = replace(prompt, sections=(*sections, added))
    return prompt


class InstructedPrompt(SystemPrompt):
    def current(self, info: ModelInfo) -> Prompt:
        return super().current(self._tools.narrowed(info))

    def _build(self) -> Prompt:
        return instructed(super()._build(), self._runtime.session.record)
