"""The places in a session's files that an answer names as `path:line`, and their lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from chi.client.mentions import excerpt
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import UsageError
from chi.core.messages import MODEL, TOOL_RESPONSE
from chi.frontends.web.stores.reading import NotThereError
from chi.guardrails.places import inside, real
from chi.secrets.masking import Masker
from chi.sessions import store
from chi.sessions.sidecar import Sidecar

_AROUND_LINES, _MAX_LINES = 20, 400
_MAX_CITATIONS, _MAX_PATH_LENGTH = 300, 200
_LINE_NUMBERS = re.compile(r"(?<=\S):([1-9]\d{0,8})(?:[-\u2013](\d{1,9}))?(?!\d)", re.ASCII)
# A path may start anywhere but inside another. Chinese and Japanese put no space before it.
_PATH_START = re.compile(r"(?<![\w./-])(?=\S)", re.ASCII)


class Citation(NamedTuple):
    # The citation as the answer wrote it.
    text: str
    path: str
    first: int
    last: int


def citations_in(text: str, cwd: Path) -> list[Citation]:
    """Find the citations. A path's start is unmarked, so the longest that exists is taken."""
    text, found = _unescaped(text), {}
    for numbers in islice(_LINE_NUMBERS.finditer(text), _MAX_CITATIONS):
        for name in _endings(text, numbers.start()):
            if os.path.isfile(os.path.join(cwd, name)):
                if _may_show(real(cwd / name), real(cwd)):
                    first, words = int(numbers[1]), name + numbers[0]
                    found[words] = Citation(words, name, first, int(numbers[2] or first))
                break
    return list(found.values())


def _endings(text: str, end: int) -> Iterator[str]:
    """Yield the possible paths that end at `end`, longest first."""
    earliest = max(end - _MAX_PATH_LENGTH, 0)
    line_start = max(text.rfind("\n", earliest, end) + 1, earliest)
    return (text[start.start() : end] for start in _PATH_START.finditer(text, line_start, end))


def _unescaped(text: str) -> str:
    """Remove the backslashes that a model may write before Markdown marks in a file's name."""
    return re.sub(r"\\([][_*])", r"\1", text)


def _may_show(path: Path, cwd: Path) -> bool:
    is_chis = any(inside(path, real(own)) for own in (paths.state_dir(), paths.config_dir()))
    return path.is_relative_to(cwd) and not is_chis


def cited_lines(sidecar: Sidecar, name: str, first: int, last: int) -> dict[str, Any]:
    """Read cited lines. The session must cite the file, which must be in its folder."""
    record = store.load(sidecar)
    said = (one.content for one in reversed(record.messages) if one.role in (MODEL, TOOL_RESPONSE))
    citation = re.compile(rf"{_PATH_START.pattern}{re.escape(name)}:\d", re.ASCII)
    if not (name and any(citation.search(_unescaped(text)) for text in said)):
        raise NotThereError(f"nothing in this session cites {name[:200]}")
    cwd = real(record.working_directory)
    path = real(cwd / name)
    if not _may_show(path, cwd):
        raise UsageError(f"{name} is outside the session's folder, so the page won't show it")
    if not path.is_file():
        raise NotThereError(f"{name} is not a file in {paths.abbreviate(cwd)}")
    start, last = max(first - _AROUND_LINES, 1), min(max(first, last), first + _MAX_LINES)
    text = excerpt(name, path, range(start, last + _AROUND_LINES + 1))
    masker = Masker(load_config, cwd)
    masker.look_around(path.parent)
    lines = masker(text).removesuffix("\n").split("\n")
    if start + len(lines) <= first:
        raise NotThereError(f"{name} has no line {first}; it may have changed since")
    return {"path": name, "start": start, "lines": lines}
