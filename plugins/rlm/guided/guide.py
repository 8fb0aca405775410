"""One question in guided mode: looked up, computed, or read for in the whole input."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from chi.plugin.search import rank_texts

from ..branch import Branch
from ..context.packs import PackedFile
from ..tables.catalog import Catalog, Table
from ..tables.connection import QueryError
from ..tables.text_lines import LINES_TABLE, is_log
from ..threads import in_thread
from .compute import by_likeliest_query, by_one_query
from .computed import NO_ROW
from .job import NO_ANSWER, Job
from .labelling import column_to_label, labelled
from .lookup import Lookup
from .map_reduce import read_everything
from .quotes import Finding
from .reader import ModelReader

# A weak model can use one table at a time, whatever its window.
_WEAK_TABLES, _MAX_TABLES = 1, 6
# A weak model can describe what a question asks for, but can't choose a method from that. These are
# matched against its description, which is in English whatever was asked.
_DESCRIBES_WHOLE = re.compile(r"summar|overview|gist|theme|topic|main |key point|compar|differen")
_DESCRIBES_LINES = re.compile(r"\blines?\b|files|occurrence|times|comments|count of")


async def guided_answer(branch: Branch, question: str, draft: list[str]) -> str:
    """`draft` gets the paragraphs to show if the run ends without an answer."""
    engine, whole = branch.tree.engine, branch.repl.loaded.entries
    entries = _files_named(question, whole) or whole
    if not any(entry.size for entry in entries.values()):
        return f"{NO_ANSWER} There is no text to read."
    branch.node().show("waiting")
    model = await engine.models.choose("llm")
    catalog = await in_thread(lambda _: Catalog(entries, engine.workspace))
    job = Job(question.strip(), entries, catalog, model, ModelReader(branch, branch.node()), draft)
    texts = {p: e for p, e in entries.items() if p not in catalog.table_files and e.size}
    documents = {path: entry for path, entry in texts.items() if not is_log(path, entry)}
    found = await (_about_text(job, texts, documents) if documents else _about_data(job, texts))
    return found.written


async def _about_data(job: Job, logs: Mapping[str, PackedFile]) -> Finding:
    """The sources are all tables and logs."""
    # Most such questions need a table, so it is loaded while the model chooses.
    loading = asyncio.create_task(_load(job, _ranked_tables(job, with_lines=bool(logs))))
    try:
        way, _ = await _choose(job, "way-data", ("statistics", "event", "summary"))
        if way == "statistics" or (way == "event" and not logs):
            return await _compute(job, await loading)
    finally:
        loading.cancel()
        await asyncio.gather(loading, return_exceptions=True)
    if way == "summary":
        return await read_everything(job)
    lookup = Lookup(job, logs)
    return await lookup.answer() or lookup.no_answer


async def _about_text(
    job: Job, texts: Mapping[str, PackedFile], documents: Mapping[str, PackedFile]
) -> Finding:
    """`documents` are the texts other than logs, which may be too large to index in vain."""
    preview = await Lookup(job, documents).preview(_ranked_tables(job, with_lines=False))
    way, is_weak = "search", job.model.lean
    if not preview.is_sure:
        way, asked_for = await _choose(job, "way-text", ("search", "count_lines", "summarize"))
        # A count of lines is no answer to "how many signed the letter?".
        may_mean_log = len(documents) < len(texts) and not preview.is_specific
        counts_lines = not is_weak or may_mean_log or _DESCRIBES_LINES.search(asked_for)
        way = "search" if way == "count_lines" and not counts_lines else way
    if way == "summarize" and not (is_weak and preview.is_specific):
        return await read_everything(job)
    computed = None
    if preview.tables or way == "count_lines":
        with suppress(QueryError):
            computed = await _compute(job, await _load(job, [*preview.tables, LINES_TABLE]))
    if computed and (way == "count_lines" or not computed.text.startswith(NO_ROW)):
        return computed
    lookup = Lookup(job, texts)
    return await lookup.answer() or computed or lookup.no_answer


async def _choose(job: Job, kind: str, ways: tuple[str, str, str]) -> tuple[str, str]:
    """The chosen way, and the model's description of what the question asks for.

    The last way reads everything, which may take hours. A weak model gets it only if its
    description too says that the question is about the whole input.
    """
    way, asked_for = await job.reader.way(kind, job.question, ways)
    is_doubtful = job.model.lean and way == ways[-1] and not _DESCRIBES_WHOLE.search(asked_for)
    return ways[0] if is_doubtful else way, asked_for


def _ranked_tables(job: Job, with_lines: bool) -> list[str]:
    """The likeliest first. One that shares no word with the question comes after the lines."""
    names = list(job.catalog.sources)
    ranked = rank_texts(job.question, list(map(job.catalog.summary, names)), names)
    ordered = [*(names[at] for at in ranked), *([LINES_TABLE] if with_lines else []), *names]
    return list(dict.fromkeys(ordered))[:_MAX_TABLES]


async def _load(job: Job, names: list[str]) -> list[Table]:
    chosen = names[: _WEAK_TABLES if job.model.lean else _MAX_TABLES]
    return await in_thread(lambda check: [job.catalog.table(name, check) for name in chosen])


async def _compute(job: Job, tables: list[Table]) -> Finding:
    if column := await column_to_label(job, tables[0]):
        tables = [await labelled(job, tables[0], column)]
    is_weak = job.model.lean
    return await (by_likeliest_query(job, tables[0]) if is_weak else by_one_query(job, tables))


def _files_named(question: str, entries: Mapping[str, PackedFile]) -> dict[str, PackedFile]:
    """The files and folders whose names the question has, such as `app.log` and `docs/`."""
    words = {word.rstrip(".") for word in re.findall(r"[\w./-]*[./][\w./-]*", question)}
    names = [word.removeprefix("./").rstrip("/") for word in words if re.search(r"\w[./]", word)]
    return {p: e for p, e in entries.items() if any(f"/{name}/" in f"/{p}/" for name in names)}
