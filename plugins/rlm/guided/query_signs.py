"""Signs, in a query and in its result, that it is or isn't what the question asks."""

from __future__ import annotations

import calendar
import re

from ..tables.catalog import Table
from .clauses import STRING, clauses_of, columns_in
from .computed import Computed
from .mentions import Mentions, is_same_word, numbers_in
from .quotes import digits_joined, new_terms


def omission(sql: str, asked: Mentions) -> str | None:
    """What rules a query out, as an instruction to the model."""
    if lacking := [number for number in asked.numbers if not _scaled(number) & numbers_in(sql)]:
        return f"the query must use {min(lacking):.15g}"
    if asked.average == "MEDIAN" and not re.search(r"MEDIAN\(|ntile_", sql):
        return "the query must use MEDIAN"
    # Asked about July 1990, a weak model looks for the first of July.
    if asked.period and re.search(r"(?<![<>!])= ?'\d{4}-\d+-01'", sql):
        return "the query must use year() and month(), and not one day"
    if found := re.search(rf"\b(\w+) = {STRING} AND \1 (?:=|IN)", sql):
        return f"no row has two values of {found[1]}; use GROUP BY {found[1]}"
    # Asked for a total "per user", it filters by user, on a value of its own.
    for name in re.findall(r"(\w+) \W?= '\D", " ".join(added_conditions(sql, asked))):
        if name in asked.columns and name not in asked.flags:
            return f"the query must have GROUP BY {name}"
    return None


def points_for_text(sql: str, table: Table, asked: Mentions) -> float:
    """Points are log odds. docs/rlm-tables.md says where they come from."""
    query, texts = clauses_of(sql), " ".join(re.findall(STRING, sql))
    # To leave out a column's blanks or zeros is no use of it.
    used = columns_in(re.sub(r"\w+ IS NOT NULL|\w+ > 0\b(?!\.)", "", sql))
    met = new_terms(f"{texts} {table.name}", "").union(*(asked.words.get(one, ()) for one in used))
    values = {value for values in asked.values.values() for value in values}
    names = " ".join(re.findall(r"(?<=\w )[A-Z]\w+", asked.question))
    added = numbers_in(" ".join(added_conditions(sql, asked)))
    filtered = columns_in(" ".join(query.conditions))
    signs = [
        (-4.0, sum(bool(new_terms(value, texts)) for value in values)),
        (-1.0, len(set[str]().union(*asked.words.values()) - met)),
        (-1.2, len(new_terms(names, " ".join([sql, *calendar.month_name])) - met)),
        (-1.6, len((asked.flags.keys() & asked.columns).difference(columns_in(sql)))),
        (-0.9, bool(asked.average and asked.average not in sql)),
        (-1.6, bool(added.difference(range(13)))),  # A small number may be a month, or a word.
        (-1.0, len(unasked_measures(sql, asked))),
        (-1.6, len(columns_in(query.group) - asked.words.keys())),
        (+1.0, bool(query.group)),
        (-1.4, any(f"SUM({name})" in sql for name in filtered)),
        (-1.2, bool(re.search(r" [-+*/] ", sql))),
    ]
    return sum(points * count for points, count in signs)


def points_for_result(computed: Computed, asked: Mentions) -> float:
    sql, rows, matched = computed.sql, computed.result.rows, computed.result.rows_matched
    is_empty = matched == 0 or all(value is None for row in rows for value in row)
    signs = [
        (-1.6, is_empty),
        (-1.4, is_empty and bool(added_conditions(sql, asked))),
        (-4.0, is_empty and bool(re.search(r"\w%\w", sql))),  # A pattern that the model made up.
        (-0.9, " WHERE " in sql and matched == computed.result.tables[0].facts.rows),
        (-1.5, "COUNT" in sql and matched == 1),
        # It may have counted the values of its own filter, or divided a sum by itself.
        (-2.6, rows in ([[0]], [[1]], [[100]]) and bool(re.search(r"DISTINCT| [-/] ", sql))),
        (-2.4, len(rows) > (12 if "GROUP" in sql or "LIMIT" in sql else 1)),
    ]
    return sum(points for points, holds in signs if holds)


def unasked_measures(sql: str, asked: Mentions) -> list[str]:
    """The columns that a plain query adds up or ranks by, and that the question doesn't name."""
    query = clauses_of(sql)
    measured = re.findall(r"(?:SUM|AVG|MIN|MAX|MEDIAN)\(([^\W\d]\w*)\)", query.selected)
    return sorted({*measured, *columns_in(query.ending)} - asked.words.keys())


def added_conditions(sql: str, asked: Mentions) -> list[str]:
    """The conditions of a plain query that look for no number or word of the question."""
    numbers = set[float]().union(*map(_scaled, numbers_in(digits_joined(asked.question))))
    values = " ".join(value for values in asked.likely_values.values() for value in values)
    words = new_terms(asked.question, "").difference(*asked.words.values()) | new_terms(values, "")

    def is_stated(condition: str) -> bool:
        sought = numbers_in(re.sub(r"-\d\d-\d\d", "", condition))
        # A range may end on the first day of the next year.
        sought |= {int(year) - 1 for year in re.findall(r"< '(\d{4})-01-01", condition)}
        texts = new_terms(" ".join(re.findall(STRING, condition)), "")
        is_worded = any(is_same_word(word, text) for word in words for text in texts)
        return is_worded or bool(sought & numbers)

    return [one for one in clauses_of(sql).conditions if not is_stated(one)]


def _scaled(number: float) -> set[float]:
    """What a number may stand for, as in 20%, 5k and 2 million."""
    return {number, *(round(number * factor, 9) for factor in (0.01, 1e3, 1e6, 1e9))}
