"""Labelling each row by what its text means, so that SQL can then count the labels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import mean

from chi.plugin import ChiError
from chi.plugin.helpers import one_line

from ..nodes import Node
from ..tables.catalog import Catalog, Table
from ..tables.columns import literal
from ..tables.headers import sql_names
from ..tables.loading import Column
from ..tables.queries import querying
from ..tables.text_lines import LINES_TABLE
from ..threads import Check, in_thread
from .map_reduce import map_with_progress
from .quotes import new_terms
from .reader import ModelReader

_MAX_TEXTS = 20_000
_TEXT_CHARS, _TRIAL_TEXTS = 2000, 8
_MIN_WORDS = 3


def free_text_column(table: Table) -> str | None:
    """The column whose cells are sentences, if there is one.

    Lines count as such only if they are those of one file, and it isn't a log.
    """
    columns = {column.name: column for column in table.facts.columns}
    if table.name == LINES_TABLE and ("level" in columns or len(columns["file"].values) > 1):
        return None
    words = {
        name: mean(map(_plain_words, column.values))
        for name, column in columns.items()
        if column.type == "TEXT" and column.values and name != "file"
    }
    wordiest = max(words, key=words.__getitem__, default=None)
    return wordiest if wordiest and words[wordiest] >= _MIN_WORDS else None


def _plain_words(text: str) -> int:
    """Its words in lower case, of which a name or an address has few."""
    uncased = sum(letter.isalpha() and letter.lower() == letter.upper() for letter in text)
    return sum(word[0].islower() for word in text.split()) + uncased // 2


async def labelled(
    table: Table,
    column: str,
    question: str,
    catalog: Catalog,
    reader: ModelReader,
    at_once: int,
    announce: Callable[[int, int], None],
    parent: Node,
) -> Table:
    """The table with one more column. `announce` is told the characters and the number of texts."""

    def distinct_texts(check: Check) -> list[str]:
        with querying([table], catalog.scratch, check) as queries:
            rows = f'FROM "{table.name}" WHERE trim("{column}") != \'\''
            return queries.column(
                f'SELECT DISTINCT "{column}" {rows} ORDER BY 1 LIMIT {_MAX_TEXTS + 1}'
            )

    texts = await in_thread(distinct_texts)
    if len(texts) > _MAX_TEXTS:
        raise ChiError(f"each text has to be read for this, and there are more than {_MAX_TEXTS:,}")
    labels = await reader.labels(question, parent)
    if len(labels) < 2:
        raise ChiError("the model could not name the labels that the question needs")
    announce(sum(min(len(text), _TEXT_CHARS) for text in texts), len(texts))
    with Node(parent, "batch", "labelling each row") as node:

        async def label(text: str, offered: list[str] = labels) -> str:
            prompt = f"Labels: {', '.join(offered)}\nText: {text[:_TEXT_CHARS]}"
            return await reader.choose("label", prompt, offered, node)

        # A model that can't tell the labels apart takes whichever comes first, or last.
        trial = texts[:: math.ceil(len(texts) / _TRIAL_TEXTS) or 1]
        changed = [text for text in trial if await label(text) != await label(text, labels[::-1])]
        if len(changed) * 4 > len(trial):
            raise ChiError(
                f"the model can't tell {' from '.join(labels[:2])} reliably: {len(changed)} of"
                f" {len(trial)} texts got another label when it was asked again; use a larger model"
            )
        given = await map_with_progress(texts, len(texts), label, node, at_once)
    (name,) = sql_names(["label"], "column", (other.name for other in table.facts.columns))
    pairs = ", ".join(f"({literal(t)}, {literal(g)})" for t, g in zip(texts, given, strict=True))
    # The texts are left out, or a weak model would search them for the label's name.
    select = (
        f'SELECT rows.* EXCLUDE ("{column}"), given.label AS {name} FROM ({table.select}) AS rows'
        f' JOIN (VALUES {pairs}) AS given (text, label) ON rows."{column}" = given.text'
    )
    examples = {given_label: text for text, given_label in zip(texts, given, strict=True)}
    shown = (
        f"{one} (“{one_line(examples[one], 60)}”)" if one in examples else f"{one} (none)"
        for one in labels
    )
    note = f"the model labelled each row, and may have erred: {', '.join(shown)}"
    # The model is shown only the other columns that the question names, so that it uses the label.
    columns = [
        other
        for other in table.facts.columns
        if other.name != column and new_terms(other.name, question) != new_terms(other.name, "")
    ]
    columns.append(Column(name, "TEXT", labels, notes=[f"in {name}, {note}"]))
    return replace(
        table, select=select, facts=replace(table.facts, columns=columns), needed_column=name
    )
