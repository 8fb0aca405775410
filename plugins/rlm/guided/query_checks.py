"""Facts that the host checks about a model's query before it trusts the result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.connection import QueryError
from ..tables.queries import Queries, names_in
from .quotes import new_terms

_STRING = r"'(?:[^']|'')*'"
_COMPARISON = re.compile(
    rf"\b(\w+)\"?\s*(?:(?:=|!=|<>)\s*({_STRING})|(?:NOT\s+)?IN\s*\(((?:\s*{_STRING}\s*,?)+)\))",
    re.I,
)
_LIKE = re.compile(rf"\b(\w+)\"?\s+(?:NOT\s+)?(LIKE)\s+({_STRING})", re.IGNORECASE)
_NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"
# A column with more values than this isn't searched for those that the question names.
_FEW_VALUES = 300


class QueryChecks:
    """Blocking."""

    def __init__(self, queries: Queries, tables: Sequence[Table], question: str, sql: str) -> None:
        self._queries, self._question, self.sql = queries, question, sql
        names = names_in(sql)
        if not (used := [table for table in tables if table.name in names]):
            raise QueryError(f"it must read the table {' or '.join(t.name for t in tables)}")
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
        for found in _LIKE.finditer(self.sql):
            column, _, pattern = found.groups()
            if column.lower() in self._text_columns and not self._values(
                column.lower(), f"LIKE {pattern}"
            ):
                self.sql = self.sql.replace(
                    found[0], re.sub(r"(?i)\bLIKE\b", "ILIKE", found[0], count=1)
                )

    def _mend_value(self, column: str, written: str) -> None:
        if self._values(column, f"= {written}"):
            return
        if spellings := self._values(column, f"ILIKE {written}"):
            self.sql = self.sql.replace(written, literal(spellings[0]))
            return
        for other in self._text_columns:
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
        question, sql = self._question, self.sql
        asked_numbers = set(
            map(float, re.findall(_NUMBER, re.sub(r"(?<=\d),(?=\d{3}\b)", "", question)))
        )
        conditions = re.split(r"(?i)\b(?:WHERE|HAVING)\b", sql, maxsplit=1)[1:]
        conditions = [
            re.sub(r"(?is)\b(?:LIMIT|GROUP BY|ORDER BY)\s+\d+", "", part) for part in conditions
        ]
        for written in re.findall(_STRING, " ".join(conditions)):
            words = re.sub(r"%\w\b|[\d%]+", " ", written)
            if new_terms(words, question) and new_terms(words, question) == new_terms(words, ""):
                yield f"the question doesn't mention {written}, so leave that condition out"
        for number in re.findall(_NUMBER, re.sub(_STRING, "", " ".join(conditions))):
            if float(number) > 12 and float(number) not in asked_numbers:
                yield f"the question doesn't mention {number}, so leave that condition out"
        for number in asked_numbers - set(map(float, re.findall(r"\d+(?:\.\d+)?", sql))):
            yield f"the query must use {number:g}"
        for column in self._text_columns.keys() - {"text", "message", "file"}:
            named = f"!= '' AND contains({literal(question.lower())}, lower(\"{column}\"))"
            for value in self._values(column, named, _FEW_VALUES):
                spelling = re.IGNORECASE if len(value) > 3 else re.NOFLAG
                is_named = len(value) > 1 and re.search(
                    rf"(?<!\w){re.escape(value)}(?!\w)", question, spelling
                )
                if is_named and new_terms(value, sql):
                    yield f"the query needs a condition on {column} and {literal(value)}"
