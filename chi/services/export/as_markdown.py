"""An export as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from chi.core.markdown import fenced, inline_code
from chi.core.text import one_line
from chi.services.export.parts import CallPart, TextPart


def markdown(title: str, facts: str, parts: Iterable[TextPart | CallPart]) -> str:
    blocks = [f"# {_literal(title)}", _literal(facts)]
    for speaker, theirs in groupby(parts, lambda part: part.speaker):
        blocks.append(f"## {_literal(speaker)}")
        blocks += (block for part in theirs for block in _blocks(part) if block)
    return "\n\n".join(blocks) + "\n"


def _blocks(part: TextPart | CallPart) -> Iterator[str]:
    if isinstance(part, TextPart):
        yield _closed(part.text.strip())
        names = [*part.attached, *(str(at.get("name") or at.get("file")) for at in part.images)]
        yield ("Attached: " + ", ".join(map(_code, names))) if names else ""
        return
    is_long = "\n" in part.label
    head = [f"**{_literal(part.name)}**", "" if is_long else _code(part.label)]
    yield " ".join(filter(None, head)) + (f" ({part.outcome})" if part.outcome else "")
    yield fenced(part.label, "sh") if is_long else ""
    yield part.output and fenced(part.output, "diff" if part.is_diff else "")


def _closed(text: str) -> str:
    """Close a code fence that a cut answer left open, or it would swallow the rest."""
    opened = ""
    for marker, rest in re.findall(r"(?m)^ {0,3}(`{3,}|~{3,})([^`\n]*)$", text):
        if not opened:
            opened = marker
        elif marker.startswith(opened) and not rest.strip():
            opened = ""
    return f"{text}\n{opened}" if opened else text


def _code(text: str) -> str:
    return text and inline_code(one_line(text))


def _literal(text: str) -> str:
    return re.sub(r"[\\`*<\[]|\b_|_\b", r"\\\g<0>", text)
