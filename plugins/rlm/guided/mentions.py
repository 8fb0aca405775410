"""The values, columns and numbers of a table that a question has among its words."""

from __future__ import annotations

import calendar
import re
from typing import NamedTuple

from chi.plugin.search import rank_texts, stems

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.queries import Queries
from ..tables.text_lines import LINES_TABLE
from .quotes import digits_joined, new_terms

_MAX_VALUES = 300
_AVERAGES = {"AVG": "avg|average|mean", "MEDIAN": "median"}
# A column with fewer values than this is a category, whose values are seldom words by chance.
_CATEGORY_VALUES = 60
# "Lines" and "files" say what is counted, and a line's text is matched in part.
_LINE_COLUMNS = ("text", "message", "file", "line")
_FLAG_VALUES = {"yes", "no", "y", "n", "true", "false", "t", "f", "x", "ja", "nein", "是", "否"}


class Mentions(NamedTuple):
    question: str
    # By column: the values that the question spells out, which a query has to use.
    values: dict[str, list[str]]
    # By column: values that it may mean, as `vans` may mean `van`, and `Monday` `Mon`.
    likely_values: dict[str, list[str]]
    columns: list[str]
    numbers: set[float]
    # The columns of text that it names without any of their values, as in "per user", but flags.
    possible_groups: list[str]
    # The named columns that hold yes or no. To name one is to ask for the rows where it holds.
    flags: list[str]
    # The SQL function of the one kind of average that it names, if no column has that name.
    average: str | None


def mentions_in(question: str, table: Table, queries: Queries) -> Mentions:
    """Blocking."""
    skipped = _LINE_COLUMNS if table.name == LINES_TABLE else ()
    columns = [column for column in table.facts.columns if column.name not in skipped]
    months = (name[:3] for name in calendar.month_name[1:] if name in question)
    doers = re.findall(r"\b(\w{3,}e)rs?\b", question)
    worded = " ".join([question, *months, *doers])  # A column may be `oct`, or `smoke` for smokers.
    named = _named(worded, [column.name for column in columns])
    texts = [column for column in columns if column.type == "TEXT"]
    spelled, likely = [], []
    for column in texts:
        is_category = column.other_values < _CATEGORY_VALUES
        within = f'contains({literal(question.lower())}, lower("{column.name}"::TEXT))'
        for value in queries.values(table.name, column.name, within, _MAX_VALUES):
            # Among names, such as those of car models, a number is a value only by chance.
            is_among_numbers = len(value) > 2 and all(one[:1].isdigit() for one in column.values)
            if not value or (value.isdigit() and not is_among_numbers):
                continue
            # A word that names a column is one only by chance too.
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
    numbers = numbers_in(digits_joined(question))
    bare = [c for c in texts if c.name in set(named) - {name for name, _ in (*spelled, *likely)}]
    flags = [c.name for c in bare if {value.lower() for value in c.values} <= _FLAG_VALUES]
    groups = [c.name for c in bare if c.name not in flags]
    flags += [c.name for c in columns if c.name in named and sorted(c.values) == ["0", "1"]]
    found = Mentions(question, {}, {}, named, numbers, groups, flags, _average_in(question, table))
    for pairs, by_column in ((spelled, found.values), (likely, found.likely_values)):
        for name, value in pairs:
            if not _is_only_a_part(value, values, question):
                by_column.setdefault(name, []).append(value)
    return found


def _average_in(question: str, table: Table) -> str | None:
    headings = " ".join(column.name for column in table.facts.columns)
    found = [sql for sql, words in _AVERAGES.items() if re.search(rf"(?i)\b({words})\b", question)]
    return found[0] if len(found) == 1 and not re.search(_AVERAGES[found[0]], headings) else None


def _named(question: str, names: list[str]) -> list[str]:
    """The columns with all their words in the question. "Net price" doesn't name `price` too."""
    asked, *words = map(set, stems([question, *(n.removesuffix("_column") for n in names)]))
    found = {name: own for name, own in zip(names, words, strict=True) if own <= asked}
    longest = (name for name in found if not any(found[name] < other for other in found.values()))
    return [name for name in longest if _is_telling(question, name)]


def _is_telling(question: str, text: str) -> bool:
    """Whether they share a word other than those that any question has, such as "many"."""
    # The search does use such words if a query has no others, so it is given one.
    return bool(rank_texts(f"{question} zzz", [text]))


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
