"""The plain queries that a question may stand for, as a grammar that a server holds a model to.

Under it a model can't drop a value or a number of the question, misspell a column, or compare one
with a number that lies outside its values. The grammar allows several spellings of each condition,
since a model that has begun one spelling has to finish it.
"""

from __future__ import annotations

import calendar
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, permutations

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.queries import Queries
from .mentions import Mentions, numbers_in
from .query_checks import unused_columns
from .quotes import digits_joined

# More conditions or values than this must come in the order in which they were found.
_MAX_REORDERED = 3
_DAY = r"(\d{4})-(\d\d?)-(\d\d?)"
_SCALES = {"k": 1e3, " thousand": 1e3, " million": 1e6, " billion": 1e9, "%": 0.01}
_SCALED_NUMBER = rf"(?i)(?<![A-Za-z_\d.])(\d+(?:\.\d+)?)(?:({'|'.join(_SCALES)})(?!\w))?"
_RULES = r"""
root ::= "SELECT " shape ";"
measured ::= measure from (" GROUP BY " key (", " key)? ranking?)? | grouped
any-shape ::= measured | cells from order? | share
from ::= table where
any-measure ::= "COUNT(*)" | "COUNT(DISTINCT " column ")" | function number ")" | spread
function ::= "SUM(" | "AVG(" | "MEDIAN(" | "MIN(" | "MAX("
spread ::= "MAX(" number ") - MIN(" number ")"
order ::= " ORDER BY " column limit
ranking ::= " ORDER BY " measure limit
limit ::= (" ASC" | " DESC") " LIMIT " [1-9] [0-9]?
share ::= "100.0 * COUNT(*) FILTER (" conditions ") / COUNT(*)" table
is ::= " = " | " != " | " <> "
operator ::= is | " > " | " < " | " >= " | " <= "
small ::= [0-9] | "1" [0-2]
text ::= "'" [^'\n]{1,60} "'"
"""
# The clauses, arithmetic and functions that the grammar lacks.
_NOT_PLAIN = re.compile(
    r"(?i)\(\s*SELECT|\b(?:HAVING|CASE|JOIN|LIKE|OFFSET)\b|[\w)] [-+*/] [\w(]"
    r"|\b(?!(?:COUNT|SUM|AVG|MEDIAN|MIN|MAX|YEAR|MONTH)\()\w+\("
)


def is_plain(sql: str) -> bool:
    """Whether the grammar has room for a query of this kind."""
    return not _NOT_PLAIN.search(sql)


def query_grammar(table: Table, asked: Mentions, tried: Sequence[str], queries: Queries) -> str:
    """`tried` has the model's queries so far."""
    dates, numeric = table.date_columns, table.numeric_columns
    names = [column.name for column in table.facts.columns]
    keys = [c.name for c in table.facts.columns if c.type != "DOUBLE" or c.name in asked.columns]
    keys += [f"{part}({name})" for name in dates for part in ("year", "month")]
    # A model that has left out a number or a flag that the question names is now held to it.
    left_out = {name for sql in tried for name in unused_columns(sql, asked)}
    stated = [*_on_values(asked), *_on_numbers(_compared(table, asked, tried, queries), dates)]
    for flag in (flag for flag in asked.flags if flag in left_out):
        stated.append(f"{_word(flag)} is {'[01]' if flag in numeric else 'text'}")
    named = [name for name in numeric if name in set(asked.columns) - set(asked.flags)]
    has_strayed = not left_out.isdisjoint(named)
    first = _any(' " AND " '.join(order) for order in _orders(stated)) if stated else "inferred"
    rules = {
        "table": _word(f" FROM {table.name}"),
        "column": _words(names),
        "cells": '(column ", ")? number' if has_strayed else 'column (", " column)?',
        "key": _words(keys or names),
        "number": _words(named if has_strayed else numeric or names),
        "measure": f'"{asked.average}(" number ")"' if asked.average else "any-measure",
        "shape": "measured" if asked.average else "any-shape",
        "inferred": _any(_inferred(table, asked)),
        "conditions": f'{first} (" AND " inferred)? | inferred " AND " {first}',
        "where": '" WHERE " conditions' if stated else '(" WHERE " conditions)?',
        "grouped": _any(map(_grouped_by, keys or names)),
    }
    return _RULES + "".join(f"{name} ::= {rule}\n" for name, rule in rules.items())


def _grouped_by(key: str) -> str:
    group = f'from {_word(f" GROUP BY {key}")} (", " key)?'
    by_place = '" ORDER BY 2" (limit | " DESC")'
    return f'{_word(key)} (", " measure {group} (ranking | {by_place})? | {group} ranking)'


