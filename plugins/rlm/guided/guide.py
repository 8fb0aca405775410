"""One question in guided mode: looked up, computed, or read for in the whole input."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from chi.plugin import ChiError
from chi.plugin.helpers import estimate_tokens, plural
from chi.plugin.search import rank_texts

from ..branch import Branch
from ..context.packs import PackedFile
from ..models import ChosenModel
from ..nodes import tokens_text
from ..tables.catalog import Catalog, Table
from ..tables.connection import QueryError
from ..tables.text_lines import LINES_TABLE, is_log
from ..threads import in_thread
from .compute import Computation, UncertainError
from .computed import NO_ROW
from .labelling import free_text_column, labelled
from .lookup import MIN_MATCH, NO_ANSWER, Lookup
from .map_reduce import MapReduce, parts_of
from .quotes import Finding, new_terms
from .reader import ModelReader

_NOTES_SHOWN = 10
# A weak model can use no more text or tables than this, whatever its window.
_WEAK_CHARS, _WEAK_TABLES, _MAX_TABLES = 6000, 1, 6
# Room in a leaf's prompt for its instructions and examples, and the least that is left for text.
_FRAME_CHARS, _MIN_CHARS = 2000, 400
# A weak model can describe what a question asks for, but can't choose a method from that. So it
# chooses a description: of the answer (whole or detail), or of how rows are picked
# (by a fact or by their meaning).
_WHOLES = ("a summary", "an overview", "the topic", "the themes", "a comparison")
_DETAILS = (
    "a name",
    "a number",
    "a date",
    "a place",
    "a reason",
    "a definition",
    "a list of items",
)
_FACTS = ("a column", "a word", "a date", "a number", "a name", "nothing")
_MEANINGS = ("a mood", "a topic", "an intent")
# These are matched against the model's own description, which is in English whatever was asked.
_DESCRIBES_WHOLE = re.compile(r"summar|overview|gist|theme|topic|main |compar|differen")
_DESCRIBES_LINES = re.compile(r"\blines?\b|files|occurrence|times|comments|count of")


class GuidedRun:
    def __init__(self, branch: Branch, question: str) -> None:
        self._branch, self._engine, self._node = branch, branch.tree.engine, branch.node()
        self._question = question.strip()
        whole = branch.repl.loaded.entries
        self._entries = _files_named(self._question, whole) or whole
        self._reader = _reader_for(branch)
        self._at_once = self._engine.settings.max_concurrent_subcalls
        self._map_reduce: MapReduce | None = None
        self._uncertain = ""

    @property
    def draft(self) -> str:
        """The text to show if the run ends without an answer."""
        notes = self._map_reduce.notes if self._map_reduce else []
        return self._uncertain or "\n\n".join(note.written for note in notes[:_NOTES_SHOWN])

    async def answer(self) -> str:
        if not any(entry.size for entry in self._entries.values()):
            return f"{NO_ANSWER} There is no text to read."
        model = await self._engine.models.choose("llm")
        catalog = await in_thread(lambda _: Catalog(self._entries, self._engine.workspace))
        texts = {p: e for p, e in self._entries.items() if p not in catalog.table_files and e.size}
        logs = {path for path, entry in texts.items() if is_log(path, entry)}
        if len(logs) == len(texts):
            return (await self._about_data(catalog, texts, model)).written
        return (await self._about_text(catalog, texts, logs, model)).written

    async def _about_data(
        self, catalog: Catalog, logs: Mapping[str, PackedFile], model: ChosenModel
    ) -> Finding:
        """The sources are all tables and logs."""
        # Most such questions need a table, so it is loaded while the model chooses.
        names = self._ranked_tables(catalog, with_lines=bool(logs))
        loading = asyncio.create_task(self._load(catalog, names, model))
        try:
            way, _ = await self._choose("way-data", ("statistics", "event", "summary"), model)
            if way == "statistics" or (way == "event" and not logs):
                return await self._compute(catalog, await loading, model)
        finally:
            loading.cancel()
            await asyncio.gather(loading, return_exceptions=True)
        if way == "summary":
            return await self._read_everything(model)
        lookup = self._lookup(logs, model)
        return await lookup.answer(self._question) or lookup.no_answer

    async def _about_text(
        self, catalog: Catalog, texts: Mapping[str, PackedFile], logs: set[str], model: ChosenModel
    ) -> Finding:
        # A log may be huge, so it is indexed only once the question is known to need that.
        documents = self._lookup({p: e for p, e in texts.items() if p not in logs}, model)
        tables = self._ranked_tables(catalog, with_lines=False)
        summaries = [catalog.summary(name) for name in tables]
        preview = await documents.preview(self._question, summaries)
        fitting = [
            name
            for name, table_match in zip(tables, preview.other_matches, strict=True)
            if table_match >= max(preview.match, MIN_MATCH / 2)
        ]
        way = "search"
        if not preview.is_sure:
            ways = "search", "count_lines", "summarize"
            way, asked_for = await self._choose("way-text", ways, model)
            # A count of lines is no answer to "how many signed the letter?".
            if (
                way == "count_lines"
                and model.lean
                and not (logs or _DESCRIBES_LINES.search(asked_for))
            ):
                way = "search"
        if way == "summarize" and not (model.lean and preview.is_specific):
            return await self._read_everything(model)
        computed = None
        if fitting or way == "count_lines":
            with suppress(QueryError):
                loaded = await self._load(catalog, [*fitting, LINES_TABLE], model)
                computed = await self._compute(catalog, loaded, model)
        if computed and not (way != "count_lines" and computed.text.startswith(NO_ROW)):
            return computed
        lookup = self._lookup(texts, model)
        return await lookup.answer(self._question) or computed or lookup.no_answer

    async def _choose(
        self, kind: str, ways: tuple[str, str, str], model: ChosenModel
    ) -> tuple[str, str]:
        """The chosen way, and the model's description of what the question asks for.

        The last way reads everything, which may take hours. A weak model gets it only if its
        description and a second choice both say that the question is about the whole input.
        """
        self._node.show("waiting")
        way, asked_for = await self._reader.way(kind, self._question, ways, self._node)
        if way == ways[-1] and model.lean:
            options = [*_WHOLES, *_DETAILS]
            is_whole = _DESCRIBES_WHOLE.search(asked_for) and (
                await self._reader.choose("way-scope", self._question, options, self._node)
                in _WHOLES
            )
            return way if is_whole else ways[0], asked_for
        return way, asked_for

    def _lookup(self, entries: Mapping[str, PackedFile], model: ChosenModel) -> Lookup:
        return Lookup(self._branch.tree.library.index, entries, self._reader, model, self._node)

    def _ranked_tables(self, catalog: Catalog, with_lines: bool) -> list[str]:
        """The likeliest first. One that shares no word with the question comes after the lines."""
        names = list(catalog.sources)
        ranked = rank_texts(self._question, list(map(catalog.summary, names)), names)
        ordered = [*(names[at] for at in ranked), *([LINES_TABLE] if with_lines else []), *names]
        return list(dict.fromkeys(ordered))[:_MAX_TABLES]

    async def _load(self, catalog: Catalog, names: list[str], model: ChosenModel) -> list[Table]:
        chosen = names[: _WEAK_TABLES if model.lean else _MAX_TABLES]
        return await in_thread(lambda check: [catalog.table(name, check) for name in chosen])

    async def _compute(self, catalog: Catalog, tables: list[Table], model: ChosenModel) -> Finding:
        question, reader, node = self._question, self._reader, self._node
        column, options = free_text_column(tables[0]), [*_FACTS, *_MEANINGS]
        if column and await reader.selects_by(question, options, node) in _MEANINGS:
            work = catalog, reader, self._at_once, self._announce, node
            tables = [await labelled(tables[0], column, question, *work)]
        computation = Computation(question, tables, catalog, reader, node)
        if not model.lean:
            return await computation.by_one_query()
        try:
            return await computation.by_agreement(model.takes_grammar)
        except UncertainError as error:
            self._uncertain = error.text
            raise

    def _announce(self, chars: int, parts: int) -> None:
        if parts > 1:
            cost = f"about {tokens_text(estimate_tokens(chars))} in {plural(parts, 'part')}"
            self._engine.ctx.notify(f"no search can settle this, so the model reads {cost}")

    async def _read_everything(self, model: ChosenModel) -> Finding:
        room = model.prompt_chars - len(self._question) - _FRAME_CHARS
        room = max(_MIN_CHARS, min(room, _WEAK_CHARS) if model.lean else room)
        entries = self._entries
        total = await in_thread(lambda _: sum(1 for _ in parts_of(entries, room)))
        self._announce(sum(entry.chars for entry in entries.values()), total)
        self._map_reduce = MapReduce(self._reader, self._question, room, self._at_once)
        found = await self._map_reduce.run(parts_of(entries, room), total, self._node)
        return found or Finding(f"{NO_ANSWER} The model read all of the input.")


def _reader_for(branch: Branch) -> ModelReader:
    return ModelReader(lambda prompt, node, form: branch.leaf(prompt, None, node, form))


def _files_named(question: str, entries: Mapping[str, PackedFile]) -> dict[str, PackedFile]:
    """The files and folders whose names the question has, such as `app.log` and `docs/`."""
    words = {word.rstrip(".") for word in re.findall(r"[\w./-]*[./][\w./-]*", question)}
    names = [word.removeprefix("./") for word in words if re.search(r"\w[./]", word)]
    return {
        path: entry
        for path, entry in entries.items()
        if any(f"/{name.rstrip('/')}/" in f"/{path}/" for name in names)
    }


async def standalone_question(branch: Branch, question: str, earlier: str) -> str:
    """A follow-up question with names in place of its pronouns, if the model does only that."""
    prompt = f"{earlier}\nLast question: {question}"
    try:
        rewritten = await _reader_for(branch).text("follow-up", prompt, branch.node(), 200)
    except ChiError:
        return question
    is_faithful = not new_terms(rewritten, f"{question} {earlier}") - {"s"}
    return rewritten if is_faithful and len(new_terms(question, rewritten)) <= 1 else question
