"""Reading a table once into a Parquet file, with a record of what was odd about it."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from chi.plugin.helpers import one_line, plural

from ..threads import Check
from .columns import BLANKS, Habits, convention_of, decimal_marks, is_number
from .connection import Connection
from .convention import Convention, literal
from .headers import YEAR, sql_names
from .sources import SPREADSHEETS, TableSource
from .totals import MENTIONS_TOTAL, PossibleTotal, total_rows

_SAMPLE_ROWS = 1000
# DuckDB reads a larger CSV file itself, if all its rows have the same shape.
_DIRECT_BYTES = 1 << 20
# DuckDB's buffers must hold the longest row. Its own size for them would let memory grow to 1 GB.
_ROW_BYTES = 1 << 20
_ROWS_NAMED, _VALUES_SHOWN = 5, 8
_MAX_TOTAL_ROWS = 20_000
NUMERIC = ("BIGINT", "DOUBLE")
PARQUET = "FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 60000, WRITE_BLOOM_FILTER false"


@dataclass
class Column:
    name: str
    type: str
    # Its commonest values near the top of the table, and how many others there are.
    values: list[str] = field(default_factory=list)
    other_values: int = 0
    # What an answer that uses the column has to say.
    notes: list[str] = field(default_factory=list)
    blanks: int = 0


@dataclass
class TableFacts:
    columns: list[Column]
    rows: int
    # What every answer from the table has to say.
    notes: list[str] = field(default_factory=list)
    # The rows of the Parquet file that are not data.
    excluded: list[int] = field(default_factory=list)


class _NamedRows:
    """Counts rows of one kind, and keeps the first few to name them."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, line: int | None, cells: Sequence[str | None] | str) -> None:
        self.count += 1
        if len(self._first) < _ROWS_NAMED:
            text = cells if isinstance(cells, str) else ", ".join(filter(None, cells))
            place = f"line {line} " if line else ""
            self._first.append(f"{place}“{one_line(text, 80)}”")

    def notes(self, noun: str, what: str) -> list[str]:
        more = ", …" if self.count > len(self._first) else ""
        sentence = f"{plural(self.count, noun)} {what}: {', '.join(self._first)}{more}"
        return [sentence] if self.count else []


