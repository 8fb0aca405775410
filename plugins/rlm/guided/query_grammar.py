"""The plain queries that a question may stand for, as a grammar that a server holds a model to.

Under it a model can't drop a value or a number of the question, misspell a column, or compare one
with a number that lies outside its values. The grammar allows several spellings of each condition,
since a model that has begun one spelling has to finish it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.queries import names_in
from .mentions import Mentions

# More conditions or values than this must come in the order in which they were found.
_MAX_REORDERED = 3
_RULES = r"""
root ::= "SELECT " shape ";"
measured ::= measure from (" GROUP BY " key (", " key)? ranking?)? | grouped
any-shape ::= measured | cells from order? | share
from ::= table where
cells ::= column (", " column)?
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
    r"(?i)\(\s*SELECT|\b(?:HAVING|CASE|JOIN|LIKE)\b|[\w)] [-+*/] [\w(]"
    r"|\b(?!(?:COUNT|SUM|AVG|MEDIAN|MIN|MAX|YEAR|MONTH)\()\w+\("
)


def is_plain(sql: str) -> bool:
    """Whether the grammar has room for a query of this kind."""
    return not _NOT_PLAIN.search(sql)


def query_grammar(table: Table, asked: Mentions, tried: Sequence[str]) -> str:
    """`tried` has the model's queries so far."""
    dates, numeric = table.names_of("DATE", "TIMESTAMP"), table.names_of("BIGINT", "DOUBLE")
    names = [column.name for column in table.facts.columns]
    keys = [*names, *(f"{part}({name})" for name in dates for part in ("year", "month"))]
    named = [name for name in numeric if name in asked.columns]
    # A model that has left out a number that the question names may measure only such numbers.
    has_strayed = any(set(named) - names_in(sql) for sql in tried)
    # The 3 of "top 3" is no condition.
    limits = set(map(float, re.findall(r"(?i)LIMIT (\d+)", " ".join(tried))))
    stated = [*_on_values(asked), *_on_numbers(asked, dates, limits)]
    first = _any(' " AND " '.join(order) for order in _orders(stated)) if stated else "inferred"
    rules = {
        "table": _word(f" FROM {table.name}"),
        "column": _words(names),
        "key": _words(keys),
        "number": _words(named if has_strayed else numeric or names),
        "measure": f'"{asked.average}(" number ")"' if asked.average else "any-measure",
        "shape": "measured" if asked.average else "any-shape",
        "inferred": _any(_inferred(table, asked, named)),
        "conditions": f'{first} (" AND " inferred)? | inferred " AND " {first}',
        "where": '" WHERE " conditions' if stated else '(" WHERE " conditions)?',
        "grouped": _any(map(_grouped_by, keys)),
    }
    return _RULES + "".join(f"{name} ::= {rule}\n" for name, rule in rules.items())


def _grouped_by(key: str) -> str:
    group = f'from {_word(f" GROUP BY {key}")} (", " key)?'
    by_place = '" ORDER BY 2" (limit | " DESC")'
    return f'{_word(key)} (", " measure {group} (ranking | {by_place})? | {group} ranking)'


def _inferred(table: Table, asked: Mentions, named: Sequence[str]) -> Iterator[str]:
    """The conditions that a question may state in other words, as "women" does `sex = 'F'`."""
    for one, other in permutations(named, 2):
        yield f"{_word(one)} operator {_word(other)}"
    for column in table.facts.columns:
        name = _word(column.name)
        yield f'{name} (" IS NOT NULL" | " IS NULL")' if column.blanks else f'{name} " IS NOT NULL"'
        if column.name in asked.small_columns:
            yield f"{name} operator small"
        elif column.type in ("DATE", "TIMESTAMP"):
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


def _on_numbers(asked: Mentions, dates: Sequence[str], skipped: set[float]) -> list[str]:
    """A condition for each day and number of the question. Two may be the ends of a range."""
    compared = {literal(day): dates for day in asked.days if dates}
    for value in sorted(asked.comparable.keys() - skipped):
        compared[f"{value:.15g}"] = asked.comparable[value]
    conditions = []
    for number, terms in compared.items():
        spellings = [f"{_words(terms)} operator {_word(number)}"]
        for name in (name for name in dates if f"year({name})" in terms):
            start, end = f"'{number}-01-01'", f"'{number}-12-31'"
            ranges = [f"= {number}", f"BETWEEN {start} AND {end}", f">= {start}", f"< {start}"]
            ranges += [f"> {end}", f"<= {end}", f">= {start} AND {name} <= {end}"]
            ranges += [f">= {start} AND {name} < '{int(number) + 1}-01-01'"]
            spellings.append(_words(f"{name} {one}" for one in ranges))
        conditions.append(_any(spellings))
    if len(compared) == 2:
        (low, first), (high, second) = compared.items()
        if shared := [term for term in first if term in second]:
            both = _words([f" BETWEEN {low} AND {high}", f" IN ({low}, {high})"])
            apart = (' " AND " '.join(order) for order in _orders(conditions))
            return [_any([*apart, f"{_words(shared)} {both}"])]
    return conditions


def _orders(items: Sequence[str]) -> Iterable[Sequence[str]]:
    return permutations(items) if len(items) <= _MAX_REORDERED else [items]


def _word(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _words(texts: Iterable[str]) -> str:
    return _any(map(_word, dict.fromkeys(texts)))


def _any(options: Iterable[str]) -> str:
    return f"({' | '.join(options)})"
