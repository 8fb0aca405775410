"""Labelling each row by what its text means, so that SQL can then count the labels."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import mean

from chi.plugin import ChiError
from chi.plugin.helpers import one_line

from ..tables.catalog import Table
from ..tables.convention import literal
from ..tables.headers import sql_names
from ..tables.loading import Column
from ..tables.text_lines import LINES_TABLE
from .job import Job
from .quotes import new_terms
from .reader import ModelReader

_MAX_TEXTS = 20_000
_TEXT_CHARS, _TRIAL_TEXTS = 2000, 8
_MIN_WORDS = 3
# What a question may pick its rows by.
_FACTS = "column", "exact word", "date", "number", "name", "nothing"
_MEANINGS = "sentiment", "topic", "intent"


async def column_to_label(job: Job, table: Table) -> str | None:
    """The column whose cells are sentences, if the question picks rows by what they mean.

    Lines count as sentences only if they are those of one file, and it isn't a log.
    """
    columns = {column.name: column for column in table.facts.columns}
    if table.name == LINES_TABLE and ("message" in columns or len(columns["file"].values) > 1):
        return None
    words = {
        name: mean(map(_plain_words, column.values))
        for name, column in columns.items()
        if column.type == "TEXT" and column.values and name != "file"
    }
    wordiest = max(words, key=words.__getitem__, default=None)
    if not wordiest or words[wordiest] < _MIN_WORDS:
        return None
    prompt = f"Columns: {one_line(', '.join(columns), _TEXT_CHARS)}\nQuestion: {job.question}"
    picks_by = await job.reader.choose("way-rows", prompt, [*_FACTS, *_MEANINGS])
    return wordiest if picks_by in _MEANINGS else None


def _plain_words(text: str) -> int:
    """Its words in lower case, of which a name or an address has few."""
    uncased = sum(letter.isalpha() and letter.lower() == letter.upper() for letter in text)
    return sum(word[0].islower() for word in text.split()) + uncased // 2


async def labelled(job: Job, table: Table, column: str) -> Table:
    """The table with each text of `column` replaced by its label."""
    filled = f"trim(\"{column}\") != ''"
    texts = await job.query([table], lambda q: q.values(table.name, column, filled, _MAX_TEXTS + 1))
    if len(texts) > _MAX_TEXTS:
        raise ChiError(f"each text has to be read for this, and there are more than {_MAX_TEXTS:,}")
    labels = await job.reader.labels(job.question)
    if len(labels) < 2:
        raise ChiError("the model could not name the labels that the question needs")
    job.announce_reading(sum(min(len(text), _TEXT_CHARS) for text in texts), len(texts))

    async def label(reader: ModelReader, text: str, offered: list[str] = labels) -> str:
        prompt = f"Labels: {', '.join(offered)}\nText: {text[:_TEXT_CHARS]}"
        return await reader.choose("label", prompt, offered)

    async def follows_order(reader: ModelReader, text: str) -> bool:
        """A model that can't tell the labels apart takes whichever comes first, or last."""
        return await label(reader, text) != await label(reader, text, labels[::-1])

    trial = texts[:: math.ceil(len(texts) / _TRIAL_TEXTS) or 1]
    changed = sum(await job.reader.read_each("trying the labels", trial, len(trial), follows_order))
    if changed * 4 > len(trial):
        raise ChiError(
            f"the model can't tell {' from '.join(labels[:2])} reliably: {changed} of"
            f" {len(trial)} texts got another label when it was asked again; use a larger model"
        )
    given = await job.reader.read_each("labelling each row", texts, len(texts), label)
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
    others = (other for other in table.facts.columns if other.name != column)
    columns = [c for c in others if new_terms(c.name, job.question) != new_terms(c.name, "")]
    columns.append(Column(name, "TEXT", labels, notes=[f"in {name}, {note}"]))
    return replace(
        table, select=select, facts=replace(table.facts, columns=columns), needed_column=name
    )
