"""The REPL's ways to find things without a model."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from .channel import Channel
from .corpus import Corpus
from .tasks import resolve

_MAX_RESULTS, _MAX_HITS, _MAX_PADDING, _MAX_DEFINITIONS = 100, 200, 10, 500
_LINE_CHARS = 400
_BLOCK_CHARS = 1 << 20
_PROSE = (".md", ".markdown", ".mdx", ".txt", ".pdf", ".docx", ".pptx", ".xlsx", ".epub", ".rtf")
_HEADING = r"#{1,6} +\S"
_DEFINITION = (
    r"\s*(?:(?:export|default|pub(?:\([a-z]+\))?|public|private|protected|static|abstract|final"
    r"|async|unsafe)\s+)*"
    r"(?:(?:def|class|function\*?|fn|func|struct|enum|trait|impl|interface|module|namespace)"
    r"[\s<]+[\w(*$]|type\s+\w+\s*(?:[=<\[]|struct|interface)"
    r"|(?:const|let)\s+[\w$]+\s*=\s*(?:async\s*)?(?:function\b|\([^()]*\)[^=]*=>))"
)


def matching(files: Mapping[str, str], glob: str | None) -> list[str]:
    """Return the paths that `glob` matches whole, from any folder down, or as their folder."""
    if not glob:
        return list(files)
    glob = glob.removeprefix("./").rstrip("/")
    forms = {glob, glob.replace("**/", "")}
    patterns = [shape.format(form) for form in forms for shape in ("{}", "*/{}", "{}/*")]
    return [p for p in files if p == glob or any(fnmatchcase(p, each) for each in patterns)]


def find_path(files: Mapping[str, str], wanted: str) -> str:
    """Return the exact path, or else the only one that ends with or matches it, or an error."""
    wanted = wanted.removeprefix("./")
    if wanted in files:
        return wanted
    found = [path for path in files if path.endswith("/" + wanted)] or matching(files, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        return f"Error: {wanted!r} matches {len(found)} files, such as {', '.join(found[:5])}"
    return f"Error: no file {wanted!r} in context"


class Retrieval:
    def __init__(self, channel: Channel, corpus: Corpus) -> None:
        self._channel = channel
        self._corpus = corpus

    def search(self, query: Any, k: int = 10, path_glob: str | None = None) -> Any:
        paths = matching(self._corpus.files(), path_glob) if path_glob else None
        return self._corpus.share() or self._channel.call(
            "search", query=str(query), k=_clamp(k, 1, _MAX_RESULTS), paths=paths
        )

    def tables(self) -> Any:
        return self._corpus.share() or self._channel.call("tables")

    def sql(self, query: Any) -> Any:
        return self._corpus.share() or self._channel.call("sql", query=str(query))

    def grep_context(
        self,
        pattern: str | re.Pattern[str],
        k: int = 50,
        path_glob: str | None = None,
        before: int = 0,
        after: int = 0,
    ) -> dict[str, Any]:
        try:
            regex = re.compile(resolve(pattern))
        except (re.error, OverflowError) as error:
            problem = f"Error: bad regex: {error}"
            return {"hits": [], "counts": {}, "total": 0, "truncated": False, "error": problem}
        k = _clamp(k, 0, _MAX_HITS)
        before, after = _clamp(before, 0, _MAX_PADDING), _clamp(after, 0, _MAX_PADDING)
        files = self._corpus.files()
        hits: list[dict[str, Any]] = []
        counts: dict[str, int] = {}
        for path in matching(files, path_glob):
            for first, offset, lines in _blocks(files[path]):
                found = list(itertools.compress(itertools.count(), map(regex.search, lines)))
                if found:
                    counts[path] = counts.get(path, 0) + len(found)
                for at in found[: k - len(hits)]:
                    start = offset + sum(map(len, lines[:at])) + at
                    text = _around_match(lines[at], regex)
                    above, below = _neighbours(files[path], start, before, after)
                    snippet = "\n".join([*above, text, *below])
                    hits.append(
                        {"path": path, "line": first + at, "text": text, "snippet": snippet}
                    )
        total = sum(counts.values())
        return {"hits": hits, "counts": counts, "total": total, "truncated": total > len(hits)}

    def outline(self, path: str) -> str:
        files = self._corpus.files()
        path = find_path(files, str(path))
        if path not in files:
            return path
        # In code, `# ` starts a comment, not a heading.
        prose = path.lower().endswith(_PROSE)
        unknown = "." not in path.rpartition("/")[2]
        regex = re.compile(
            _HEADING if prose else f"{_HEADING}|{_DEFINITION}" if unknown else _DEFINITION
        )
        rows, fenced = [], False
        for first, _, lines in _blocks(files[path]):
            for number, line in enumerate(lines, first):
                fenced ^= prose and line.startswith("```")
                if not fenced and regex.match(line):
                    rows.append(f"{number}: {line.rstrip()[:160]}")
        if len(rows) > _MAX_DEFINITIONS:
            rows[_MAX_DEFINITIONS:] = [f"… and {len(rows) - _MAX_DEFINITIONS} more"]
        return "\n".join([path, *(rows or ["(no definitions or headings)"])])


def _clamp(value: int, lowest: int, highest: int) -> int:
    return max(lowest, min(int(value), highest))


def _blocks(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield blocks of lines, each with the number and the offset of its first line."""
    number, start, last = 1, 0, len(text) - 1 if text.endswith("\n") else len(text)
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARS)
        end = last if end < 0 else end
        lines = text[start:end].split("\n")
        yield number, start, lines
        number, start = number + len(lines), end + 1


def _around_match(line: str, regex: re.Pattern[str]) -> str:
    match = regex.search(line) if len(line) > _LINE_CHARS else None
    start = max(0, match.start() - _LINE_CHARS // 4) if match else 0
    return line[start : start + _LINE_CHARS]


def _neighbours(text: str, start: int, before: int, after: int) -> tuple[list[str], list[str]]:
    """The lines above and below the one that begins at `start`."""
    above: list[str] = []
    below: list[str] = []
    top = start
    while top and len(above) < before:
        end, top = top - 1, text.rfind("\n", 0, top - 1) + 1
        above.insert(0, text[top : min(end, top + _LINE_CHARS)])
    while len(below) < after and 0 < (start := text.find("\n", start) + 1) < len(text):
        below.append(text[start : start + _LINE_CHARS].partition("\n")[0])
    return above, below
