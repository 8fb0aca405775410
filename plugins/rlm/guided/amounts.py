"""Numbers in lines, compared and added up by the host: a small model can do neither."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ..context.terms import root
from . import english
from .passages import Passage

# 1,840.50 and 1,840 have a thousands mark; 12,50 and 1.840,50 have a decimal comma.
_NUMBER = r"-?(?:\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?)"
_WHOLE_NUMBER = rf"({_NUMBER})(?![-:/.,]?\d)"
_TESTS = {"above": operator.gt, "below": operator.lt, "least": operator.ge, "most": operator.le}


def number_of(written: str) -> Decimal:
    if "," in written and not re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", written):
        return Decimal(written.replace(".", "").replace(",", "."))
    return Decimal(written.replace(",", ""))


def amount(line: Passage, label: str, unit: str = "") -> Decimal | None:
    """The number in the column of that name or right after that word, or else before the unit."""
    gap = r"[^:;]*: " if line.labelled else r"\w*[ :=]+"
    patterns = [rf"\b{re.escape(root(label))}{gap}[^\w\s-]?{_WHOLE_NUMBER}"] if label else []
    patterns += [rf"(?<![\w.,]){_WHOLE_NUMBER} ?{re.escape(root(unit))}"] if unit else []
    found = (re.search(pattern, line.reading, re.IGNORECASE) for pattern in patterns)
    return next((number_of(match[1]) for match in found if match), None)


class Comparison(NamedTuple):
    """Such as "a price over 50", or "took more than 3 seconds"."""

    text: str
    label: str
    unit: str
    test: Callable[[Decimal, Decimal], bool]
    limit: Decimal

    @classmethod
    def of(cls, asked: str) -> Comparison | None:
        if not (found := english.COMPARISON.search(asked)):
            return None
        words = re.findall(r"[^\W\d_]+", asked[: found.start()])
        label = next((w for w in reversed(words) if w.lower() not in english.FUNCTION_WORDS), "")
        unit = re.match(r" ?([^\W\d_]*)", asked[found.end() :])
        test = next(test for name, test in _TESTS.items() if found[name])
        limit = re.match(_NUMBER, found["limit"])
        assert unit and limit
        named = unit[1] * (unit[1] not in english.FUNCTION_WORDS)
        return cls(f"{found[0]} {named}".strip(), label, named, test, number_of(limit[0]))

    def holds(self, line: Passage) -> bool | None:
        """None if the line has no such number."""
        value = amount(line, self.label, self.unit)
        return None if value is None else self.test(value, self.limit)


@dataclass
class Column:
    """The numbers under one name in the rows of a table."""

    name: str
    count: int = 0
    total: Decimal = Decimal(0)
    lowest: tuple[Decimal, Passage] | None = None
    highest: tuple[Decimal, Passage] | None = None

    def add(self, line: Passage) -> None:
        if line.labelled and (value := amount(line, self.name)) is not None:
            self.count, self.total = self.count + 1, self.total + value
            self.lowest = min(self.lowest or (value, line), (value, line))
            self.highest = max(self.highest or (value, line), (value, line))
