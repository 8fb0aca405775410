"""Small faults in a model's query that the host can mend, because it knows the table."""

from __future__ import annotations

import calendar
import re
from collections.abc import Sequence

from .catalog import Table
from .columns import BLANKS, same_value
from .connection import QueryError
from .convention import literal
from .loading import Column
from .queries import STRING, Queries, names_in
from .text_lines import LINES_TABLE

_COMPARISON = re.compile(
    rf"\b(\w+)\"?\s*(?:(?:=|!=|<>)\s*({STRING})|(?:NOT\s+)?IN\s*\(((?:\s*{STRING}\s*,?)+)\))", re.I
)
_LIKE = re.compile(rf"\b((\w+)\"?\s+(?:NOT\s+)?I?LIKE\s+({STRING}))", re.IGNORECASE)
# A column may have these by their first letters.
_ABBREVIATED = "yes no true false female male man men woman women buy sell debit credit"
_YEAR_LAST = r"Q?\d\d?\D+((?:19|20)\d\d)"
_WITH_MONTH = rf"(?i)[\d. ]*(?:{'|'.join(calendar.month_abbr[1:])})\w*\W+\d.*"
# After one of these, a word no longer means what it says, as in `not paid`.
_LIMITING = "not?|non|never|partly|partially|nicht|teilweise"
_DAY = r"(?:DATE\s*)?'[\d-]{10}'"
# A query that refers to its columns by their places is left alone.
_GROUPED = re.compile(
    r"(?is)SELECT\s+(?!DISTINCT|.*\bSELECT\b|.*\bBY\s+(?:.*,\s*)?(?:\d+|ALL)(?:[\s,]|$))"
    r"(.*?)\s+FROM\s.*\bGROUP BY\s+([\w\s,()]+?)(?:\s+(?:HAVING|ORDER|LIMIT)\b.*)?"
)


def _with_labels(sql: str) -> str:
    """Select what the query groups by. Without it, nobody can tell which row is which."""
    if not (parts := _GROUPED.fullmatch(sql)):
        return sql
    keys = re.split(r",\s*(?![^()]*\))", parts[2])
    missing = [key for key in keys if not names_in(key) <= names_in(parts[1])]
    return f"SELECT {', '.join([*missing, sql[parts.start(1) :]])}"


def _refuse_wrong_order(sql: str, column: Column) -> None:
    """As text, 9 is more than 100, and `Jan-24` is later than `Dec-24`. Codes sort rightly."""
    name, values = column.name, column.values
    ranked = rf"(?i)\b(?:(?:MIN|MAX)\({name}\)|{name}\s*(?:[<>]=?|BETWEEN)\s*'"
    ranked += rf"|ORDER BY {name}(?: ASC| DESC)? LIMIT\b)"
    if not re.search(ranked, re.sub(STRING, "''", sql)):
        return
    numbers = [one for one in values if re.fullmatch(r"[<>]?\d[\d.,+-]*", one)]
    shapes = {re.sub(r"\d", "0", one) for one in numbers}
    years = {found[1] for one in values if (found := re.fullmatch(_YEAR_LAST, one))}
    is_misordered = (
        (len(numbers) * 2 > len(values) and len(shapes) > 1)
        or len(years) > 1
        or sum(bool(re.fullmatch(_WITH_MONTH, one)) for one in values) * 2 > len(values)
    )
    if is_misordered:
        raise QueryError(f"{name} is text, such as {literal(values[0])}, so it sorts by letters")


