"""What each line of a file is: a definition, a setting, a list, and inside of what.

It goes by indentation and punctuation, not by a grammar, so it serves most languages and formats.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from chi.workspace.search.kinds import is_code

Role = Literal["definition", "list", "setting", "entry", "code", "comment", "prose"]

_INI_ENDINGS = (".ini", ".cfg", ".conf", ".coveragerc", ".editorconfig", ".flake8", ".pylintrc")
_YAML_ENDINGS = (".yml", ".yaml")
_BRACKETED_ENDINGS = (".toml", ".json", "rc")
_MODIFIERS = r"(?:(?:export|default|async|const|let|var|pub|static|public|private|final)\s+)*"
_DEFINITION = re.compile(
    rf"\s*{_MODIFIERS}(?:(?:def|class|function\*?|func|fn|struct|interface|enum)\s+([\w$]+)"
    r"|(?:[\w$]+\.)*([\w$]+)\s*[=:]\s*(?:async\s+)?(?:function\b|\([^()]*\)\s*=>)"
    r"|(?!(?:if|for|while|switch|catch|function)\b)([\w$]+)\s*\(.*\)\s*\{$)"
)
_ASSIGNED = re.compile(
    rf"""\s*(?:- )?{_MODIFIERS}(?:self\.|this\.)?(["']?)([\w$@/.-]+)\1\s*(?::(?![/:])|=(?!=))"""
)
_TABLE = re.compile(r"\[\[?([^\[\],]+)\]\]?\s*(?:#.*)?$")
_VALUE = re.compile(
    r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(?:^|\s)(?:#|//).*"""
    r"|(?<![\w.])(\d[\d_]*(?:\.\d+)*|[Tt]rue|[Ff]alse|None|null)(?!\w)"
)
# The name before a value: `size=`, `size: int = `, `"size": ` `options.size || ` or `get("size", `.
_LABEL = re.compile(
    r"""(?:([\w$-]+)["']?\s*(?::[^=,"']+=|[=:]|\|\||\?\?)|get\w*\(["'](\w+)["'],)\s*[bru]?["']?$"""
)
# A value for when an option is missing.
_FALLBACK = re.compile(r"""\.\w+ (\|\||\?\?) |get\w*\(["']\w+["'], """)
# How a docstring or a comment begins to describe a parameter.
_DESCRIBED = re.compile(
    r"[\s*]*(?:[:@]param(?: \{.*?\}| \w+(?= \w+:))? \[?(\w+)|(\w+)(?: \(.*\))?:)"
)
_DESCRIPTION_LINES = 2
_COMMENT = re.compile(r"""\s*(#|//|/\*|r?"{3}|r?'{3})""")
# The group is a string or comment that may span lines. The rest are what could seem to start one.
_LONG_TEXT = re.compile(
    r"""("{3}(?s:.*?)"{3}|'{3}(?s:.*?)'{3}|/\*[\s*!](?s:.*?)\*/)|#.*|//.*"""
    r"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
)


class Value(NamedTuple):
    """A number, truth value or string in a line, without its quotes."""

    start: int
    text: str
    # The name that it is given, if it has one.
    label: str
    is_text: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(eq=False)
class Line:
    path: str
    # Counted from 1.
    number: int
    text: str
    role: Role
    # The name that it defines, assigns to, or starts with as a list's entry.
    key: str = ""
    # The lines that open the definitions, tables and lists that it is in, the innermost last.
    parents: tuple[Line, ...] = ()
    # The number of the last line of the block that it opens.
    last: int = 0
    values: tuple[Value, ...] = ()
    # What comments say about each of its keys.
    descriptions: dict[str, str] = field(default_factory=dict)
    # Whether it is in the body of a function.
    is_local: bool = False

    @property
    def scope(self) -> list[str]:
        return [parent.key for parent in self.parents]

    @property
    def keys(self) -> list[str]:
        names = (self.key, *(value.label for value in self.values))
        return list(dict.fromkeys(filter(None, names)))

    @property
    def is_function(self) -> bool:
        return self.role == "definition" and not re.match(rf"\s*{_MODIFIERS}class\b", self.text)

    @property
    def has_default(self) -> bool:
        """Whether it sets a value that holds unless a caller or a user gives another."""
        if not any(value.label and value.text not in ("None", "null") for value in self.values):
            return False
        is_declared = self.role in ("setting", "definition") and not self.is_local
        return is_declared or bool(_FALLBACK.search(self.text))

    @property
    def is_table(self) -> bool:
        return self.role == "list" and self.text.startswith("[")


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_ini(path: str) -> bool:
    return path.endswith(_INI_ENDINGS)


def is_yaml(path: str) -> bool:
    return path.endswith(_YAML_ENDINGS)


def is_requirements(path: str) -> bool:
    return bool(re.search(r"(?i)requirements[^.]*\.(txt|in)$", path))


def is_structured(path: str) -> bool:
    """Whether the file is code or configuration, and not prose."""
    return is_code(path) or is_ini(path) or is_yaml(path) or path.endswith(_BRACKETED_ENDINGS)


def outline(path: str, texts: list[str]) -> list[Line]:
    """Every line that isn't blank."""
    numbered = [(number, text) for number, text in enumerate(texts, 1) if text.strip()]
    if is_requirements(path):
        return [_requirement(path, number, text) for number, text in numbered]
    if not is_structured(path):
        return [Line(path, number, text, "prose", last=number) for number, text in numbered]
    lines = [Line(path, number, text, "code", last=number) for number, text in numbered]
    _mark_comments(lines)
    _nest(lines)
    _describe(lines)
    return lines


def _requirement(path: str, number: int, text: str) -> Line:
    role: Role = "comment" if text.lstrip().startswith(("#", "-")) else "entry"
    return Line(path, number, text, role, _first_name(text), last=number)


def _first_name(text: str) -> str:
    return "".join(re.findall(r"^[\s\"'-]*([\w@][\w./-]*)", text))


def _mark_comments(lines: list[Line]) -> None:
    """Docstrings, and the inner lines of other long strings, count as comments too."""
    text, inside = "\n".join(line.text for line in lines), set[int]()
    at, position = 0, 0
    for found in _LONG_TEXT.finditer(text):
        if found[1] and "\n" in found[1]:
            at, position = at + text.count("\n", position, found.start()), found.start()
            inside.update(range(at + 1, at + 1 + found[1].count("\n")))
    for at, line in enumerate(lines):
        if at in inside or _COMMENT.match(line.text):
            line.role = "comment"


def _nest(lines: list[Line]) -> None:
    """Give each line its parents, its role and its values."""
    parents: list[Line] = []
    in_signature = False
    for at, line in enumerate(lines):
        is_closer = line.text.lstrip().startswith((")", "]", "}"))
        if line.role != "comment":
            parents = [one for one in parents if _is_within(line, one, is_closer)]
        line.parents = tuple(parents)
        for parent in parents:
            if line.role != "comment" or indentation(line.text) > indentation(parent.text):
                parent.last = line.number
        if line.role == "comment":
            continue
        line.is_local = not in_signature and any(parent.is_function for parent in parents)
        following = lines[at + 1].text if at + 1 < len(lines) else ""
        _classify(line, following)
        if line.role == "definition" or in_signature:
            in_signature = not re.search(r"[:{};]\s*(#.*)?$", line.text)
        if line.role in ("definition", "list"):
            parents.append(line)


def _is_within(line: Line, parent: Line, is_closer: bool) -> bool:
    if parent.is_table:
        return not _TABLE.match(line.text)
    depth = indentation(line.text) - indentation(parent.text)
    is_item = is_yaml(line.path) and line.text.lstrip().startswith("- ")
    return depth > 0 or (depth == 0 and (is_closer or (is_item and parent.text.endswith(":"))))


def _classify(line: Line, following: str) -> None:
    text, in_code = line.text, is_code(line.path)
    if not in_code and (table := _TABLE.match(text)):
        line.role, line.key = "list", table[1]
        return
    in_list = bool(line.parents) and line.parents[-1].role == "list"
    is_continued = is_ini(line.path) and in_list and not line.parents[-1].is_table
    assigned = None if is_continued else _ASSIGNED.match(text)
    if in_code and (defined := _DEFINITION.match(text)):
        line.role, line.key = "definition", defined[defined.lastindex or 0]
    elif assigned and assigned[2] not in ("else", "try", "finally", "except", "default"):
        line.key = assigned[2]
        opens_list = _opens_list(line, text[assigned.end() :], following)
        line.role = "list" if opens_list else "setting"
    elif in_list:
        line.role, line.key = "entry", _first_name(text)
    line.values = _values(line, assigned.end() if assigned else 0)
    if line.role == "setting" and not line.values:
        line.role = "code"
    elif line.role == "code" and line.has_default:
        line.role = "setting"


def _opens_list(line: Line, value: str, following: str) -> bool:
    if is_ini(line.path) or is_yaml(line.path):
        is_deeper = indentation(following) > indentation(line.text)
        has_items = is_deeper or following.lstrip().startswith("- ")
        return value.strip().startswith("[") or (not value.strip() and has_items)
    return bool(re.match(r"(?:[^=]*=)?\s*(?:[\w.]+\()?[\[{]|\s*\((?:\s*$|.*,)", value))


def _values(line: Line, start: int) -> tuple[Value, ...]:
    text = line.text
    bare = text[start:].strip()
    is_unquoted = (is_ini(line.path) or is_yaml(line.path)) and bare[:1] not in "\"'["
    if is_unquoted and not _VALUE.fullmatch(bare):
        label = line.key if line.role == "setting" else ""
        return (Value(text.index(bare, start), bare, label, is_text=True),)
    values = []
    for found in _VALUE.finditer(text, start):
        if group := found.lastindex:
            named = _LABEL.search(text[: found.start(group)][-100:])
            name = (named[1] or named[2]) if named else ""
            values.append(Value(found.start(group), found[group], name, is_text=group < 3))
    return tuple(values)


def _describe(lines: list[Line]) -> None:
    """A key is described by the comment above it, and by its class's or function's docstring."""
    described: dict[tuple[int, str], str] = {}
    for at, line in enumerate(lines):
        if line.role == "comment" and line.parents and (found := _DESCRIBED.match(line.text)):
            more = (one.text for one in lines[at + 1 : at + 2] if not _DESCRIBED.match(one.text))
            described[line.parents[0].number, found[1] or found[2]] = " ".join([line.text, *more])
    for at, line in enumerate(lines):
        if line.text.lstrip().startswith("@") and line.values and line.role == "code":
            # A decorator's values are settings of what it decorates.
            decorated = (one for one in lines[at:] if one.role == "definition")
            line.role, line.parents = "setting", (*line.parents, *islice(decorated, 1))
        if line.role in ("comment", "code"):
            continue
        near = lines[max(at - _DESCRIPTION_LINES, 0) : at]
        if line.role == "definition":
            near = [*near, *lines[at + 1 : at + 1 + _DESCRIPTION_LINES]]
        words = [one.text for one in near if one.role == "comment" and _belongs_to(one, line)]
        if line.parents and not line.is_local:
            outermost = line.parents[0].number
            line.descriptions = {key: described.get((outermost, key), "") for key in line.keys}
        line.descriptions[line.key] = " ".join([*words, line.descriptions.get(line.key, "")])


def _belongs_to(comment: Line, line: Line) -> bool:
    if comment.number > line.number:
        return indentation(comment.text) > indentation(line.text)
    return comment.text.lstrip().startswith(("#", "//", "*", "/*"))
