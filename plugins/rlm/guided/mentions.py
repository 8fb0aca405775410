"""The values, columns and numbers of a table that a question has among its words."""

from __future__ import annotations

import calendar
import re
from itertools import compress
from typing import NamedTuple

from chi.plugin.search import rank_texts, stems

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.queries import Queries
from ..tables.text_lines import LINES_TABLE
from .quotes import new_terms

_MAX_VALUES = 300
_DAY = r"(\d{4})-(\d\d?)-(\d\d?)"
_AVERAGES = {"AVG": "avg|average|mean", "MEDIAN": "median"}
_SCALES = {"k": 1e3, " thousand": 1e3, " million": 1e6, " billion": 1e9}
_SCALED_NUMBER = rf"(?i)(?<![A-Za-z_\d.])(\d+(?:\.\d+)?)(?:({'|'.join(_SCALES)})\b)?"
# A column with fewer values than this is a category, whose values are seldom words by chance.
_CATEGORY_VALUES = 60
# "Lines" and "files" say what is counted, and a line's text is matched in part.
_LINE_COLUMNS = ("text", "message", "file", "line")
# To name a column with these values is to ask for the rows where it holds.
_FLAG_VALUES = {"yes", "no", "y", "n", "true", "false", "t", "f", "x", "ja", "nein", "是", "否"}


class Mentions(NamedTuple):
    question: str
    # By column: the values that the question spells out, which a query has to use.
    values: dict[str, list[str]]
    # By column: values that it may mean, as `vans` may mean `van`, and `Monday` `Mon`.
    likely_values: dict[str, list[str]]
    columns: list[str]
    numbers: set[float]
    # The columns of text that it names without any of their values, as in "per user".
    possible_groups: list[str]
    # The days that it names, as `2024-02-01`.
    days: list[str]
    # For each other number, and each month: the columns, or parts of a date, that it may be about.
    comparable: dict[float, list[str]]
    # The columns that may be compared with a number that it writes as a word, or with 0.
    small_columns: list[str]
    # The SQL function of the one kind of average that it names, if no column has that name.
    average: str | None


def mentions_in(question: str, table: Table, queries: Queries) -> Mentions:
    """Blocking."""
    skipped = _LINE_COLUMNS if table.name == LINES_TABLE else ()
    columns = [column for column in table.facts.columns if column.name not in skipped]
    named = _named(question, [column.name for column in columns])
    spelled, likely = [], []
    for column in (column for column in columns if column.type == "TEXT"):
        is_category = column.other_values < _CATEGORY_VALUES
        for value in _values_within(question, table.name, column.name, queries):
            # A word that names a column is a value only by chance.
            is_telling = new_terms(value, " ".join(named)) and _is_telling(question, value)
            is_code = value.isupper() and value != "I" and not question.startswith(f"{value} ")
            in_any_case = is_category and len(value) > 3
            if (is_telling or is_code) and _has_words(question, value, in_any_case):
                spelled.append((column.name, value))
            elif (is_telling and not new_terms(value, question)) or (
                is_category and _starts_a_word(question, value)
            ):
                likely.append((column.name, value))
    values = [value for _, value in spelled]
    numbers = numbers_in(re.sub(r"(?<=\d),(?=\d{3}\b)", "", question))
    with_values = {name for name, _ in (*spelled, *likely)}
    groups = [
        column.name
        for column in columns
        if column.type == "TEXT"
        and column.name in set(named) - with_values
        and not {value.lower() for value in column.values} <= _FLAG_VALUES
    ]
    days, comparable = _days_and_numbers(question, values, named, table, queries)
    small = _where_true("min({}) <= 12", table.names_of("BIGINT"), table, queries)
    average = _average_in(question, table)
    found = Mentions(question, {}, {}, named, numbers, groups, days, comparable, small, average)
    for pairs, by_column in ((spelled, found.values), (likely, found.likely_values)):
        for name, value in pairs:
            if not _is_only_a_part(value, values, question):
                by_column.setdefault(name, []).append(value)
    return found


