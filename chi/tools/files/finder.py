"""The program behind `grep` and `glob`. It takes a `Query` as JSON, and prints a line per finding.

A pattern such as `(a+)+$` can keep `re` busy for ever, and only a process can be stopped in that.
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
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.workspace.listing import list_files

MOST_FINDINGS = 1000
_LISTING_SECONDS = 10
_LINE_CHARS = 300
_PIECE_CHARS = 1 << 24
_FILES_PER_CALL = 1000
# ripgrep and Python agree on plain ASCII, so a file with any other byte is left to Python.
_NOT_PLAIN = r"(?-u:[^\t\n -~])"
# What ripgrep would accept but understand differently.
_OTHER_DIALECT = r"\\[<>A]|\\[bB]\{|\{(?!\d+(,\d*)?\})|\[.*\[|[*+?}]\+|\(\?[a-zA-Z]*[xa]"


class Query(NamedTuple):
    # The session's folder.
    cwd: str
    # A file or a folder, as findings are to spell it.
    start: str
    glob: str | None
    # Without one, the files themselves are the findings.
    regex: str | None = None


class Finding(NamedTuple):
    path: str
    line: int = 0
    text: str = ""


def findings(query: Query, regex: re.Pattern[str] | None, paths: list[str]) -> Iterator[Finding]:
    if regex is None:
        yield from map(Finding, paths)
        return
    # A link may lead out of the folder that the guardrails were asked about.
    files = (
        at for at in paths if os.path.isfile(at) and (at == query.start or not os.path.islink(at))
    )
    while batch := list(islice(files, _FILES_PER_CALL)):
        for path in _candidates(regex.pattern, batch):
            with suppress(OSError):
                yield from _matching_lines(regex, path)


def _files(query: Query) -> tuple[list[str], bool]:
    """Those that the glob lets through, and whether all were considered."""
    if not os.path.isdir(query.start):
        return [query.start], True
    names, complete = list_files(Path(query.start), seconds=_LISTING_SECONDS, top=Path(query.cwd))
    prefix = "" if query.start == "." else os.path.join(query.start, "")
    if query.glob:
        from wcmatch import glob

        wanted = query.glob.removeprefix("!").removeprefix(prefix)
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.MATCHBASE * ("/" not in query.glob)
        matches = glob.compile(wanted.removeprefix("./"), flags=flags).match
        names = [name for name in names if matches(name) != query.glob.startswith("!")]
    return [prefix + name for name in names], complete


def _candidates(pattern: str, paths: list[str]) -> list[str]:
    """ripgrep only rules files out, so the findings are the same without it."""
    if not shutil.which("rg") or re.search(_OTHER_DIALECT, pattern):
        return paths
    command = ["rg", "--no-config", "--files-with-matches", "--null", "--text", "--encoding=none"]
    command += ["-e", _NOT_PLAIN, "-e", pattern, "--", *(os.path.join(".", at) for at in paths)]
    with suppress(OSError, ValueError):
        done = subprocess.run(command, capture_output=True)
        if done.returncode in (0, 1):
            kept = set(os.fsdecode(done.stdout).split("\0"))
            return [at for at in paths if os.path.join(".", at) in kept]
    return paths


def _matching_lines(regex: re.Pattern[str], path: str) -> Iterator[Finding]:
    with open(path, "rb") as file:
        if (codec := text_encoding(file.read(SAMPLE_BYTES))) is None:
            return
        file.seek(0)
        number = 1
        with io.TextIOWrapper(file, codec, "replace", newline="\n") as text:
            while piece := text.readline(_PIECE_CHARS):
                line = piece.removesuffix("\n").removesuffix("\r")
                if match := regex.search(line):
                    yield Finding(path, number, _excerpt(line, match.start()))
                number += piece.endswith("\n")


def _excerpt(line: str, at: int) -> str:
    start = max(min(at - _LINE_CHARS // 4, len(line) - _LINE_CHARS), 0)
    stop = start + _LINE_CHARS
    return "…" * (start > 0) + line[start:stop] + "…" * (stop < len(line))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        # `re` only warns of `[[:alpha:]]`, and then matches something else.
        with warnings.catch_warnings(action="error"):
            return re.compile(pattern)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        sys.exit(f"not a Python regular expression ({error}); put \\ before a literal ( [ * + or ?")


def main(query: Query) -> None:
    """The last line says whether the list of files was whole."""
    regex = None if query.regex is None else _compiled(query.regex)
    paths, complete = _files(query)
    for finding in islice(findings(query, regex, paths), MOST_FINDINGS):
        print(json.dumps(finding), flush=True)
    print(json.dumps(complete))


if __name__ == "__main__":
    main(Query(*json.loads(sys.argv[1])))
