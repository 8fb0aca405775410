"""Telling a table's own total rows from its data, so that nothing is counted twice."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# These are also ratings and categories.
_MEANS = "overall|average|mean|durchschnitt|mittelwert"
_BALANCES = (
    "(?:opening|closing|ending) balance|(?:balance )?(?:brought|carried) forward"
    "|(?:anfangs|end|schluss)saldo|(?:alter |neuer )?kontostand"
)
_WORDS = (
    "(?:sub|grand|sous)?[ -]?total(?:s|e|es|t)?|totaal|sum|summa|suma|somme|razem|celkem|yhteensä"
    f"|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis|eindtotaal"
    f"|{_MEANS}|{_BALANCES}"
    "|итого|всего|合计|总计|小计|合計|総計|總計|小計|합계"
)
# These start a total's label, as in `All areas`, but those of many other rows too.
_HINTS = "all|alle|count"
_HAS_WORD = f"(?i)^[*= ]*(?:{_WORDS})(?:$|[ :：(*])| (?:{_WORDS})[:：* ]*$"
# Both Python and DuckDB run this pattern.
MENTIONS_TOTAL = f"{_HAS_WORD}|^(?:{_HINTS})(?:$|[ :])"
_IS_TOTAL = re.compile(rf"\W*(?:{_WORDS})\W*", re.IGNORECASE)


class PossibleTotal(NamedTuple):
    row: int
    line: int | None
    cells: list[str]
    # Its cells that aren't numbers, blank ones too.
    labels: list[str]
    # One for each column of numbers.
    numbers: Sequence[float | None]
    # The rows between it and the candidate before it, which are all data.
    rows_between: float
    sums_between: Sequence[float]


class _Sums:
    def __init__(self, width: int) -> None:
        self.rows, self._sums = 0.0, [0.0] * width

    def add(self, rows: float, numbers: Sequence[float | None]) -> None:
        self.rows += rows
        self._sums = [total + (n or 0) for total, n in zip(self._sums, numbers, strict=True)]

    def are(self, row: PossibleTotal, times: int = 1) -> bool:
        """Whether a row's numbers are these sums. A column of rates or prices need not be."""
        pairs = self._beside(row.numbers)
        # Each row may have been rounded by half, and the total too.
        rounding = (self.rows + 1) / 2 if _has_total_word(row) else 0
        equal = sum(
            math.isclose(n * times, total, abs_tol=max(0.011, min(rounding, abs(n) / 100)))
            for n, total in pairs
            if n
        )
        # Any other row, such as an order with no coupon, may match in one column by chance.
        is_set_apart = _has_total_word(row) or (_has_no_label(row) and not row.cells[0])
        return equal > 0 and equal >= len(pairs) * (1 / 3 if is_set_apart else 2 / 3)

    def have_means(self, numbers: Sequence[float | None], within: float = 0.005) -> bool:
        pairs = self._beside(numbers)
        equal = sum(math.isclose(n * self.rows, total, rel_tol=within) for n, total in pairs)
        return self.rows > 1 and equal * 2 > len(pairs)

    def _beside(self, numbers: Sequence[float | None]) -> list[tuple[float, float]]:
        pairs = zip(numbers, self._sums, strict=True)
        return [(n, total) for n, total in pairs if n is not None and total]


def total_rows(
    candidates: Sequence[PossibleTotal], is_json: bool
) -> Iterator[tuple[PossibleTotal, bool]]:
    """Each row that is or may be a total, and whether that is certain.

    The first and the last row are candidates. Where many rows of data have no label, some equal
    the sum of those above by chance.
    """
    found = list(_by_signs(candidates, is_json))
    unlabelled = {one.row for one in candidates[:-1] if _has_no_label(one)}
    are_data = sum(one.row in unlabelled for one, _ in found) < len(unlabelled) * 0.8
    return (pair for pair in found if not (are_data and pair[0].row in unlabelled))


def _by_signs(
    candidates: Sequence[PossibleTotal], is_json: bool
) -> Iterator[tuple[PossibleTotal, bool]]:
    """Find the totals, each judged by itself.

    A firm may be called Total, and 5 and 10 may be followed by 15. So a total needs two signs of
    these three: its label, its place and its numbers. A JSON record's place says nothing.
    """
    width = len(candidates[0].numbers) if candidates else 0
    whole, above, section = _Sums(width), _Sums(width), _Sums(width)
    for one in candidates:
        whole.add(one.rows_between, one.sums_between)
        whole.add(1, one.numbers)
    # The footer is the run of labelled rows that ends the table.
    footer = len(candidates)
    while footer and _is_bare_total(candidates[footer - 1].labels):
        footer -= 1
        if candidates[footer].rows_between:
            break
    means = [one.row for one in candidates if _has_label(one, _MEANS)]
    last_total = None
    for at, one in enumerate(candidates):
        above.add(one.rows_between, one.sums_between)
        section.add(one.rows_between, one.sums_between)
        is_labelled = _has_total_word(one)
        # A row of data may well repeat the numbers of the one above it.
        fewest = 1 if is_labelled and sum(map(bool, one.labels)) < 4 else 2
        is_sum = any(sums.rows >= fewest and sums.are(one) for sums in (above, section))
        # A total at the top is half of the sum of all the rows.
        is_top_sum = not above.rows and whole.rows > 2 and whole.are(one, 2)
        is_last = at == len(candidates) - 1
        is_bare = _is_bare_total(one.labels)
        is_mean = any(sums.have_means(one.numbers) for sums in (above, section))
        if is_json:
            is_total = is_labelled and (is_sum or is_top_sum)
        elif is_bare and _has_label(one, _MEANS):
            # Blank cells make the rows' mean differ from a spreadsheet's.
            is_near = above.have_means(one.numbers, 0.25) or not any(one.numbers)
            ends_table = at >= footer and len(means) == 1 and is_near
            is_total = is_sum or is_top_sum or is_mean or ends_table or last_total == one.row - 1
        elif is_bare:
            is_total = is_sum or at >= footer or not all(one.labels) or whole.are(one, 2)
        elif is_labelled:
            names_mean = any(re.search(rf"(?i)\b(?:{_MEANS})\b", label) for label in one.labels)
            is_total = is_sum or is_top_sum or (is_mean and names_mean and not all(one.labels))
        elif any(re.search(MENTIONS_TOTAL, label) for label in one.labels):
            is_total = is_top_sum or (is_sum and (is_last or not all(one.labels)))
        else:
            is_total = is_sum and _has_no_label(one)
        if is_total:
            yield one, True
            section, last_total = _Sums(width), one.row
            continue
        looks_like_one = (is_bare and not all(one.labels)) or _has_label(one, _BALANCES)
        sums_many = (is_last and is_sum and above.rows > 2) or (is_top_sum and whole.rows > 3)
        if looks_like_one or sums_many or (is_last and is_labelled):
            yield one, False
        above.add(1, one.numbers)
        section.add(1, one.numbers)


def _has_total_word(row: PossibleTotal) -> bool:
    return any(re.search(_HAS_WORD, label) for label in row.labels)


def _has_no_label(row: PossibleTotal) -> bool:
    return bool(row.labels) and not any(row.labels)


def _has_label(row: PossibleTotal, words: str) -> bool:
    return any(re.fullmatch(rf"(?i)\W*(?:{words})\W*", label) for label in row.labels)


def _is_bare_total(labels: Sequence[str]) -> bool:
    written = set(filter(None, labels))
    return len(written) == 1 and all(map(_IS_TOTAL.fullmatch, written))
