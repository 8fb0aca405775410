"""The values, columns and numbers of a table that a question has among its words."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator
from typing import NamedTuple

from chi.plugin.search import rank_texts, stems

from ..tables.catalog import Table
from ..tables.convention import literal
from ..tables.loading import Column
from ..tables.queries import Queries
from ..tables.text_lines import LINES_TABLE
from .quotes import digits_joined, new_terms

_MAX_VALUES = 300
_AVERAGES = {"AVG": "avg|average|mean", "MEDIAN": "median"}
_AMOUNT_WORD = r"\d|(?:avg|average|mean|median|total)$"
# A column with fewer values than this is a category, whose values are seldom words by chance.
_CATEGORY_VALUES = 60
# "Lines" and "files" say what is counted, and a line's text is matched in part.
_LINE_COLUMNS = ("text", "message", "file", "line")
_EVERYDAY = ("yes", "no", "average", "total")
_YES = ("yes", "y", "true", "t", "x", "1", "ja", "是")
_NO = ("no", "n", "false", "f", "0", "nein", "否")


class Mentions(NamedTuple):
    question: str
    # By column: the values that the question spells out.
    values: dict[str, list[str]]
    # By column: those, and values that it may mean, as `vans` may mean `van`, and `Monday` `Mon`.
    likely_values: dict[str, list[str]]
    # By column: the question's words, as stems, that the column's name has.
    words: dict[str, set[str]]
    # The columns whose whole names it has.
    columns: list[str]
    # Its numbers, except those that belong to a value or to the name of a column or the table.
    numbers: set[float]
    # For each column of `words` that holds yes or no: those two values, as SQL.
    flags: dict[str, list[str]]
    # The SQL function of the one kind of average that it names, if no column has that name.
    average: str | None
    # Its words that are neither everyday ones nor those of a column's name.
    other_words: list[str]
    # The columns of `words` that it names first.
    first_columns: set[str]


def mentions_in(question: str, table: Table, queries: Queries) -> Mentions:
    """Blocking."""
    skipped = _LINE_COLUMNS if table.name == LINES_TABLE else ()
    columns = [column for column in table.facts.columns if column.name not in skipped]
    words, named = _columns_in(question, [column.name for column in columns])
    texts = [column for column in columns if column.type == "TEXT"]
    found = sorted(_values_in(question, table, texts, named, queries))
    spelled = [value for _, _, value, is_spelled in found if is_spelled]
    in_names = re.findall(r"\d+", " ".join([*spelled, *words, table.name]))
    numbers = numbers_in(question) - set(map(float, in_names))
    linked, telling = set[str]().union(*words.values()), _telling_words(question)
    stemmed = dict(zip(telling, stems(telling), strict=True))
    others = [w for w in stemmed if linked.isdisjoint(stemmed[w]) and not re.match(_AMOUNT_WORD, w)]
    earliest = next((one for terms in stemmed.values() for one in terms if one in linked), "")
    first = {name for name in words if earliest in words[name]}
    average = _average_in(question, table)
    asked = Mentions(question, {}, {}, words, named, numbers, {}, average, others, first)
    for _, name, value, is_spelled in found:
        if not _is_only_a_part(value, spelled, question):
            asked.likely_values.setdefault(name, []).append(value)
            if is_spelled:
                asked.values.setdefault(name, []).append(value)
    for column in (column for column in columns if column.name in words and column.values):
        if all(value.lower() in _YES + _NO for value in column.values):
            pair = sorted(column.values, key=lambda value: value.lower() in _NO)
            asked.flags[column.name] = list(map(literal, pair)) if column.type == "TEXT" else pair
    return asked


def _values_in(
    question: str, table: Table, columns: list[Column], named: list[str], queries: Queries
) -> Iterator[tuple[int, str, str, bool]]:
    """Each one's place in the question, its column, itself, and whether it is spelled out."""
    # The categories come first, so that a cat is a species and not a pet called Cat.
    taken = set(calendar.month_name if table.date_columns else ())
    for column in sorted(columns, key=lambda column: column.other_values):
        is_category = column.other_values < _CATEGORY_VALUES
        within = f'contains({literal(question.lower())}, lower("{column.name}"::TEXT))'
        for value in queries.values(table.name, column.name, within, _MAX_VALUES):
            # Among names, such as those of car models, a number is a value only by chance.
            is_among_numbers = len(value) > 2 and all(one[:1].isdigit() for one in column.values)
            is_everyday = value.lower() in _EVERYDAY or (value in taken and not is_category)
            is_chance = is_everyday and column.name not in named
            if not value or is_chance or (value.isdigit() and not is_among_numbers):
                continue
            # A word that names a column is one only by chance too.
            is_telling = new_terms(value, " ".join(named)) and _is_telling(question, value)
            is_code = value.isupper() and value != "I" and not question.startswith(f"{value} ")
            in_any_case = is_category and len(value) > 3
            is_spelled = bool(is_telling or is_code) and _has_words(question, value, in_any_case)
            is_inflected = is_telling and len(value) > 2 and not new_terms(value, question)
            is_cut = len(value) > 2 and re.search(rf"(?i)\b{re.escape(value)}\w{{3}}", question)
            if is_spelled or is_inflected or (is_category and is_cut):
                taken.add(value)
                yield question.lower().find(value.lower()), column.name, value, is_spelled


