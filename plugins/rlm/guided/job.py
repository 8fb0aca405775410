"""One question in guided mode, with what each way of answering it needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from chi.plugin.helpers import estimate_tokens, plural

from ..context.packs import PackedFile
from ..models import ChosenModel
from ..nodes import tokens_text
from ..tables.catalog import Catalog, Table
from ..tables.queries import Queries, querying
from ..threads import Check, in_thread
from .reader import ModelReader

Result = TypeVar("Result")
NO_ANSWER = "No answer was found."


class Job(NamedTuple):
    question: str
    entries: Mapping[str, PackedFile]
    catalog: Catalog
    model: ChosenModel
    reader: ModelReader
    # The paragraphs to show if the run ends without an answer.
    draft: list[str]

    async def in_thread(self, phase: str, work: Callable[[Check], Result]) -> Result:
        """Do the host's own work, which the progress tree shows as `phase`."""
        self.reader.node.show(phase)
        try:
            return await in_thread(work)
        finally:
            self.reader.node.show("waiting")

    async def query(self, tables: Sequence[Table], work: Callable[[Queries], Result]) -> Result:
        def run(check: Check) -> Result:
            with querying(tables, self.catalog.scratch, check) as queries:
                return work(queries)

        return await self.in_thread("computing", run)

    def announce_reading(self, chars: int, parts: int) -> None:
        if parts > 1:
            cost = f"about {tokens_text(estimate_tokens(chars))} in {plural(parts, 'part')}"
            engine = self.reader.branch.tree.engine
            engine.ctx.notify(f"no search can settle this, so the model reads {cost}")
