"""Where a weak model's query departs from its question.

Such a model drops conditions of the question, and copies others from the sample values.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..tables.columns import literal
from ..tables.queries import names_in
from .mentions import Mentions, numbers_in
from .query_repairs import STRING
from .quotes import new_terms

_DAY = r"'(\d{4})-\d\d-(\d\d)[^']*'"
_WHERE = re.compile(r"(?is)(.*?)\s+WHERE\s+(.*?)(\s+(?:GROUP|ORDER|HAVING|LIMIT)\b.*|$)")
_RANKED_ROWS = re.compile(
    r"(?is)(?!.*\bGROUP\b)SELECT\s+(\w+)(?:, \w+)*\s+(FROM\s.*?)\s+ORDER BY\s+([^\W\d]\w*)"
    r"((?:\s+(?:ASC|DESC))?\s+LIMIT\s+\d+)"
)
# An AND in a string, in brackets or in a BETWEEN doesn't join two conditions.
_JOINING_AND = re.compile(rf"(?is){STRING}|\((?:[^()]|\([^()]*\))*\)|\bBETWEEN\b.*?\bAND\b|( AND )")


def omissions(sql: str, asked: Mentions) -> Iterator[str]:
    """Each part of the question that the query lacks, as an instruction to the model."""
    in_values = {n for values in asked.values.values() for n in numbers_in(" ".join(values))}
    used = numbers_in(sql.replace("_", " "))
    for number in sorted(asked.numbers - in_values):
        if not _scaled(number) & used:
            yield f"the query must use {number:.15g}"
    if asked.average == "MEDIAN" and not re.search(r"(?i)median\(|ntile_", sql):
        yield "the query must use MEDIAN"
    for column, values in asked.values.items():
        for value in values:
            if new_terms(value, sql):
                yield f"the query needs a condition on {column} and {literal(value)}"
    # Asked about July 1990, a weak model looks for the first of July.
    if 1 not in asked.numbers and re.search(r"(?<![<>!])= ?'\d{4}-\d+-01'", sql):
        yield "the query must use year() and month(), and not one day"
    if found := re.search(rf"(?i)\b(\w+) = {STRING} AND \1 (?:=|IN)", sql):
        yield f"no row has two values of {found[1]}; use GROUP BY {found[1]}"
    # Asked for a total "per user", it filters by user, on a value of its own.
    for column in unused_columns(without_added_conditions(sql, asked), asked):
        if column in asked.possible_groups and column in names_in(sql):
            yield f"the query must have GROUP BY {column}"


def unused_columns(sql: str, asked: Mentions) -> list[str]:
    """Those that the question names. A word may be there by chance, so they aren't required."""
    # To leave out a column's blanks is no use of it, except in "how many have a user".
    sql = sql if "count" in names_in(sql) else re.sub(r"(?i)\w+ IS NOT NULL", "", sql)
    used = names_in(re.sub(r"(?i)FROM \w+", "", sql) if asked.flags else sql)
    return [name for name in asked.columns if name not in used]


def has_guessed_value(sql: str, asked: Mentions) -> bool:
    """Whether the query looks for a text, or for 0, that is not the question's own."""
    sought = re.findall(rf"(?i)(?:(?<![<>!])=|LIKE)\s*({STRING}|0\b(?!\.))", sql)
    texts = [value for value in sought if not re.match(_DAY, value)]
    return any(new_terms(text, asked.question) or re.search(r"\w%\w", text) for text in texts)


def ranked_by_totals(sql: str) -> str | None:
    """A query that ranks single rows, as one that ranks the totals of its first column.

    "Which shop sold the most?" may mean either, and a weak model seldom tells them apart.
    """
    if not (parts := _RANKED_ROWS.fullmatch(sql)) or parts[1].lower() == parts[3].lower():
        return None
    label, rows, measure, order = parts.groups()
    return f"SELECT {label} {rows} GROUP BY {label} ORDER BY SUM({measure}){order}"


def added_conditions(sql: str, asked: Mentions) -> list[str]:
    """The conditions of a plain query whose words or numbers the question lacks."""
    return [condition for condition in _conditions(sql) if _is_added(condition, asked)]


def without_added_conditions(sql: str, asked: Mentions) -> str:
    if not ((added := added_conditions(sql, asked)) and (parts := _WHERE.fullmatch(sql))):
        return sql
    kept = " AND ".join(condition for condition in _conditions(sql) if condition not in added)
    return f"{parts[1]} WHERE {kept}{parts[3]}" if kept else parts[1] + parts[3]


def _conditions(sql: str) -> list[str]:
    """Those that a WHERE joins with AND. None for a query with a subquery or a FILTER."""
    parts = _WHERE.fullmatch(sql)
    if not parts or sql.upper().count("SELECT") > 1 or parts[1].count("(") > parts[1].count(")"):
        return []
    where = re.sub(r"\s*\n\s*", " ", parts[2])
    return _JOINING_AND.sub(lambda found: "\n" if found[1] else found[0], where).split("\n")


def _is_added(condition: str, asked: Mentions) -> bool:
    for year, day in re.findall(_DAY, condition):
        # A range may end on the first day of the next year.
        years = {int(year), int(year) - 1 if "<" in condition else int(year) % 100}
        is_one_day = re.search(r"(?<![<>!])=", condition)
        if not years & asked.numbers or (is_one_day and int(day) not in asked.numbers):
            return True
    condition = re.sub(_DAY, "", condition)
    # A small number may stand for a month, or be written as a word.
    if numbers_in(condition).difference(range(13), *map(_scaled, asked.numbers)):
        return True
    # A date's format and a file's ending are worded differently in a question.
    texts = re.sub(r"'%\.\w+'|%\w\b", " ", " ".join(re.findall(STRING, condition)))
    words = re.findall(r"[^\W\d_]+", texts.lower())
    return bool(words) and not any(
        not new_terms(word, asked.question) or (len(word) > 2 and word in asked.question.lower())
        for word in words
    )


def _scaled(number: float) -> set[float]:
    """What a number may stand for, as in 20%, 5k and 2 million."""
    return {number, *(round(number * factor, 9) for factor in (0.01, 1e3, 1e6, 1e9))}
