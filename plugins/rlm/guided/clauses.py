"""A plain query, taken apart so that the host can look at its conditions and change them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

STRING = r"'(?:[^']|'')*'"
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_PLAIN = re.compile(
    r"(?!.*(?:\(\s*SELECT|\b(?:JOIN|UNION|EXTRACT)\b))SELECT (.*?) FROM (\w+)"
    r"(?: WHERE (.*?))?(?: GROUP BY (.*?))?( (?:HAVING|ORDER BY|LIMIT) .*)?"
)
# An AND in a string, in brackets or in a BETWEEN doesn't join two conditions.
_JOINING_AND = re.compile(rf"{STRING}|{_BRACKETS}|\bBETWEEN\b.*?\bAND\b|( AND )")
_ALIASED = re.compile(rf"(?:^SELECT |, )((?:[^(),]|{_BRACKETS})+?) AS (\w+)(?=,| FROM|$)")
_QUERY = re.compile(rf"(?s)(?:\b(?:SELECT|WITH)\b|^(?i:select|with))(?:{STRING}|[^;])*")
_KEYWORDS = """select distinct from where group order by having limit offset asc desc as and or not
in is null like ilike between case when then else end filter over with join on union all true false
cast count sum avg median min max extract"""


class Clauses(NamedTuple):
    selected: str
    table: str
    conditions: tuple[str, ...] = ()
    group: str = ""
    # HAVING, ORDER BY and LIMIT.
    ending: str = ""

    @property
    def sql(self) -> str:
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        group = f" GROUP BY {self.group}" if self.group else ""
        return f"SELECT {self.selected} FROM {self.table}{where}{group}{self.ending}"


def tidied(reply: str, columns: Collection[str]) -> str:
    """The query in a reply: on one line, with its keywords in capitals and all else in lower case.

    It loses its aliases, since they may claim anything, as in `COUNT(*) AS average_price`.
    """

    def spelled(found: re.Match[str]) -> str:
        word = found[0].lower()
        is_name = word in columns and not found.string.startswith("(", found.end())
        is_keyword = word in _KEYWORDS.split() and not is_name
        return found[1] or (word.upper() if is_keyword else word.strip() or " ")

    query = _QUERY.search(re.sub(rf"(?m)(\B{STRING}\B)|--.*$", r"\1", reply))
    sql = re.sub(rf"({STRING})|\w+|\s+", spelled, query[0].strip() if query else reply)
    for expression, alias in _ALIASED.findall(sql):
        before, _, after = sql.partition(f"{expression} AS {alias}")
        if not re.search(rf"\b{alias}\b", before + after) or clauses_of(sql).selected:
            place = r"(?:(?<=BY )|(?<=HAVING ))" if alias in columns else r"(?<![\w'])(?<!FROM )"
            sql = (
                before + expression + expression.join(re.split(rf"{place}{alias}\b(?!['(])", after))
            )
    return sql


def clauses_of(sql: str) -> Clauses:
    """Empty unless it is one SELECT of one table."""
    if not (parts := _PLAIN.fullmatch(sql)):
        return Clauses("", "")
    selected, table, where, group, ending = parts.groups("")
    where = f"({where})" if " OR " in re.sub(f"{STRING}|{_BRACKETS}", "", where) else where
    conditions = _JOINING_AND.sub(lambda found: "\n" if found[1] else found[0], where).splitlines()
    return Clauses(selected, table, tuple(conditions), group, ending)


def renamed(sql: str, old: str, new: str) -> str:
    """Strings, functions and tables of that name are left alone."""
    name = rf"{STRING}|(?<!FROM )\b({re.escape(old)})\b(?!\()"
    return re.sub(name, lambda found: new if found[1] else found[0], sql)


def columns_in(sql: str) -> list[str]:
    """Its names other than those of functions and tables. A model writes keywords in capitals."""
    names = re.findall(r"(?<!FROM )\b(?![A-Z\d]+\b)[^\W\d]\w*\b(?!\()", re.sub(STRING, "", sql))
    return list(dict.fromkeys(names))
