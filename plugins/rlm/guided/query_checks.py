"""Facts that the host checks about a model's query before it trusts the result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..tables.catalog import Table
from ..tables.columns import literal, same_value
from ..tables.connection import QueryError
from ..tables.queries import Queries, names_in
from .quotes import new_terms

_STRING = r"'(?:[^']|'')*'"
_COMPARISON = re.compile(
    rf"\b(\w+)\"?\s*(?:(?:=|!=|<>)\s*({_STRING})|(?:NOT\s+)?IN\s*\(((?:\s*{_STRING}\s*,?)+)\))",
    re.I,
)
_LIKE = re.compile(rf"\b((\w+)\"?\s+(?:NOT\s+)?LIKE\s+({_STRING}))", re.IGNORECASE)
_MOST_VALUES = 300
_TEXT_COLUMNS = {"text", "message", "file"}


class QueryChecks:
    """Blocking."""

    def __init__(self, queries: Queries, tables: Sequence[Table], question: str, sql: str) -> None:
        self._queries, self._question, self.sql = queries, question, sql
        names = names_in(sql)
        if not (used := [table for table in tables if table.name in names]):
            raise QueryError(f"it must read the table {' or '.join(t.name for t in tables)}")
        for table in used:
            if table.needed_column and table.needed_column not in names:
                raise QueryError(f"it must use the column {table.needed_column}")
        self._columns = [column for table in used for column in table.facts.columns]
        self._text_columns = {
            column.name: table.name
            for table in used
            for column in table.facts.columns
            if column.type == "TEXT"
        }

    def mend_values(self) -> None:
        """Spell each value as the table does, and compare it with the column that has it."""
        for column, single, listed in _COMPARISON.findall(self.sql):
            for written in re.findall(_STRING, single or listed):
                if column.lower() in self._text_columns:
                    self._mend_value(column.lower(), written)
        for moment in (column.name for column in self._columns if column.type == "TIMESTAMP"):
            # Compared with a day, a time would match at midnight alone.
            with_a_day = rf"(?i)(?<![:\w\"])({moment})(?=\s*(?:=|<=|>|BETWEEN)\s*'[\d-]{{10}}')"
            self.sql = re.sub(with_a_day, r"\1::DATE", self.sql)
        for day in (
            column.name for column in self._columns if column.type in ("DATE", "TIMESTAMP")
        ):
            with_a_year = (
                rf"(?i)(?<![(\w\"])({day})(?=\s*(?:[=<>!]+|BETWEEN|IN\s*\()\s*'?\d{{4}}(?![\d/-]))"
            )
            self.sql = re.sub(with_a_year, r"year(\1)", self.sql)
        for comparison, column, pattern in _LIKE.findall(self.sql):
            name = column.lower()
            if name in self._text_columns and not self._values(name, f"LIKE {pattern}"):
                any_case = re.sub(r"(?i)\bLIKE\b", "ILIKE", comparison, count=1)
                self.sql = self.sql.replace(comparison, any_case)

    def _mend_value(self, column: str, written: str) -> None:
        known = self._queries.spellings(self._text_columns[column], column)
        value = written[1:-1].replace("''", "'")
        spellings = known.get(same_value(value), [])
        exactly = (name for name in self._text_columns if self._values(name, f"= {written}"))
        # The very same spelling in another column is a better match than a similar one here.
        exact_column = None if value in spellings else next(exactly, None)
        if spellings and exact_column in (None, column):
            listed = ", ".join(map(literal, spellings))
            if len(spellings) > 1:
                self.sql = self.sql.replace(f"!= {written}", f"NOT IN ({written})")
                self.sql = self.sql.replace(f" = {written}", f" IN ({written})")
            self.sql = self.sql.replace(written, listed)
            return
        if self._values(column, f"= {written}"):
            return
        for other in [exact_column] if exact_column else self._text_columns:
            if spellings := self._values(other, f"ILIKE {written}"):
                alone = rf"(?i)\b{column}\"?(\s*(?:=|!=|<>)\s*){re.escape(written)}"
                if not (found := re.search(alone, self.sql)) or '"' in found[0]:
                    raise QueryError(f"{written} is a value of {other}, not of {column}")
                self.sql = self.sql.replace(found[0], other + found[1] + literal(spellings[0]))
                return
        word = literal(r"(?i)\b" + re.escape(written[1:-1]))
        if longer := self._values(column, f"SIMILAR TO {literal('.*')} || {word} || '.*'"):
            example = literal(longer[0][:80])
            raise QueryError(f"{column} is never just {written}, but has {example}; use LIKE")

    def _values(self, column: str, condition: str, most: int = 1) -> list[str]:
        table = self._text_columns[column]
        distinct = "DISTINCT" if most > 1 else ""
        return self._queries.column(
            f'SELECT {distinct} "{column}" FROM "{table}" WHERE "{column}" {condition} LIMIT {most}'
        )

    def doubts(self) -> Iterator[str]:
        """A weak model copies conditions from the sample values, and drops the question's own."""
        asked_numbers = _numbers(re.sub(r"(?<=\d),(?=\d{3}\b)", "", self._question))
        yield from self._added_conditions(asked_numbers)
        for number in asked_numbers - _numbers(self.sql.replace("_", " ")):
            yield f"the query must use {number:g}"
        for column in sorted(self._text_columns.keys() - _TEXT_COLUMNS):
            for value in self._values_named(column):
                if new_terms(value, self.sql):
                    yield f"the query needs a condition on {column} and {literal(value)}"

    def unused_column(self) -> str | None:
        """A column of text that the question names, as in "per user", and the query lacks."""
        asked, used = set(re.findall(r"\w+", self._question.lower())), names_in(self.sql)
        groups = (c.name for c in self._columns if c.type == "TEXT" and c.name not in _TEXT_COLUMNS)
        return next((name for name in groups if name in asked and name not in used), None)

    def _added_conditions(self, asked_numbers: set[float]) -> Iterator[str]:
        conditions = "".join(re.split(r"(?i)\b(?:WHERE|HAVING)\b", self.sql, maxsplit=1)[1:])
        for written in re.findall(_STRING, conditions):
            # A date, a date's format and a file's ending are worded differently in a question.
            words = re.sub(r"^'%\.\w+'$|%\w\b|[\d%]+", " ", written)
            if (terms := new_terms(words, "")) and terms == new_terms(words, self._question):
                yield f"the question doesn't mention {written}, so leave that condition out"
        for day in re.findall(r"(?<![<>!])= ?('\d{4}-\d\d-\d\d')", conditions):
            if not _numbers(day) & asked_numbers:
                yield f"the question doesn't mention {day}, so leave that condition out"
        for _, _, pattern in _LIKE.findall(conditions):
            if _numbers(pattern) - asked_numbers - set(range(13)) or ":" in set(pattern) - set(
                self._question
            ):
                yield f"the question doesn't mention all of {pattern}, so leave the rest out"
        compared = re.sub(rf"(?i){_STRING}|\bLIMIT\s+\d+", "", conditions)
        # A small number may stand for a month, or be written as a word.
        for number in _numbers(compared) - asked_numbers - set(range(13)):
            yield f"the question doesn't mention {number:g}, so leave that condition out"

    def _values_named(self, column: str) -> Iterator[str]:
        """The values of a column that the question has as words.

        A short value, or one among very many, may be a common word by chance, so it has to match
        in case too.
        """
        is_category = 0 < len(self._queries.spellings(self._text_columns[column], column)) <= 50
        within = f"!= '' AND contains({literal(self._question.lower())}, lower(\"{column}\"))"
        for value in self._values(column, within, _MOST_VALUES):
            case = re.IGNORECASE if is_category and len(value) > 3 else re.NOFLAG
            if len(value) > 1 and re.search(
                rf"(?<!\w){re.escape(value)}(?!\w)", self._question, case
            ):
                yield value


def _numbers(text: str) -> set[float]:
    return set(map(float, re.findall(r"(?<![A-Za-z_\d.])\d+(?:\.\d+)?", text)))
