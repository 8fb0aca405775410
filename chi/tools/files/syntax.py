"""Whether a change has left a file that can't be parsed."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chi.core.text import one_line
from chi.workspace.document import Document

_MAX_CHECKED_BYTES = 2 << 20
_SHELL_SECONDS = 5
# Files that are named `.json`, and whose readers accept comments.
_JSON_WITH_COMMENTS = ("*/[tj]sconfig*.json", "*/.vscode/*", "*devcontainer.json", "*/.eslintrc*")


class _Fault(NamedTuple):
    line: int
    reason: str


class _Language(NamedTuple):
    name: str
    first_fault: Callable[[str], _Fault | None]


def parse_warning(path: Path, name: str, before: bytes | None, after: bytes) -> str:
    """Warn if a change breaks a file that parsed before, or makes a new one that doesn't parse."""
    if len(after) > _MAX_CHECKED_BYTES or not (document := Document.parse(after)):
        return ""
    if not (language := _language(path, document.text)):
        return ""
    try:
        if not (fault := language.first_fault(document.text)):
            return ""
        earlier = Document.parse(before) if before else None
        if earlier and language.first_fault(earlier.text):
            return ""
    except (RecursionError, MemoryError, OSError, subprocess.SubprocessError):
        return ""  # The parser gave up, which says nothing about the file.
    lines = document.text.removesuffix("\n").split("\n")
    number = min(max(fault.line, 1), len(lines))
    verb = "no longer parses" if earlier else "does not parse"
    return (
        f"Warning: {name} {verb} as {language.name}. Line {number}: {one_line(fault.reason, 200)}\n"
        f"{number}\t{lines[number - 1][:200]}"
    )


def _language(path: Path, text: str) -> _Language | None:
    suffix = path.suffix.lower()
    if not suffix and (shebang := re.match(r"#!.*\b(python|bash|sh)[\d.]*\s", text[:200])):
        suffix = ".py" if shebang[1] == "python" else ".sh"
    if suffix == ".json" and any(fnmatch(str(path), glob) for glob in _JSON_WITH_COMMENTS):
        return None
    return _LANGUAGES.get(suffix)


def _python(text: str) -> _Fault | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<edited>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return _Fault(error.lineno or 1, error.msg)
    except ValueError as error:
        return _Fault(1, str(error))
    return None


def _json(text: str) -> _Fault | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return _Fault(error.lineno, error.msg)
    return None


def _notebook(text: str) -> _Fault | None:
    from chi.tools.files.notebooks import Notebook

    if fault := _json(text):
        return fault
    return None if Notebook.parse(text) else _Fault(1, "it needs a list of cells, each with source")


def _toml(text: str) -> _Fault | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        reason, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return _Fault(int(line[1]) if line else text.count("\n") + 1, reason)
    return None


def _yaml(text: str) -> _Fault | None:
    import yaml

    try:
        # Composing builds no values, so a program's own tags, such as `!Ref`, pass.
        list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return _Fault(line, error.problem or "invalid")
    except yaml.reader.ReaderError as error:
        return _Fault(text.count("\n", 0, error.position) + 1, error.reason)
    return None


def _shell(text: str) -> _Fault | None:
    if not (bash := shutil.which("bash")):
        return None
    # With -n, bash reads the script and runs none of it.
    checked = subprocess.run(
        [bash, "-O", "extglob", "-n"],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={},
        timeout=_SHELL_SECONDS,
    )
    complaint = re.search(r"line (\d+): (?!warning)(.*)", checked.stderr)
    return _Fault(int(complaint[1]), complaint[2]) if checked.returncode and complaint else None


def _script(text: str, *, jsx: bool) -> _Fault | None:
    """Parse JavaScript or TypeScript, both with TypeScript's grammar."""
    import tree_sitter_typescript as grammars
    from tree_sitter import Language, Parser

    grammar = grammars.language_tsx() if jsx else grammars.language_typescript()
    source = text.encode()
    node = Parser(Language(grammar)).parse(source).root_node
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    line = source.count(b"\n", 0, node.start_byte) + 1
    return _Fault(line, f"missing {node.type}" if node.is_missing else "syntax error")


_PYTHON = _Language(f"Python {sys.version_info.major}.{sys.version_info.minor}", _python)
_LANGUAGES = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), _PYTHON),
    ".json": _Language("JSON", _json),
    ".ipynb": _Language("a notebook", _notebook),
    ".toml": _Language("TOML", _toml),
    **dict.fromkeys((".yml", ".yaml"), _Language("YAML", _yaml)),
    **dict.fromkeys((".sh", ".bash"), _Language("a shell script", _shell)),
    **dict.fromkeys(
        (".js", ".jsx", ".mjs", ".cjs"), _Language("JavaScript", partial(_script, jsx=True))
    ),
    **dict.fromkeys((".ts", ".mts", ".cts"), _Language("TypeScript", partial(_script, jsx=False))),
    ".tsx": _Language("TypeScript", partial(_script, jsx=True)),
}