class RepairedQuery:
    """Blocking. Raises `QueryError` for a fault that only the model can mend."""

    def __init__(self, sql: str, tables: Sequence[Table], queries: Queries) -> None:
        if len(tables) == 1 and not names_in(sql) & {tables[0].name, "with"}:
            source = f"FROM {tables[0].name}"
            sql = re.sub(rf"(?i)({STRING})|\bFROM \w+", lambda at: at[1] or source, sql)
        self.sql, self._queries = _with_labels(sql), queries
        # Whether it looks for a value that no row has.
        self.has_unknown_value = False
        self.notes: list[str] = []
        names = names_in(sql)
        if not (used := [table for table in tables if table.name in names]):
            raise QueryError(f"it must read the table {' or '.join(t.name for t in tables)}")
        for table in used:
            if table.needed_column and table.needed_column not in names:
                raise QueryError(f"it must use the column {table.needed_column}")
        # The table of each column of text.
        self._table_of = {c.name: t.name for t in used for c in t.facts.columns if c.type == "TEXT"}
        for column, single, listed in _COMPARISON.findall(sql):
            for written in re.findall(STRING, single or listed):
                if column.lower() in self._table_of:
                    self._repair_value(column.lower(), written)
        for comparison, column, pattern in _LIKE.findall(self.sql):
            if column.lower() in self._table_of:
                self._repair_pattern(comparison, column, pattern)
        for table in used:
            for one in table.facts.columns:
                if one.name in table.date_columns:
                    self._repair_date(one.name, has_time=one.type == "TIMESTAMP")
                elif one.type == "TEXT" and table.name != LINES_TABLE:
                    _refuse_wrong_order(self.sql, one)

    def _repair_pattern(self, comparison: str, column: str, pattern: str) -> None:
        """Models expect LIKE to ignore case. It counts in a log, and in capitals, as `IT`."""
        name = column.lower()
        any_case = re.sub(r"(?i)\bI?LIKE\b", "ILIKE", comparison, count=1)
        exact = self._first_value(name, f"LIKE {pattern}")
        if exact and any_case == comparison:
            return
        other = self._first_value(name, f'ILIKE {pattern} AND "{name}" NOT LIKE {pattern}')
        is_lines = self._table_of[name] == LINES_TABLE
        if exact and (is_lines or pattern.isupper()):
            if other:
                self.notes.append(f"Rows such as “{other[:80]}” differ in case from {pattern}")
            return
        if not is_lines:  # Of lines, a count of 0 is plain enough.
            self.has_unknown_value |= not (exact or other)
        elif name == "message":  # It has no digits.
            any_case = any_case.replace(column, "text", 1)
        if other or not exact:
            self.sql = self.sql.replace(comparison, any_case)

    def _repair_date(self, column: str, has_time: bool) -> None:
        name = rf"(?i)(?<![:(\w\"])({column})"
        if has_time:  # Compared with a day, a time would match at midnight alone.
            test = r"[!<]?=|<?>|(?:NOT\s+)?(?:IN\s*\(|BETWEEN\s*" + rf"{_DAY}\s*AND)"
            with_a_day = rf"{name}(?=\s*(?:{test})\s*{_DAY})"
            self.sql = re.sub(with_a_day, r"\1::DATE", self.sql)
        with_a_year = rf"{name}(?=\s*(?:[=<>!]+|BETWEEN|IN\s*\()\s*'?\d{{4}}(?![\d/-]))"
        self.sql = re.sub(with_a_year, r"year(\1)", self.sql)
        self.sql = re.sub(rf"{name}(?=\s+(?:NOT\s+)?LIKE\b)", r"\1::TEXT", self.sql)

    def _repair_value(self, column: str, written: str) -> None:
        """Spell a value as the table does, and compare it with the column that has it."""
        value = written[1:-1].replace("''", "'")
        known, plain = self._queries.spellings(self._table_of[column], column), same_value(value)
        # Beside H for hombre, M is for mujer.
        has_initials = plain in _ABBREVIATED.split() and not {"h", "m"} <= known.keys()
        spellings = known.get(plain) or known.get(plain[:1] if has_initials else f"0{plain}")
        if plain in BLANKS and self._repair_blank(column, written):
            return
        # The very same spelling in another column is a better match than a similar one here.
        exact = (
            name for name in (column, *self._table_of) if self._first_value(name, f"= {written}")
        )
        if spellings and self._repair_list(column, written, spellings[0]):
            return
        exact_column = column if value in (spellings or ()) else next(exact, None)
        if exact_column == column and all(literal(one) in self.sql for one in spellings or ()):
            return
        if spellings and exact_column in (None, column):
            self._respell(column, written, spellings)
            return
        for other in [exact_column] if exact_column else self._table_of:
            spelling = self._first_value(other, f"ILIKE {written}")
            if spelling and (other == column or not self._share_values(column, other)):
                alone = rf"(?i)\b{column}\"?(\s*(?:=|!=|<>)\s*){re.escape(written)}"
                if not (found := re.search(alone, self.sql)) or '"' in found[0]:
                    raise QueryError(f"{written} is a value of {other}, not of {column}")
                self.sql = self.sql.replace(found[0], other + found[1] + literal(spelling))
                if other != column:
                    self.notes.append(f"No row has {column} = {written}, so {other} is used")
                return
        self._repair_part(column, written, value)

    def _respell(self, column: str, written: str, spellings: list[str]) -> None:
        if len(spellings) > 1:
            self._compare_by(column, written, f"IN ({written})", f"NOT IN ({written})")
        test = rf"(?i:\b{column}\"?(?:\s*[!<>=]+|\s+(?:NOT\s+)?IN\s*\())"
        place = rf"({test}(?:\s*{STRING}\s*,)*?\s*){re.escape(written)}"
        self.sql = re.sub(place, lambda at: at[1] + ", ".join(map(literal, spellings)), self.sql)

    def _share_values(self, column: str, other: str) -> bool:
        """As `home` and `winner` do. A team that only one of them has may just never have won."""
        return bool(
            self._first_value(column, f'IN (SELECT "{other}" FROM "{self._table_of[other]}")')
        )

    def _repair_part(self, column: str, written: str, value: str) -> None:
        """Look for a word within the values, unless that would find `unpaid` for `paid`."""
        word, pattern = re.escape(value), literal(f"%{value}%")
        limited = literal(rf"(?is).*(?:(?:[\pL\d]|\b(?:{_LIMITING})\W+){word}|{word}[\pL\d]).*")
        having = value and self._first_value(column, f"ILIKE {pattern}")
        misleading = having and self._first_value(column, f"SIMILAR TO {limited}")
        if misleading or not having:
            self.has_unknown_value = True
            nearest = f"; “{misleading[:80]}” only contains it" if misleading else ""
            self.notes.append(f"No row has {column} = {written}{nearest}")
        elif self._compare_by(column, written, f"ILIKE {pattern}", f"NOT ILIKE {pattern}"):
            self.notes.append(f"No row has just {written}, so those such as “{having[:80]}” count")
        else:
            raise QueryError(f"{written} is only a part of the values of {column}; use LIKE")

    def _repair_blank(self, column: str, written: str) -> bool:
        """A cell such as `N/A` was loaded as one with no value."""
        if self._first_value(column, f"ILIKE {written}"):
            return False
        return self._compare_by(column, written, "IS NULL", "IS NOT NULL")

    def _compare_by(self, column: str, written: str, equal: str, unequal: str) -> bool:
        """Put these tests in place of `= written` and `!= written`. False if there is neither."""
        compared = rf"(\b(?i:{column})\"?)\s*(=|!=|<>)\s*{re.escape(written)}"
        self.sql, count = re.subn(
            compared, lambda at: f"{at[1]} {equal if at[2] == '=' else unequal}", self.sql
        )
        return count > 0

    def _repair_list(self, column: str, written: str, value: str) -> bool:
        """Look for a value in the cells that list it too, as `Drama, Comedy` does."""
        known, before = self._queries.spellings(self._table_of[column], column), self.sql
        items = {cell: set(map(same_value, cell.split(","))) for cell, *_ in known.values()}
        lists = [cell for cell in items if "," in cell and same_value(value) in items[cell]]
        # It is no list if its other parts never stand alone, as in `Hong Kong, China`.
        if any(len(items[cell] & known.keys()) > 1 for cell in lists):
            listed = f"{literal(value)} IN regexp_split_to_array({column}, ', *')"
            self.sql = re.sub(rf"\b{column} = {re.escape(written)}", lambda _: listed, self.sql)
        if lists and self.sql == before:
            self.notes.append(f"Rows such as “{lists[0][:80]}” don't count as {value}")
        return self.sql != before

    def _first_value(self, column: str, condition: str) -> str | None:
        rows = f'FROM "{self._table_of[column]}" WHERE "{column}" {condition}'
        return next(iter(self._queries.column(f'SELECT "{column}" {rows} LIMIT 1')), None)
