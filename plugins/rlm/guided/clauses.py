"""The text of a query, taken apart so that the host can compare it with others."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..tables.queries import STRING

_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_OPERAND = rf"(?:\w+\([\w:]+\)|-?[\w.:]+|{STRING})"
_TEST = (
    rf"{_OPERAND}(?: ?(?:[<>!]?=|<?>|<|(?:NOT )?I?LIKE) ?{_OPERAND}| (?:NOT )?IN \w*{_BRACKETS}"
    rf"| BETWEEN {_OPERAND} AND {_OPERAND}| IS (?:NOT )?NULL)"
)
_CONDITION = re.compile(rf"(?:\b(?:WHERE|WHEN|AND) \(?|\()({_TEST}(?: OR {_TEST})*+)(?! [-+*/])")
_MEASURED = re.compile(r"(?:SUM|AVG|MEDIAN|MIN|MAX|DISTINCT|ORDER BY)[( ]([a-z]\w*)")
_ALIASED = re.compile(rf"(?:^SELECT |, )((?:[^(),]|{_BRACKETS})+?) AS (\w+)(?=,| FROM|$)")
_QUERY = re.compile(rf"(?s)(?:\b(?:SELECT|WITH)\b|^(?i:select|with))(?:{STRING}|[^;])*")
_KEYWORDS = """select distinct from where group order by having limit offset asc desc as and or not
in is null like ilike between case when then else end filter over with join on union all true false
cast count sum avg median min max extract"""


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
        if not re.search(rf"\b{alias}\b", before + after) or sql.count("SELECT") == 1:
            place = r"(?:(?<=BY )|(?<=HAVING ))" if alias in columns else r"(?<![\w'])(?<!FROM )"
            is_operand = re.search(rf"\b{alias} ?[-*/]|[-*/] ?{alias}\b", after)
            inlined = f"({expression})" if is_operand else expression
            sql = before + expression + inlined.join(re.split(rf"{place}{alias}\b(?!['(])", after))
    return sql


def conditions_in(sql: str) -> list[str]:
    """Its comparisons, wherever they stand. Those that OR joins count as one."""
    return [f"({one})" if " OR " in one else one for one in _CONDITION.findall(sql)]


def with_condition(sql: str, condition: str) -> str:
    source = r"( FROM \w+)( WHERE(?!.* OR ))?"
    return re.sub(source, lambda at: f"{at[1]} WHERE {condition}{' AND' if at[2] else ''}", sql)


def without_condition(sql: str, condition: str) -> str:
    one = re.escape(condition)
    return re.sub(rf"{one} AND | AND {one}(?![\w.])| WHERE {one}(?! AND|[\w.])", "", sql, count=1)


def columns_in(sql: str) -> list[str]:
    """Its names other than those of functions and tables. A model writes keywords in capitals."""
    names = re.findall(r"(?<!FROM )\b(?![A-Z\d]+\b)[^\W\d]\w*\b(?![(.])", re.sub(STRING, "", sql))
    return list(dict.fromkeys(names))


def parts_of(sql: str) -> dict[str, set[str]]:
    """What two queries can have in common, by kind."""
    conditions, rest = conditions_in(sql), _CONDITION.sub("(", sql)
    end = "highest" if re.search(r"MAX\(|DESC", rest) else "lowest"
    return {
        "condition": set(conditions),
        "filter": set(columns_in(" ".join(conditions))),
        "column": set(columns_in(rest)),
        "measure": set(_MEASURED.findall(rest)),
        "function": set(re.findall(r"COUNT|(?:SUM|AVG|MEDIAN)(?=\([a-z])", rest)),
        "end": {end for _ in re.findall(r"MAX\(|MIN\(|ORDER BY", rest)},
        "clause": set(re.findall("DISTINCT|GROUP|LIMIT| [-/] ", rest)),
    }


def renamed(sql: str, old: str, new: str) -> str:
    """Strings, functions and tables of that name are left alone."""
    name = rf"{STRING}|(?<!FROM )\b({re.escape(old)})\b(?!\()"
    return re.sub(name, lambda found: new if found[1] else found[0], sql)
