"""Splitting source code into functions, methods and groups of statements.

The split goes by indentation and a few keywords, not by a grammar. So it serves most languages,
and a file with a syntax error too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from chi.workspace.search.spans import Span

# Statements with no blank line between them share a passage, up to this many lines.
_GROUP_LINES = 12
# A longer statement, such as an `if` around several functions, is split by what it holds.
_LONG_STATEMENT_LINES = 40
_MAX_DEPTH = 8

_QUOTED = r"""|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'"""
_TRIPLE_QUOTED = r"|QQQ[^Q]*+(?:Q(?!QQ)[^Q]*+)*+QQQ"
# Each alternative starts with a plain character, which lets `re` skip to the next one quickly.
_PYTHON_LITERAL = re.compile(
    r"#[^\n]*" + _TRIPLE_QUOTED.replace("Q", '"') + _TRIPLE_QUOTED.replace("Q", "'") + _QUOTED,
    re.DOTALL,
)
_C_LITERAL = re.compile(
    r"//[^\n]*|/\*(?=[\s*]).{0,20000}?\*/|`[^`]{0,20000}+`" + _QUOTED, re.DOTALL
)
_CONTINUATION = re.compile(r"[)\]{}]|(?:end|else|elif|elsif|except|finally|fi|done|esac|where)\b")
# Comments, decorators and attributes belong to the statement below them.
_PREAMBLE = ("#", "//", "/*", "@", "--", "template")
_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final|open"
    r"|abstract|sealed|partial|async|unsafe|const|data|local|override|suspend|typedef)\s+)*"
)
_CONTAINER = re.compile(
    _MODIFIERS + r"(?:class|struct|enum|interface|trait|impl(?:<.*?>)?|module|mod|namespace|object"
    r"|type|record|defmodule)\s+(?:[\w:<>]+ for )?(\w+)"
)
_FUNCTION = re.compile(
    _MODIFIERS + r"(?:(?:defp?|fn|func|fun|function\*?|sub)\s+(?:\([^)]*\)\s*)?(?:self\.)?([\w$]+)"
    r"|(?:const|let|var)\s+([\w$]+)\s*=\s*(?:async\s*)?(?:function\b|(?:\([^)]*\)|\w+)[^=]*=>))"
)
# A function of C, Java or a JavaScript class has no keyword: only a name and parameters.
_SIGNATURE = re.compile(
    r"(?!(?:if|for|while|switch|return|with|catch|try|do|new|await)\b)"
    r"(?:[\w$:<>\[\],*&?]+\s+)*[*&#]*(?:\w+::)*([\w$]+)\s*\((?![\"'`])[^;]*$"
)
_ASSIGNMENT = re.compile(
    r"(?:#define\s+(\w+)|" + _MODIFIERS + r"(?:(?:let|var|val)\s+)?(?:\w+\s+)?([\w$]+)\s*[:=](?!=))"
)


def code_spans(lines: list[str], is_python: bool) -> Iterator[Span]:
    return _Code(lines, is_python).spans(0, len(lines), "", 0)


class _Code:
    def __init__(self, lines: list[str], is_python: bool) -> None:
        self._is_python = is_python
        self._stripped = list(map(str.lstrip, lines))
        # The indent is None for a line that is blank, or inside a string or comment.
        self._indents = [
            len(line) - len(stripped) if stripped else None
            for line, stripped in zip(lines, self._stripped, strict=True)
        ]
        text, line, position = "\n".join(lines), 0, 0
        for literal in (_PYTHON_LITERAL if is_python else _C_LITERAL).finditer(text):
            if "\n" in literal[0]:
                inner_lines = literal[0].count("\n")
                line += text.count("\n", position, literal.start())
                position = literal.start()
                self._indents[line + 1 : line + 1 + inner_lines] = [None] * inner_lines

    def spans(self, start: int, stop: int, scope: str, depth: int) -> Iterator[Span]:
        """Yield the spans of a file or a body. `scope` is the name of the enclosing class."""
        group: Span | None = None
        for first, header, end in self._statements(start, stop):
            parts = self._definition(first, header, end, scope, depth)
            if group and (parts or first > group.stop or end - group.start > _GROUP_LINES):
                yield group
                group = None
            if parts:
                yield from parts
                continue
            assigned = _ASSIGNMENT.match(self._stripped[header][:200])
            names = (assigned[1] or assigned[2],) if assigned else ()
            if group:
                group = Span(group.start, end, scope, group.defines + names)
            else:
                group = Span(first, end, scope, names)
        if group:
            yield group

    def _statements(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Yield each statement's first comment or decorator line, its own first line, and its
        end.
        """
        starts: list[int] = []
        level = 1 << 30
        for at, indent in enumerate(self._indents[start:stop], start):
            if indent is None or indent > level:
                continue
            text = self._stripped[at]
            if starts and _CONTINUATION.match(text):
                # The brace that closes a class is no part of its last method.
                if indent < level:
                    starts.append(at)
            elif not (starts and text[0] in "#/" and self._is_stray_comment(at, level)):
                starts.append(at)
                level = indent
        first = None
        for header, following in pairwise([*starts, stop]):
            end = following
            while end > header + 1 and not self._stripped[end - 1]:
                end -= 1
            first = header if first is None else first
            text = self._stripped[header]
            is_preamble = text.startswith(_PREAMBLE) and not text.startswith("#define")
            if not (is_preamble and end == following < stop):
                yield first, header, end
                first = None

    def _is_stray_comment(self, at: int, level: int) -> bool:
        """Whether the line is a comment that stands to the left of the body that it is in."""
        if not self._stripped[at].startswith(("#", "//")):
            return False
        for below in range(at + 1, min(at + 50, len(self._indents))):
            indent = self._indents[below]
            if indent is not None and not self._stripped[below].startswith(("#", "//")):
                return indent > (self._indents[at] or 0) and indent >= level
        return False

    def _definition(self, first: int, header: int, end: int, scope: str, depth: int) -> list[Span]:
        """Return the spans of a function, class or long block. Other statements give none."""
        text = self._stripped[header][:200]
        if function := _FUNCTION.match(text) or self._signature(header, end):
            name = function[function.lastindex or 0]
            return [Span(first, end, _qualified(scope, name), (name,), is_function=True)]
        if container := _CONTAINER.match(text):
            head = Span(first, end, _qualified(scope, container[1]), (container[1],))
        elif end - first > _LONG_STATEMENT_LINES:
            head = Span(first, end, scope)
        else:
            return []
        body = self._body_start(header, end)
        members = list(self.spans(body, end, head.name, depth + 1)) if depth < _MAX_DEPTH else []
        named = next((at for at, span in enumerate(members) if span.name != head.name), None)
        if named is None and not container:
            return []
        # A class's own passage runs up to its first method, so it has the docstring and fields.
        fields = tuple(name for span in members[:named] for name in span.defines)
        head = head._replace(defines=head.defines + fields)
        if named is None:
            return [head]
        return [head._replace(stop=members[named].start), *members[named:]]

    def _signature(self, header: int, end: int) -> re.Match[str] | None:
        if self._is_python or not self._stripped[end - 1].rstrip().endswith("}"):
            return None
        return _SIGNATURE.match(self._stripped[header][:200])

    def _body_start(self, header: int, end: int) -> int:
        """The first indented line after the header, which may itself take several lines."""
        level = self._indents[header] or 0
        if self._stripped[header].rstrip().endswith("("):
            closing = (at for at in range(header + 1, end) if self._indents[at] == level)
            header = next(closing, header)
        return next((at for at in range(header + 1, end) if (self._indents[at] or 0) > level), end)


def _qualified(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name