def _inferred(table: Table, asked: Mentions) -> Iterator[str]:
    """The conditions that a question may state in other words, as "women" does `sex = 'F'`."""
    for column in table.facts.columns:
        name = _word(column.name)
        yield f'{name} (" IS NOT NULL" | " IS NULL")' if column.blanks else f'{name} " IS NOT NULL"'
        if column.type == "BIGINT":  # The number may be 0, or be written as a word.
            yield f"{name} operator (small | number)"
        elif column.type == "DOUBLE":
            yield f'{name} (" < " | " > ") ("0" | number)'
        elif column.name in table.date_columns:
            yield f'"month(" {name} ") = " small'
        elif column.type == "TEXT" and column.name not in asked.values:
            # Any text, since the question may be about a value that no row has.
            yield f"{name} is text"


def _on_values(asked: Mentions) -> Iterator[str]:
    """A condition for each value of the question, or for several that one column has."""
    columns_with: dict[tuple[str, ...], list[str]] = {}
    for column, values in asked.values.items():
        if not any(set(values) < set(others) for others in asked.values.values()):
            columns_with.setdefault(tuple(map(literal, values)), []).append(column)
    for quoted, columns in columns_with.items():
        listed = _words(map(", ".join, _orders(quoted)))
        lists = f'"(" (text ", ")? {listed} (", " text)? ")"'
        single = f" | is {_word(quoted[0])}" if len(quoted) == 1 else ""
        yield f'{_words(columns)} ((" IN " | " NOT IN ") {lists}{single})'


def _on_numbers(compared: dict[str, list[str]], dates: Sequence[str]) -> list[str]:
    """A condition for each day and number of the question. Two may be the ends of a range."""
    conditions = []
    for number, terms in compared.items():
        spellings = [f"{_words(terms)} operator {_word(number)}"]
        for name in (name for name in dates if f"year({name})" in terms):
            start, end = f"'{number}-01-01'", f"'{number}-12-31'"
            ranges = [f"= {number}", f"BETWEEN {start} AND {end}", f">= {start}", f"< {start}"]
            ranges += [f"> {end}", f"<= {end}", f">= {start} AND {name} <= {end}"]
            ranges += [f">= {start} AND {name} < '{int(float(number)) + 1}-01-01'"]
            spellings.append(_words(f"{name} {one}" for one in ranges))
        conditions.append(_any(spellings))
    if len(compared) == 2:
        (low, first), (high, second) = compared.items()
        if shared := [term for term in first if term in second]:
            both = _words([f" BETWEEN {low} AND {high}", f" IN ({low}, {high})"])
            apart = (' " AND " '.join(order) for order in _orders(conditions))
            years = f"BETWEEN '{low}-01-01' AND '{high}-12-31'"
            as_days = (_word(f"{name} {years}") for name in dates if f"year({name})" in shared)
            return [_any([*apart, f"{_words(shared)} {both}", *as_days])]
    return conditions


def _compared(
    table: Table, asked: Mentions, tried: Sequence[str], queries: Queries
) -> dict[str, list[str]]:
    """For each day, number and month of the question: the columns that it may be compared with."""
    question, dates, numeric = asked.question, table.date_columns, table.numeric_columns
    for value in chain(*asked.values.values()):
        question = re.sub(re.escape(value), " ", question, flags=re.IGNORECASE)
    months = [f"month({name})" for name in dates] + [name for name in numeric if name == "month"]
    terms: dict[float, list[str]] = {}
    for month, name in enumerate(calendar.month_name[1:], 1):
        a_day = rf"\b(?:{name} (\d\d?)\w*,?|(\d\d?)\w* (?:of )?{name}) (\d{{4}})"
        question = re.sub(a_day, rf"\3-{month}-\1\2", question) if dates else question
        terms[month] = months if re.search(rf"\b{name}\b", question) else []
    days = {"'{}-{:0>2}-{:0>2}'".format(*parts): dates for parts in re.findall(_DAY, question)}
    for digits, scale in re.findall(_SCALED_NUMBER, digits_joined(re.sub(_DAY, "", question))):
        number = round(float(digits) * _SCALES.get(scale.lower(), 1), 9)
        named = [name for name in numeric if name in asked.columns] or numeric
        if scale == "%" and queries.spanning(float(digits), table.name, named):
            number = float(digits)
        fitting = queries.spanning(number, table.name, [*numeric, *(f"year({d})" for d in dates)])
        if not set(fitting) <= set(numeric):  # It is a year, unless the question names the column.
            fitting = [term for term in fitting if "year" in term or term in asked.columns]
        terms[number] = fitting or numeric
    in_names = numbers_in(" ".join(one.name for one in table.facts.columns).replace("_", " "))
    limits = numbers_in(" ".join(re.findall(r"(?i)LIMIT (\d+)", " ".join(tried))))  # As in "top 3"
    numbers = {f"{n:.15g}": terms[n] for n in sorted(terms.keys() - limits - in_names)}
    return {value: columns for value, columns in (days | numbers).items() if columns}


def _orders(items: Sequence[str]) -> Iterable[Sequence[str]]:
    return permutations(items) if len(items) <= _MAX_REORDERED else [items]


def _word(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _words(texts: Iterable[str]) -> str:
    return _any(map(_word, dict.fromkeys(texts)))


def _any(options: Iterable[str]) -> str:
    return f"({' | '.join(options)})"
