"""The program behind `grep` and `glob`. It takes a `FileQuery` as JSON, and prints each finding.

It is a process of its own so that it can be killed, since a pattern such as `(a+)+$` can keep `re`
busy for ever.
"""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.workspace.listing import list_files

MAX_FINDINGS = 1000
_LISTING_SECONDS = 10
_LINE_CHARS = 300
_PIECE_CHARS = 1 << 24
_FILES_PER_CALL = 1000
# ripgrep and Python agree only on plain ASCII, so a file with any other byte is left to Python.
_NOT_PLAIN = r"(?-u:[^\t\n -~])"
# Syntax that ripgrep accepts, but understands differently from Python.
_OTHER_DIALECT = r"\\[<>A]|\\[bB]\{|\{(?!\d+(,\d*)?\})|\[.*\[|[*+?}]\+|\(\?[a-zA-Z]*[xa]"


class FileQuery(NamedTuple):
    # The session's folder.
    cwd: str
    # The file or folder to search, spelled as the findings should spell it.
    start: str
    glob: str | None
    # Without a regex, the findings are the files themselves.
    regex: str | None = None
    ignore_case: bool = False
    # How many lines to show on each side of a match.
    context: int = 0


class FileMatch(NamedTuple):
    path: str
    line: int = 0
    text: str = ""
    # True for a line that doesn't match, but is near one that does.
    is_context: bool = False


class Coverage(NamedTuple):
    """What the search left out. The program prints it as its last line."""

    all_listed: bool
    # The links that were found, and not followed.
    links: list[str]


def findings(
    query: FileQuery, regex: re.Pattern[str] | None, paths: list[str]
) -> Iterator[FileMatch]:
    if regex is None:
        yield from map(FileMatch, paths)
        return
    # Skip links, which may lead out of the folder that the guardrails approved.
    files = (
        at for at in paths if os.path.isfile(at) and (at == query.start or not os.path.islink(at))
    )
    while batch := list(islice(files, _FILES_PER_CALL)):
        for path in _candidates(regex.pattern, batch, query.ignore_case):
            with suppress(OSError):
                yield from _matching_lines(regex, path, query.context)


def _files(query: FileQuery) -> tuple[list[str], Coverage]:
    """List the files that match the glob."""
    if not os.path.isdir(query.start):
        return [query.start], Coverage(True, [])
    names, complete = list_files(Path(query.start), seconds=_LISTING_SECONDS, top=Path(query.cwd))
    prefix = "" if query.start == "." else os.path.join(query.start, "")
    is_wanted = _glob_filter(query.glob, prefix) if query.glob else lambda name: True
    links = [
        prefix + name
        for name in names
        if os.path.islink(prefix + name)
        and (os.path.isdir(prefix + name) or (query.regex is not None and is_wanted(name)))
    ]
    return [prefix + name for name in names if is_wanted(name)], Coverage(complete, links)


def _glob_filter(pattern: str, prefix: str) -> Callable[[str], bool]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
    if "/" not in pattern:
        flags |= glob.MATCHBASE
    wanted = pattern.removeprefix("!").removeprefix(prefix).removeprefix("./")
    # Brackets may be part of a name, as in `app/[id]/page.tsx`, so try both readings.
    with_plain_brackets = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", wanted)
    matches = glob.compile([wanted, with_plain_brackets], flags=flags).match
    return lambda name: matches(name) != pattern.startswith("!")


def _candidates(pattern: str, paths: list[str], ignore_case: bool = False) -> list[str]:
    """Use ripgrep to rule out files quickly. The findings are the same without it."""
    if not shutil.which("rg") or re.search(_OTHER_DIALECT, pattern):
        return paths
    command = ["rg", "--no-config", "--files-with-matches", "--null", "--text", "--encoding=none"]
    command += ["--ignore-case"] if ignore_case else []
    command += ["-e", _NOT_PLAIN, "-e", pattern, "--", *(os.path.join(".", at) for at in paths)]
    with suppress(OSError, ValueError):
        done = subprocess.run(command, capture_output=True)
        if done.returncode in (0, 1):
            kept = set(os.fsdecode(done.stdout).split("\0"))
            return [at for at in paths if os.path.join(".", at) in kept]
    return paths


def _matching_lines(regex: re.Pattern[str], path: str, context: int) -> Iterator[FileMatch]:
    with open(path, "rb") as file:
        if (codec := text_encoding(file.read(SAMPLE_BYTES))) is None:
            return
        file.seek(0)
        number, context_ends = 1, 0
        preceding = deque[FileMatch](maxlen=context)
        with io.TextIOWrapper(file, codec, "replace", newline="\n") as text:
            while piece := text.readline(_PIECE_CHARS):
                line = piece.removesuffix("\n").removesuffix("\r")
                if match := regex.search(line):
                    yield from preceding
                    preceding.clear()
                    yield FileMatch(path, number, _excerpt(line, match.start()))
                    context_ends = number + context
                elif context and number <= context_ends:
                    yield FileMatch(path, number, _excerpt(line, 0), is_context=True)
                elif context:
                    preceding.append(FileMatch(path, number, _excerpt(line, 0), is_context=True))
                if piece.endswith("\n"):
                    number += 1


def _excerpt(line: str, at: int) -> str:
    start = max(min(at - _LINE_CHARS // 4, len(line) - _LINE_CHARS), 0)
    stop = start + _LINE_CHARS
    return ("…" if start else "") + line[start:stop] + ("…" if stop < len(line) else "")


def _compiled(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    try:
        # Make warnings errors: `re` only warns of `[[:alpha:]]`, and then matches something else.
        with warnings.catch_warnings(action="error"):
            return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        sys.exit(f"not a Python regular expression ({error}); put \\ before a literal ( [ * + or ?")


def main(query: FileQuery) -> None:
    regex = None if query.regex is None else _compiled(query.regex, query.ignore_case)
    paths, coverage = _files(query)
    for finding in islice(findings(query, regex, paths), MAX_FINDINGS):
        print(json.dumps(finding), flush=True)
    print(json.dumps(coverage._asdict()))


if __name__ == "__main__":
    main(FileQuery(*json.loads(sys.argv[1])))
