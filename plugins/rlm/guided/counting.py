"""A tally as an answer: the number, how it was reached, and the lines behind it."""

from __future__ import annotations

import re

from chi.plugin.helpers import plural

from . import english
from .passages import Finding, verbatim
from .tally import Tally

_LINES_CITED, _LINES_LISTED = 10, 200


def counted(found: Tally, asked: str, judged: int = 0) -> Finding:
    """`judged` is how many lines a model has chosen these from."""
    lines, number, unit = found.first_lines, found.lines, "line"
    if english.PER_FILE.search(asked):
        lines, number, unit = list(found.first_of_file.values()), len(found.first_of_file), "file"
    elif english.PER_OCCURRENCE.search(asked):
        number, unit = found.occurrences, "occurrence"
    counting = bool(english.COUNT.search(asked))
    if not number:
        return Finding("0\n\n" * counting + f"Nothing was found{_having(found)}.", [])
    shown = lines[: _LINES_CITED if counting else _LINES_LISTED]
    method = plural(number, unit) + _having(found)
    if judged:
        method += f" that the model judged to fit, of {judged:,}"
    else:
        method += _unapplied(found)
    whole = len(shown) == (number if unit == "file" else found.lines)
    method += ":" if whole else f". The first {len(shown)}:"
    return Finding(f"{number}\n\n{method}" if counting else method, shown)


def commonest(found: Tally) -> Finding | None:
    """None if no line comes twice: then there is nothing to rank but meanings."""
    ranked = found.kinds.most_common(_LINES_CITED)
    if not ranked or ranked[0][1] < 2 or found.unsettled:
        return None
    counts = ", ".join(f"{count:,}" for _, count in ranked)
    method = f"Of {plural(found.lines, 'line')}{_having(found)}, these are the commonest"
    text = f"{method}, if numbers are ignored. In order, they come {counts} times:"
    return Finding(text, [found.first_of_kind[kind] for kind, _ in ranked])


def aggregated(found: Tally, asked: str) -> Finding | None:
    """None unless a table has that column."""
    column, wanted = found.column, english.AGGREGATE.search(asked)
    if not (wanted and column and column.lowest and column.highest):
        return None
    rows = f"{plural(column.count, 'row')}{_having(found)}{_unapplied(found)}"
    if wanted["highest"] or wanted["lowest"]:
        value, row = column.highest if wanted["highest"] else column.lowest
        answer = verbatim(row.labelled) if english.WHICH.search(asked) else value
        return Finding(f"{answer}\n\nThe {wanted[0]} of {rows}:", [row])
    value = column.total if wanted["total"] else round(column.total / column.count, 4).normalize()
    shown = [line for line in found.first_lines if line.labelled][:_LINES_CITED]
    ending = ":" if len(shown) == column.count else f". The first {len(shown)}:"
    return Finding(f"{value:f}\n\nThe {wanted[0]} of {rows}{ending}", shown)


def states_a_number(found: Tally, asked: str) -> bool:
    """As "412 beds" does. Then the question may be after that, and not after a count."""
    nouns = english.COUNTED.search(asked)
    starts = "|".join(word[:4] for word in re.findall(r"\w+", nouns[1] if nouns else "")[:2])
    stated = re.compile(rf"(?i)(?<![\w-])(?:{english.NUMBER}) (?:\w+ )?(?:{starts})")
    return bool(starts) and all(stated.search(line.text) for line in found.first_lines[:20])


def _unapplied(found: Tally) -> str:
    return f". The search could not apply “{'”, “'.join(found.unsettled)}”" * bool(found.unsettled)


def _having(found: Tally) -> str:
    return f" with {' and '.join(found.conditions)}" if found.conditions else ""
