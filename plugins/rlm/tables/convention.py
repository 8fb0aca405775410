"""How the cells of a column become values, as SQL."""

from __future__ import annotations

from typing import NamedTuple


class Convention(NamedTuple):
    # TEXT, BIGINT, DOUBLE, DATE or TIMESTAMP
    type: str
    # The SQL that gives a cell's value, with `@` for its text.
    sql: str
    # What the reader of an answer should know, if the column can be read in another way.
    doubt: str = ""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
