"""One message, with all that an action needs to carry it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from chi.core.threads import in_thread
from chi.features.scaffold.guided.asking import Asker
from chi.features.scaffold.guided.locating import Hit, find_lines
from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.outline import Line
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.spans import Span, SpanEdit, read_span
from chi.features.scaffold.guided.steps import GiveUpError, Steps

_REPORTED_LINES = 12


@dataclass
class Job:
    message: UserMessage
    project: Project
    asker: Asker
    steps: Steps
    # The path and lines of the previous turn's last edit, which a short follow-up is about.
    last_edit: tuple[str, int, int] | None = None
    # The model's own words for what the message is about.
    topic: str = ""
    # The temperatures at which to ask, until a reply can be used.
    temperatures: Sequence[float] = (0, 0.7, 0.9)
    _hits: list[Hit] | None = None

    async def find_lines(self) -> list[Hit]:
        if self._hits is None:
            self._hits = await in_thread(lambda: find_lines(self.project, self.message, self.topic))
        return self._hits

    async def replace(self, line: Line, *texts: str) -> str:
        """Put `texts` in the place of the line, and say so."""
        span = await self.read_again(line.path, line.number)
        if not (change := SpanEdit(span, texts)).parses(self.project):
            raise GiveUpError(f"{span.place} would no longer parse; say it in another way")
        return await self.apply(change)

    async def read_again(self, path: str, number: int) -> Span:
        """The line, from `read`. Text that was made from the snapshot needs the two to agree."""
        span = await read_span(self.steps, path, number, number)
        if list(span.lines) != self.project.lines(path)[number - 1 : number]:
            raise GiveUpError(f"{span.place} holds a secret or has just changed; edit it yourself")
        return span

    async def append(self, path: str, texts: Sequence[str]) -> str:
        """Add lines at the end of a file, which need not exist."""
        if not (lines := self.project.outline(path)):
            await self.steps.call("write", path=path, content="\n".join([*texts, ""]))
            return f"Created {path}."
        return await self.replace(lines[-1], lines[-1].text, *texts)

    async def apply(self, change: SpanEdit) -> str:
        """Make the edit, and say what it was."""
        await self.steps.call("edit", **change.arguments())
        span, lines = change.trimmed()
        diff = [f"-{line}" for line in span.lines if line not in lines]
        diff += [f"+{line}" for line in lines if line not in span.lines]
        if len(diff) > _REPORTED_LINES or any("```" in line for line in diff):
            return f"Changed {span.place}."
        return "\n".join([f"Changed {span.place}:", "```diff", *diff, "```"])
