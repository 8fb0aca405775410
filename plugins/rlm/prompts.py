"""Builds the prompts from the text in `wording/` and one list of the REPL's calls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

from chi.plugin.helpers import plural

from .context.packs import ContextVersion
from .settings import Settings

_FILES_LISTED = 200
# Below this window, the examples would crowd out the work.
_ROOMY_WINDOW = 8000


class CallExample(NamedTuple):
    # The example can be run as it stands.
    example: str
    meaning: str
    # The capability that it needs, if any.
    needs: str = ""


CALLS = (
    CallExample(
        'search("retry delay", k=10, path_glob="*.py")',
        "the best functions and paragraphs: [{path, line, score, snippet, passage}]",
    ),
    CallExample(
        "tables()", "a str: the columns of the CSV files, sheets and JSON lines, and of `lines`"
    ),
    CallExample(
        'sql("SELECT count(*) AS n FROM lines")', "DuckDB: {rows: [{column: value}], notes}"
    ),
    CallExample(
        'grep_context(r"^class ", k=50, path_glob=None, before=0, after=0)',
        "{hits: [{path, line, text, snippet}], counts: {path: n}, total, truncated}",
    ),
    CallExample('outline("a.py")', "its definitions and headings, with line numbers"),
    CallExample('llm_query("prompt")', "Task of a str: one model call"),
    CallExample('llm_batch(["prompt 1", "prompt 2"])', "Task of a list, in order"),
    CallExample('llm_query_chunked("long text", "prompt")', "Task of a list, one per chunk"),
    CallExample('map_files(["a.py"], "prompt")', "Task of {path: answer}; takes paths or entries"),
    CallExample('llm_map_reduce(["text"], "map prompt", "reduce prompt")', "a str"),
    CallExample('rlm_query("task", paths=["src/"])', "Task of a str: a child with its own REPL"),
    CallExample('rlm_batch(["task 1", "task 2"], paths=None)', "Task of a list"),
    CallExample(
        "await_task()", "the value of a Task or a list of them; with none, of all uncollected"
    ),
    CallExample('spawn(llm_query, "prompt")', "the same Task as the call"),
    CallExample("list_tasks()", "[{kind, label, done, var}]"),
    CallExample(
        'add_context("logs/app.log")', "loads a file, folder or git URL into context", "load"
    ),
    CallExample('memory.query("topic", k=8)', "notes from earlier runs", "recall"),
    CallExample('memory.add("fact", paths=None, tags=None)', "keeps a note", "remember"),
    CallExample("memory.stats()", "how many notes there are", "recall"),
    CallExample("list_claims()", "sub-calls running and done"),
    CallExample("SHOW_VARS()", "your variables"),
)


def capabilities(settings: Settings, depth: int) -> set[str]:
    """Return what a REPL may do. Its prompt, its namespace and the host all follow this."""
    trusted = depth == 0 or settings.child_surface == "legacy"
    granted = {
        "load": trusted and settings.context_loader,
        "recall": settings.enable_memory,
        "remember": trusted and settings.enable_memory,
    }
    return {name for name, given in granted.items() if given}


@cache
def _template(name: str) -> Template:
    return Template((Path(__file__).parent / "wording" / f"{name}.md").read_text("utf-8").strip())


def text(name: str, /, **values: object) -> str:
    return _template(name).substitute(values)


def headless(settings: Settings, depth: int, window: int) -> str:
    parts = [text("headless"), *_shared(settings, depth, window)]
    if depth:
        last = depth + 1 >= settings.max_depth
        parts.append(text("deepest-child" if last else "child", depth=depth))
    return "\n\n".join(parts)


def native(settings: Settings) -> str:
    return "\n\n".join([text("native"), *_shared(settings, 0, _ROOMY_WINDOW)])


def _shared(settings: Settings, depth: int, window: int) -> list[str]:
    granted = capabilities(settings, depth)
    calls = [f"{c.example} → {c.meaning}" for c in CALLS if not c.needs or c.needs in granted]
    roomy = window >= _ROOMY_WINDOW
    return [
        text("repl", calls="\n".join(calls)),
        *([text("delegating")] if settings.orchestrator else []),
        *([text("loading")] if "load" in granted and roomy else []),
        *([text("remembering")] if "recall" in granted else []),
        *([text("examples")] if settings.orchestrator and roomy else []),
    ]


def describe_context(
    snapshot: ContextVersion, skipped: dict[str, str], prompt_chars: int, listing_chars: int
) -> str:
    cap = f"A sub-call's prompt may have {prompt_chars:,} characters."
    if snapshot.text:
        chars = sum(entry.chars for entry in snapshot.entries.values())
        return f"`context` is a str of {chars:,} characters ({snapshot.tokens:,} tokens). {cap}"
    sizes = sorted(entry.tokens for entry in snapshot.entries.values()) or [0]
    summary = (
        f"`context` is a list of {plural(len(snapshot.entries), 'file')}"
        f" with {snapshot.tokens:,} tokens in all"
        f" (min {sizes[0]:,}, median {sizes[len(sizes) // 2]:,}, max {sizes[-1]:,}). {cap}"
    )
    files = {path: entry.tokens for path, entry in snapshot.entries.items()}
    parts = [summary, _listing("Files and their tokens:", files, listing_chars)]
    return "\n".join(filter(None, [*parts, _listing("Left out:", skipped, listing_chars // 4)]))


def _listing(title: str, facts: Mapping[str, object], room: int) -> str:
    rows: list[str] = []
    for path, fact in facts.items():
        row = f"{path} ({fact:,})" if isinstance(fact, int) else f"{path} ({fact})"
        if len(rows) == _FILES_LISTED or (room := room - len(row) - 1) < 0:
            rows.append(f"… and {len(facts) - len(rows):,} more")
            break
        rows.append(row)
    return "\n".join([title, *rows]) if rows else ""


def describe_change(snapshot: ContextVersion, before: set[str], listing_chars: int) -> str:
    added = {path: e.tokens for path, e in snapshot.entries.items() if path not in before}
    gone = dict.fromkeys(sorted(before - snapshot.entries.keys()), "gone")
    title = f"`context` now has {plural(len(snapshot.entries), 'file')}. What changed:"
    return _listing(title, {**added, **gone}, listing_chars)