def _average_in(question: str, table: Table) -> str | None:
    headings = " ".join(column.name for column in table.facts.columns)
    found = [sql for sql, words in _AVERAGES.items() if re.search(rf"(?i)\b({words})\b", question)]
    return found[0] if len(found) == 1 and not re.search(_AVERAGES[found[0]], headings) else None


def _columns_in(question: str, names: list[str]) -> tuple[dict[str, set[str]], list[str]]:
    """`Mentions.words` and `Mentions.columns`. "Net price" doesn't name `price` too."""
    spaced = (re.sub(r"(\d+)", r" \1 ", name.removesuffix("_column")) for name in names)
    asked, *headings = stems([" ".join(_telling_words(question)), *spaced])
    found, whole = {}, []
    for name, parts in zip(names, headings, strict=True):
        matches = [{word for word in asked if is_same_word(word, part)} for part in parts]
        if own := set[str]().union(*matches):
            found[name] = own
            whole += [name] if all(matches) else []
    return found, [name for name in whole if not any(found[name] < found[one] for one in whole)]


def is_same_word(word: str, part: str) -> bool:
    """A heading may have `temp` for temperature, `qty` for quantity, and `dailyhigh` for high."""
    short, long = sorted((word, part), key=len)
    is_contraction = word[:1] == part[:1] and re.search("[b-df-hj-np-tv-z]{2}$", part)
    letters = iter(word)
    skips_letters = bool(is_contraction) and all(letter in letters for letter in part)
    is_shortened = len(short) > 2 and (long.startswith(short) or skips_letters)
    is_compound = (len(word) > 3 and word in part) or (len(part) > 4 and word.endswith(part))
    return word == part or is_shortened or is_compound


def _telling_words(question: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", question.lower()) if _is_telling(word, word)]


def _is_telling(question: str, text: str) -> bool:
    """Whether they share a word other than those that any question has, such as "many"."""
    # The search does use such words if a query has no others, so it is given one.
    return bool(rank_texts(f"{question} zzz", [text]))


def _has_words(question: str, value: str, in_any_case: bool) -> bool:
    """Scripts without spaces have no word boundary, so only Latin letters count as one word."""
    words = rf"(?<![A-Za-zÀ-ž\d'’]){re.escape(value)}(?![A-Za-zÀ-ž\d])"
    return bool(re.search(words, question, re.IGNORECASE if in_any_case else re.NOFLAG))


def _is_only_a_part(value: str, spelled: list[str], question: str) -> bool:
    """As York is in a question about New York."""
    rest = question.lower()
    for longer in (other for other in spelled if len(other) > len(value)):
        rest = rest.replace(longer.lower(), " ")
    return value.lower() not in rest


def numbers_in(text: str) -> set[float]:
    return set(map(float, re.findall(r"(?<![A-Za-z_\d.])\d+(?:\.\d+)?", digits_joined(text))))


def scaled(number: float) -> set[float]:
    """What a number may stand for, as in 20%, 5k and 2 million."""
    return {number, *(round(number * factor, 9) for factor in (0.01, 1e3, 1e6, 1e9))}