class TableLoader:
    def __init__(
        self, db: Connection, source: TableSource, target: Path, check: Check, is_day_first: bool
    ) -> None:
        """Temporary files go beside `target`. `is_day_first` settles a date such as 01/02/2024."""
        self._is_day_first = is_day_first
        self._db, self._source, self._target, self._check = db, source, target, check
        # DuckDB's own reader gives no line numbers.
        self._has_lines = False
        self._header = source.whole_header()
        headings = self._header.headings
        top = islice(source.data_rows(self._header), _SAMPLE_ROWS)
        with_blanks = [cells for _, cells in top if isinstance(cells, list)]
        rows = list(filter(any, with_blanks))
        self._is_sparse = not source.is_json and _is_sparse(with_blanks)
        # Trailing delimiters make columns with no heading and no cells.
        self._width = len(headings)
        while self._width > 1 and not any(
            row[self._width - 1 : self._width] > [""] for row in (headings, *rows)
        ):
            self._width -= 1
        self._headings = headings[: self._width]
        self._saved_width = len(rows[0]) if rows else 0
        self._misfits, self._remarks, self._bare = _NamedRows(), _NamedRows(), _NamedRows()
        self._units_row: list[str] = []
        self._row_bytes = _ROW_BYTES
        self._sample = [row for _, row in self._fitting(iter((0, row) for row in rows))]
        self._conventions = self._conventions_of(self._sample)
        if self._sample and self._gives_units(self._sample[0]):
            self._units_row = self._sample.pop(0)

    @property
    def _stored(self) -> str:
        rows = f"read_parquet({literal(str(self._target))}, file_row_number = true)"
        return rows if self._has_lines else f"(SELECT *, NULL::BIGINT AS line FROM {rows})"

    def load(self) -> TableFacts:
        text_file = self._target.with_suffix(".csv")
        if not self._store_directly(text_file):
            self._misfits, self._remarks, self._bare = _NamedRows(), _NamedRows(), _NamedRows()
            self._has_lines = True
            self._store(self._rewritten(text_file))
        text_file.unlink()
        return self._facts()

    def _gives_units(self, cells: list[str]) -> bool:
        """Whether the row below the headings has words, such as `kg`, where the numbers go."""
        pairs = zip(cells, self._conventions, strict=True)
        typed = [cell for cell, convention in pairs if convention.type != "TEXT"]
        has_words = any(cell.lower() not in BLANKS for cell in typed)
        has_digits = any(re.search(r"(?<![^\W_])\d", cell) for cell in typed)
        return has_words and not has_digits and (len(typed) > 1 or not cells[0])

    def _conventions_of(self, rows: list[list[str]]) -> list[Convention]:
        marks = decimal_marks([cell for row in rows[:100] for cell in row])
        table_mark = next(iter(marks)) if len(marks) == 1 else ""
        if self._source.is_json or self._source.path.lower().endswith(SPREADSHEETS):
            table_mark = table_mark or "."
        is_european = self._source.delimiter == ";"
        habits = Habits(table_mark, "," if is_european else ".", is_european or self._is_day_first)
        return [
            convention_of(heading, [row[at] for row in rows], habits)
            for at, heading in enumerate(self._headings)
        ]

    def _fitting(self, rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, list[str]]]:
        """The rows of data, each as wide as the header."""
        is_below_gap = False
        for line, cells in rows:
            is_below_gap = not any(cells) or (is_below_gap and not any(cells[1:]))
            if isinstance(cells, str) or any(cells[self._width :]):
                self._misfits.add(line, cells)
            elif self._is_remark(cells, is_below_gap) or (cells and cells == self._units_row):
                self._remarks.add(line, cells)
            elif any(cells) and cells[: self._width] != self._headings:
                if self._is_sparse and self._width > 2 and not any(cells[1:]):
                    self._bare.add(line, cells)
                yield line, (cells + [""] * self._width)[: self._width]

    def _is_remark(self, cells: list[str], is_below_gap: bool) -> bool:
        """Text in the first cell alone: a footnote, or the heading of a group of rows."""
        if self._source.is_json or self._width == 1 or any(cells[1:]) or not cells[0]:
            return False
        # A number is data, unless it may be a year above a group of rows.
        if is_number(cells[0]) and len(cells) > 1 and len(cells[0]) != 4:
            return False
        is_narrow = self._width == 2
        if not (is_narrow or (self._is_sparse and not is_below_gap)) or len(cells) == 1:
            return True
        return cells[0].count(" ") > (2 if is_narrow else 5) or ":" in cells[0]

    def _store_directly(self, text_file: Path) -> bool:
        source = self._source
        is_plain = self._width > 1 and self._saved_width == self._width and not self._is_sparse
        if not (source.delimiter and source.entry.size > _DIRECT_BYTES and is_plain):
            return False
        first_line = next(source.data_rows(self._header))[0]
        with text_file.open("wb") as file:
            for block in source.entry.blocks():
                # DuckDB silently drops a last line that is longer than its buffer.
                if len(block) > _ROW_BYTES // 8 and b"\n" not in block:
                    return False
                file.write(block)
        from duckdb import InvalidInputException, NotImplementedException

        try:
            self._store(self._reader(text_file, source.delimiter, first_line - 1))
        except (InvalidInputException, NotImplementedException):
            return False
        # Footnotes, blank rows, repeated headers and padded numbers are left to the slower way.
        odd = [[cell or "" for cell in row[2]] for row in self._odd_rows(_MAX_TOTAL_ROWS)]
        cleaned = ((0, [cell.strip() for cell in cells]) for cells in odd)
        return [cells for _, cells in self._fitting(cleaned)] == odd

    def _rewritten(self, text_file: Path) -> str:
        with text_file.open("w", newline="", encoding="utf-8", errors="replace") as file:
            writer = csv.writer(file, lineterminator="\n")
            for line, cells in self._fitting(self._source.data_rows(self._header)):
                self._check()
                chars = writer.writerow([line, *cells])
                self._row_bytes = max(self._row_bytes, chars * 4)
        return self._reader(text_file, ",", 0)

    def _reader(self, file: Path, delimiter: str, skip: int) -> str:
        names = [f"c{at}" for at in range(self._width)]
        line = "line: 'BIGINT', " if self._has_lines else ""
        types = line + ", ".join(f"{name}: 'TEXT'" for name in names)
        # Trimming every cell would take as long as reading the file.
        cells = (
            f"CASE WHEN prefix({c}, ' ') OR suffix({c}, ' ') THEN nullif(trim({c}), '')"
            f" ELSE {c} END AS {c}"
            if convention.type == "TEXT"
            else c
            for c, convention in zip(names, self._conventions, strict=True)
        )
        return (
            f"SELECT {'line, ' if self._has_lines else ''}{', '.join(cells)}"
            f" FROM read_csv({literal(str(file))}, auto_detect = false, header = false,"
            f" skip = {skip}, delim = {literal(delimiter)}, quote = '\"', escape = '\"',"
            f" max_line_size = {self._row_bytes}, buffer_size = {self._row_bytes * 2},"
            f" columns = {{{types}}}, new_line = '\\n')"
        )

    def _store(self, reader: str) -> None:
        """Cells further down that don't fit may show that the sample was misread."""
        self._copy(reader)
        odd = [[(cell or "").strip() for cell in row[2]] for row in self._odd_rows(_SAMPLE_ROWS)]
        revised = self._conventions_of(self._sample + odd) if odd else self._conventions
        # Only odd rows were added, so they must not outvote a column's numbers.
        pairs = zip(revised, self._conventions, strict=True)
        revised = [old if new.type == "TEXT" else new for new, old in pairs]
        if revised != self._conventions:
            self._conventions = revised
            self._copy(reader)

    def _copy(self, reader: str) -> None:
        """Column `vN` has the values. A row that needs a second look keeps its text in `cells`."""
        numbered = list(enumerate(self._conventions))
        values = ", ".join(f"{c.sql.replace('@', f'c{at}')} AS v{at}" for at, c in numbered)
        odd = [_unreadable(at, f"c{at}") for at, c in numbered if c.type != "TEXT"]
        if labels := [f"c{at}" for at, c in numbered if c.type == "TEXT"]:
            odd += [f"{labels[0]} IS NULL", self._mentions_total(labels)]
        cells = ", ".join(f"c{at}" for at, _ in numbered)
        self._db.execute(
            f"COPY (SELECT COLUMNS('^(line|v[0-9]+)$'),"
            f" CASE WHEN {' OR '.join(odd)} THEN to_json([{cells}])::TEXT END AS cells"
            f" FROM (SELECT *, {values} FROM ({reader})))"
            f" TO {literal(str(self._target))} ({PARQUET})"
        )

    def _mentions_total(self, labels: list[str]) -> str:
        """The pattern adds a third to a large file's time, so it is spared what rows it can be."""
        found = " OR ".join(f"regexp_matches({c}, {literal(MENTIONS_TOTAL)})" for c in labels)
        others = [f"c{at}" for at, c in enumerate(self._conventions) if c.type not in NUMERIC]
        sampled = {cell for row in self._sample for cell in row if not cell[:1].isdigit()}
        in_sample = any(map(re.compile(MENTIONS_TOTAL).search, sampled))
        if self._has_lines or len(others) < 3 or in_sample:
            return found
        # A total row doesn't fill three or more columns of labels and dates.
        return f"CASE WHEN {' OR '.join(f'{c} IS NULL' for c in others)} THEN {found} END"

    def _odd_rows(self, limit: int) -> list[Any]:
        return self._db.execute(
            f"SELECT file_row_number, line, cells::JSON::TEXT[] FROM {self._stored}"
            f" WHERE cells IS NOT NULL LIMIT {limit}"
        ).fetchall()

    def _facts(self) -> TableFacts:
        (count,) = self._db.execute(f"SELECT count(*) FROM {self._stored}").fetchall()[0]
        totals, doubtful = _NamedRows(), _NamedRows()
        excluded = []
        for candidate, is_certain in total_rows(self._candidates(count), self._source.is_json):
            (totals if is_certain else doubtful).add(candidate.line, candidate.cells)
            if is_certain:
                excluded.append(candidate.row)
        above = _NamedRows()
        for line, cells in islice(self._source.rows(), max(0, self._header.rows_above - 1)):
            if any(is_number(cell) and not YEAR.fullmatch(cell) for cell in cells[1:]):
                above.add(line, cells)
        notes = [
            *above.notes("row", "above the headings left out"),
            *totals.notes("total row", "left out"),
            *self._remarks.notes("row", "with no data left out"),
            *self._bare.notes("row", "with only a first cell counted"),
            *self._misfits.notes("row", "left out as unreadable"),
            *doubtful.notes("row", "counted that may be a total"),
        ]
        return TableFacts(self._columns(excluded), count - len(excluded), notes, excluded)

    def _candidates(self, count: int) -> list[PossibleTotal]:
        """The rows that may be totals: the odd ones, the first and the last."""
        numeric = [at for at, c in enumerate(self._conventions) if c.type in NUMERIC]
        if not (numeric and count):
            return []
        odd = {row: (line, cells) for row, line, cells in self._odd_rows(_MAX_TOTAL_ROWS)}
        found = []
        for row, numbers, between in self._sums_before(sorted({0, *odd, count - 1}), numeric):
            line, stored = odd.get(row) or self._cells_of(row)
            cells = [cell or "" for cell in stored]
            values = dict(zip(numeric, numbers, strict=True))
            labels = [
                cell
                for at, cell in enumerate(cells)
                if at not in values or (values[at] is None and cell and cell[0] != "=")
            ]
            found.append(PossibleTotal(row, line, cells, labels, numbers, between[0], between[1:]))
        return found

    def _sums_before(
        self, rows: list[int], numeric: list[int]
    ) -> Iterator[tuple[int, Sequence[float | None], Sequence[float]]]:
        """Each row's numbers; and the count and the sums of the rows since the one before it."""
        listed = f"(SELECT unnest({rows}) AS stop)"
        own = f"SELECT file_row_number, {', '.join(f'v{at}' for at in numeric)} FROM {self._stored}"
        numbers = self._db.execute(f"{own} WHERE file_row_number IN {listed} ORDER BY 1").fetchall()
        sums = ", ".join(f"coalesce(sum(v{at}), 0)::DOUBLE" for at in numeric)
        # A join on ranges sorts the whole table, which the rows at its ends don't need.
        if len(rows) <= 2:
            above = f"{self._stored} WHERE file_row_number BETWEEN 1 AND {rows[-1] - 1}"
            before = f"{rows[-1]} AS stop, count(*), {sums} FROM {above}"
        else:
            before = (
                f"stop, count(*), {sums} FROM {self._stored} ASOF JOIN {listed}"
                " ON file_row_number <= stop WHERE file_row_number < stop GROUP BY stop"
            )
        between = {row[0]: row[1:] for row in self._db.execute(f"SELECT {before}").fetchall()}
        for row, *values in numbers:
            yield row, values, between.get(row, [0] * (len(numeric) + 1))

    def _cells_of(self, row: int) -> tuple[int, list[str]]:
        values = ", ".join(f"v{at}::TEXT" for at in range(self._width))
        query = f"SELECT line, [{values}] FROM {self._stored} WHERE file_row_number = {row}"
        line, cells = self._db.execute(query).fetchall()[0]
        return line, cells

    def _names(self) -> list[str]:
        first, *others = self._headings
        # R, pandas and pivot tables give the names of the rows no heading.
        has_name = any(heading.lower() == "name" for heading in others)
        is_name = not first and self._conventions[0].type == "TEXT" and not has_name
        return sql_names(["name" if is_name else first, *others], "column")

    def _columns(self, excluded: list[int]) -> list[Column]:
        data = f"{self._stored} WHERE {not_excluded(excluded)}"
        each = "COLUMNS('^v[0-9]+$')"
        top_rows = f"SELECT {each}::TEXT FROM {data} AND file_row_number < {_SAMPLE_ROWS}"
        top = self._db.execute(top_rows).fetchall()
        counts = f"SELECT count(*) - count({each}), count(cells) FROM {data}"
        *nulls, odd_rows = self._db.execute(counts).fetchall()[0]
        columns = []
        for at, name in enumerate(self._names()):
            convention = self._conventions[at]
            values = Counter(row[at] for row in top if row[at])
            shown = [one_line(value, 100) for value, _ in values.most_common(_VALUES_SHOWN)]
            column = Column(name, convention.type, shown, len(values) - len(shown), [], nulls[at])
            if convention.doubt:
                column.notes.append(f"in {name}, {convention.doubt}")
            if odd_rows and nulls[at] and convention.type != "TEXT":
                unreadable = self._unreadable_cells(at, data)
                column.notes += unreadable.notes("cell", f"of {name} left out as unreadable")
                column.blanks -= unreadable.count
            columns.append(column)
        return columns

    def _unreadable_cells(self, at: int, data: str) -> _NamedRows:
        cell = f"(cells::JSON ->> {at})"
        query = f"SELECT line, {cell}, count(*) OVER () FROM {data} AND cells IS NOT NULL"
        query += f" AND {_unreadable(at, cell)} ORDER BY file_row_number LIMIT {_ROWS_NAMED}"
        unreadable = _NamedRows()
        for line, text, count in self._db.execute(query).fetchall():
            unreadable.add(line, text)
            unreadable.count = count
        return unreadable


def _is_sparse(rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows with a first cell alone are records that lack the rest, and not titles.

    Titles start at the top or below a blank row, and each has rows below it. Such records stand
    among others with blank cells, or in the order of the alphabet.
    """
    shape = "".join("r" if any(row[1:]) else "t" if any(row) else " " for row in rows)
    body = shape.lstrip().rstrip("t ")
    are_titles = body.startswith("t") and "tt" not in body and "rr" in body
    if "rt" not in body or are_titles:
        return False
    data = [row for row, kind in zip(rows, shape.rstrip("t "), strict=False) if kind != " "]
    has_gaps = any(not all(row) for row in data if any(row[1:]))
    in_order = sum(a[0] <= b[0] for a, b in pairwise(data)) >= (len(data) - 1) * 0.9
    return has_gaps or in_order


def not_excluded(rows: list[int]) -> str:
    return f"file_row_number NOT IN ({', '.join(map(str, rows))})" if rows else "true"


def _unreadable(at: int, cell: str) -> str:
    blanks = ", ".join(map(literal, BLANKS))
    return f"CASE WHEN v{at} IS NULL THEN lower(trim({cell})) NOT IN ({blanks}) END"
