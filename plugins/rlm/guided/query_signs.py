"""Signs, in a query and in its result, that it is or isn't what the question asks.

A sign is a number, most often 0 or 1. points.json has what each is worth.
"""

from __future__ import annotations

import calendar
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from chi.plugin.search import stems

from ..tables.catalog import Table
from ..tables.convention import literal
from ..tables.queries import STRING
from ..tables.text_lines import LINES_TABLE
from .clauses import columns_in, conditions_in, parts_of
from .computed import Computed
from .mentions import Mentions, is_same_word, numbers_in, scaled

Signs = dict[str, float]


class SignReader:
    """`written` are the model's queries."""

    def __init__(self, table: Table, asked: Mentions, written: Sequence[str] = ()) -> None:
        self._table, self._asked, self._written = table, asked, written
        columns, few = table.facts.columns, min(table.facts.rows, 1000) * 0.6
        self._categories = {c.name for c in columns if len(c.values) + c.other_values < few}
        self._votes = Counter(part for sql in written for part in _labelled(parts_of(sql)))
        self._terms = cache(lambda text: set(stems([text])[0]))

    def omission(self, sql: str) -> str | None:
        """What rules a query out, as an instruction to the model."""
        asked = self._asked
        if lacking := [number for number in asked.numbers if not scaled(number) & numbers_in(sql)]:
            return f"the query must use {min(lacking):.15g}"
        # A value in lower case may be an everyday word. A grouping by its column shows it too.
        for value in (v for name in asked.values if name not in sql for v in asked.values[name]):
            is_name = not value.islower() and value in asked.question[1:]
            if is_name and not self._terms(value) <= self._terms(sql):
                return f"the query must use {literal(value)}"
        if asked.average == "MEDIAN" and not re.search(r"MEDIAN\(|ntile_", sql):
            return "the query must use MEDIAN"
        if found := re.search(rf"\b(\w+) = {STRING} AND \1 (?:=|IN)", sql):
            return f"no row has two values of {found[1]}; use GROUP BY {found[1]}"
        # Asked for a total "per user", it filters by user, on a value of its own.
        for condition, name in re.findall(rf"\b((\w+) \W?= (?!'\d){STRING})", sql):
            if name in asked.columns and name not in asked.flags and not self._is_stated(condition):
                return f"the query must have GROUP BY {name}"
        return None

    def _is_stated(self, condition: str) -> bool:
        """Whether it looks for a number or a word of the question."""
        asked, sought = self._asked, numbers_in(re.sub(r"-\d\d-\d\d", "", condition))
        # A range may end on the first day of the next year.
        sought |= {int(year) - 1 for year in re.findall(r"< '(\d{4})-01-01", condition)}
        numbers = set[float]().union(*map(scaled, numbers_in(asked.question)))
        values = " ".join(value for values in asked.likely_values.values() for value in values)
        words = self._terms(asked.question).difference(*asked.words.values()) | self._terms(values)
        is_worded = any(is_same_word(a, b) for a in words for b in self._strings(condition))
        numbers |= {n for n in range(1, 13) if calendar.month_name[n] in asked.question}
        return is_worded or bool(sought & numbers)

    def other_words(self, sql: str) -> list[str]:
        """The question's words that stand for no column, and that the query doesn't look for."""
        met = self._strings(sql) | self._terms(self._table.name)
        return [word for word in self._asked.other_words if _unmet(self._terms(word), met)]

    def guessed_conditions(self, sql: str) -> list[str]:
        unstated = (one for one in conditions_in(sql) if not self._is_stated(one))
        return [one for one in unstated if one.split()[0] not in self._asked.flags]

    def guessed_amounts(self, sql: str) -> set[str]:
        """What it measures, or else the numbers that it looks up, less those that are named."""
        parts = parts_of(sql)
        looked_up = parts["column"].intersection(self._table.numeric_columns)
        return (parts["measure"] or looked_up) - self._asked.words.keys()

    def in_text(self, sql: str) -> Signs:
        parts = parts_of(sql)
        own = self._coverage(sql) | self._shape(sql, parts) | self._conditions(sql, parts)
        return own | self._agreement(parts) | {"written by the model": sql in self._written}

    def _coverage(self, sql: str) -> Signs:
        """What the question has that the query lacks, and what the query has in its place."""
        asked, guessed, others = self._asked, self.guessed_amounts(sql), self.other_words(sql)
        # To leave out a column's blanks is no use of it.
        used, strings = set(columns_in(re.sub(r"\w+ IS NOT NULL", "", sql))), self._strings(sql)
        # In a table of `prices`, "price" is no word for the rows if the query takes another amount.
        rows = "" if guessed else self._table.name
        met = strings.union(*map(self._terms, [rows, *calendar.month_name, *used]))
        met = met.union(*(asked.words.get(name, ()) for name in used))
        names = " ".join(re.findall(r"(?<=\w )[A-Z]\w+", asked.question))
        values = {value for values in asked.values.values() for value in values}
        return {
            "lacks a value": 2 * sum(not self._terms(value) <= strings for value in values),
            "lacks a name": _unmet(self._terms(names), met),
            "lacks a column's word": len(set[str]().union(*asked.words.values()) - met),
            "lacks a flag": len((asked.flags.keys() & asked.columns) - used),
            "lacks the average": bool(asked.average and asked.average not in sql),
            "lacks other words": min(4, len(others)) / 2,
            "guess for a word": min(len(self.guessed_conditions(sql)) + len(guessed), len(others)),
            "half-named column": len((used & asked.words.keys()).difference(asked.columns)),
            "unnamed measure": len(guessed),
        }

    def _shape(self, sql: str, parts: dict[str, set[str]]) -> Signs:
        """Whether what it counts, selects and ranks suits the question's subject."""
        asked, categories = self._asked, self._categories
        first = parts["column"] & asked.first_columns
        label, is_ranking = first - parts["measure"], "LIMIT" in sql
        subject = asked.first_columns & categories.intersection(asked.columns) - asked.flags.keys()
        ranks_rows, unused = is_ranking and "GROUP" not in sql, subject - set(columns_in(sql))
        return {
            # "How many judges?" is not a count of their cases.
            "counts rows for a category": sql.startswith("SELECT COUNT(*)") and bool(unused),
            "counts a category": any(f"DISTINCT {name})" in sql for name in subject),
            "counts by a name": "BY COUNT(*)" in sql and not parts["column"] & categories,
            "selects the first named": bool(first),
            "ranks the first named": is_ranking and bool(label),
            "ranks rows of a category": ranks_rows and bool(label & categories),
            "product or addition": bool(re.search(r"(?<!100\.0) [*+] (?!100(?:\.0)?\b)", sql)),
            "difference of groups": " - " in sql and len(parts["condition"]) > 1,
        }

    def _conditions(self, sql: str, parts: dict[str, set[str]]) -> Signs:
        asked, unstated = self._asked, self.guessed_conditions(sql)
        sought, where = list(map(numbers_in, parts["condition"])), sql.partition("WHERE")[2]
        uses = [sum(bool(scaled(number) & one) for one in sought) for number in asked.numbers]
        return {
            "unstated number": sum(max(numbers_in(one), default=0) > 12 for one in unstated),
            "unstated text": sum("'" in one for one in unstated),
            "number used twice": sum(count > 1 for count in uses),
            "selects what it fixes": any(f"{name} = " in where for name in parts["column"]),
            "measures its filter": len(parts["measure"] & parts["filter"]),
            "blank for zero": " IS NULL" in sql,
            "flag": len(parts["filter"] & asked.flags.keys()),
            "pattern": "LIKE" in sql and self._table.name != LINES_TABLE,
        }

    def _agreement(self, parts: dict[str, set[str]]) -> Signs:
        """By kind of part: how far the model's queries lack this one's, or have others."""
        signs = defaultdict[str, float](float)
        for kind, part in self._votes.keys() | _labelled(parts):
            share = self._votes[kind, part] / len(self._written)
            is_asked = self._is_stated(part) if kind == "condition" else part in self._asked.words
            name = part.strip() if kind == "clause" else f"stated {kind}" if is_asked else kind
            if part in parts[kind]:
                signs[f"adds {name}"] += 1 - share
                signs[f"new {kind}"] += not share
            else:
                signs[f"drops {name}"] += share
        return signs

    def in_result(self, computed: Computed, written: Sequence[Computed]) -> Signs:
        sql, rows, matched = computed.sql, computed.result.rows, computed.result.rows_matched
        is_round = rows in ([[0]], [[1]], [[100]], [[10_000]])
        is_empty = matched == 0 or all(value is None for row in rows for value in row)
        has_limit = computed.has_unknown_value or bool(re.search(r"WHERE \w+ [<>]=? [\d.]", sql))
        return {
            "same result": sum(map(computed.agrees_with, written)) / len(self._written),
            # If a value is unknown, the answer says just that, and so misleads less.
            "empty": is_empty / (3 if computed.has_unknown_value else 1),
            "empty by a guess": matched == 0 and bool(self.guessed_conditions(sql)),
            "counts one row": "COUNT" in sql and matched == 1,
            "divides one row": "SUM(" in sql and " / " in sql and matched == 1,
            # It may have counted the values of its own filter, or divided a sum by itself.
            "trivial": is_round and bool(re.search(r"DISTINCT| [-/] ", sql)),
            # As when the question has kilograms and the column grams, or excludes an unknown name.
            "idle comparison": 6 * (has_limit and matched == self._table.facts.rows),
            "bare list": len(rows) > 1 and not ("GROUP" in sql or "LIMIT" in sql),
            "long list": len(rows) > 12,
        }

    def _strings(self, sql: str) -> set[str]:
        return self._terms(" ".join(re.findall(STRING, sql)))


def _unmet(terms: set[str], met: set[str]) -> int:
    return sum(not any(is_same_word(term, one) for one in met) for term in terms)


def _labelled(parts: dict[str, set[str]]) -> set[tuple[str, str]]:
    return {(kind, part) for kind in parts for part in parts[kind]}