def _days_and_numbers(
    question: str, values: list[str], named: list[str], table: Table, queries: Queries
) -> tuple[list[str], dict[float, list[str]]]:
    dates = table.names_of("DATE", "TIMESTAMP")
    for value in values:
        question = re.sub(re.escape(value), " ", question, flags=re.IGNORECASE)
    for month, name in enumerate(calendar.month_name[1:] if dates else (), 1):
        for day in (rf"{name} (?P<day>\d\d?)\w*,?", rf"(?P<day>\d\d?)\w* (?:of )?{name}"):
            question = re.sub(rf"\b{day} (?P<year>\d{{4}})", rf"\g<year>-{month}-\g<day>", question)
    days = ["{}-{:0>2}-{:0>2}".format(*parts) for parts in re.findall(_DAY, question)]
    question = re.sub(rf"{_DAY}|(?<=\d),(?=\d{{3}}\b)", "", question)
    numeric = table.names_of("BIGINT", "DOUBLE")
    in_names = numbers_in(" ".join(one.name for one in table.facts.columns).replace("_", " "))
    comparable: dict[float, list[str]] = {}
    for digits, scale in re.findall(_SCALED_NUMBER, question):
        number = float(digits) * _SCALES.get(scale.lower(), 1)
        reaches = f"{number} BETWEEN min({{0}}) AND max({{0}})"
        likeliest = _where_true(reaches, numeric, table, queries)
        if years := _where_true(reaches.format("year({0})"), dates, table, queries):
            likeliest = [name for name in likeliest if name in named or "year" in name]
            likeliest += [f"year({name})" for name in years if number.is_integer()]
        if number not in in_names and (terms := likeliest or numeric):
            comparable[number] = terms
    months = [f"month({name})" for name in dates] + [name for name in numeric if name == "month"]
    for month, name in enumerate(calendar.month_name[1:] if months else (), 1):
        if re.search(rf"\b{name}\b", question):
            comparable.setdefault(month, months)
    return days, comparable


def _average_in(question: str, table: Table) -> str | None:
    headings = " ".join(column.name for column in table.facts.columns)
    found = [
        name for name, words in _AVERAGES.items() if re.search(rf"(?i)\b({words})\b", question)
    ]
    return found[0] if len(found) == 1 and not re.search(_AVERAGES[found[0]], headings) else None


def _where_true(test: str, names: list[str], table: Table, queries: Queries) -> list[str]:
    """The columns for which a test of the whole column holds. It has `{0}` for the column."""
    tests = ", ".join(test.format(f'"{name}"') for name in names)
    results = queries.column(f'SELECT [{tests}] FROM "{table.name}"')[0] if names else []
    return list(compress(names, results))


def _named(question: str, names: list[str]) -> list[str]:
    """The columns with all their words in the question. "Net price" doesn't name `price` too."""
    asked, *words = map(set, stems([question, *names]))
    found = {name: own for name, own in zip(names, words, strict=True) if own <= asked}
    return [
        name
        for name, own in found.items()
        if _is_telling(question, name) and not any(own < other for other in found.values())
    ]


def _is_telling(question: str, text: str) -> bool:
    """Whether they share a word other than those that any question has, such as "many"."""
    # The search does use such words if a query has no others, so it is given one.
    return bool(rank_texts(f"{question} zzz", [text]))


def _values_within(question: str, table: str, column: str, queries: Queries) -> list[str]:
    value = f'"{column}"::TEXT'
    rows = f'FROM "{table}" WHERE contains({literal(question.lower())}, lower({value}))'
    values = f"SELECT DISTINCT {value} {rows} ORDER BY 1 LIMIT {_MAX_VALUES}"
    return [value for value in queries.column(values) if not re.fullmatch(r"\d{0,2}", value)]


def _has_words(question: str, value: str, in_any_case: bool) -> bool:
    """Scripts without spaces have no word boundary, so only Latin letters count as one word."""
    words = rf"(?<![A-Za-zÀ-ž\d'’]){re.escape(value)}(?![A-Za-zÀ-ž\d])"
    return bool(re.search(words, question, re.IGNORECASE if in_any_case else re.NOFLAG))


def _starts_a_word(question: str, value: str) -> bool:
    return len(value) > 2 and bool(re.search(rf"(?i)\b{re.escape(value)}\w{{3}}", question))


def _is_only_a_part(value: str, spelled: list[str], question: str) -> bool:
    """As York is in a question about New York."""
    rest = question.lower()
    for longer in (other for other in spelled if len(other) > len(value)):
        rest = rest.replace(longer.lower(), " ")
    return value.lower() not in rest


def numbers_in(text: str) -> set[float]:
    return set(map(float, re.findall(r"(?<![A-Za-z_\d.])\d+(?:\.\d+)?", text)))
