"""Editing config.yml while keeping its comments, its layout and every other line."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from chi.config.yaml_file import parse_mapping
from chi.core import paths
from chi.core.errors import ConfigError
from chi.core.files import locked, make_dir, read_text, storing, write_atomic

# Maps the path of each key to its new value. None removes the key.
Changes = Mapping[tuple[str, ...], Any]


def set_values(changes: Changes, *, backup: bool = False) -> None:
    """Edit config.yml atomically. With `backup`, the old file stays as config.yml.bak."""
    path = paths.config_file().resolve()  # config.yml may be a link into a dotfiles repository.
    with locked(make_dir(path.parent)):
        before, mode, text = b"", 0o600, ""
        if path.exists():
            text = read_text(path)
            with storing(path, "read"):
                before, mode = path.read_bytes(), path.stat().st_mode & 0o777
            if not mode & 0o200:
                raise ConfigError(f"{path} is read-only, so chi left it as it is")
        text = edited(text, changes)
        if b"\r\n" in before:
            text = text.replace("\n", "\r\n")
        if backup and before:
            write_atomic(paths.config_file().with_suffix(".yml.bak"), before, mode=mode)
        write_atomic(
            path, ("\ufeff" if before.startswith(codecs.BOM_UTF8) else "") + text, mode=mode
        )


def edited(text: str, changes: Changes) -> str:
    name = str(paths.config_file())
    # Parse first, so that broken YAML raises an error that names the line.
    parse_mapping(text, name)
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 2**16
    first_indent = re.search(r":[ \t]*(?:#.*)?\n(?:\s*#.*\n|\n)*( +)[^\s#-]", text)
    step = len(first_indent[1]) if first_indent else 2
    yaml.indent(mapping=step, sequence=step + 2, offset=step)
    if re.search(r"^( *)[^\s#].*:[ \t]*\n\1- ", text, re.MULTILINE):
        yaml.indent(sequence=2, offset=0)
    yaml.explicit_start = bool(re.match(r"(?:\s*#.*\n)*\s*---", text))
    try:
        root = yaml.load(text)
    except YAMLError as error:
        problem = getattr(error, "problem", error)
        raise ConfigError(f"{name} can't be edited safely: {problem}") from error
    if root is None:  # A file of comments alone would lose them in ruamel's round trip.
        yaml.explicit_start = False
        root, kept, redrawn = CommentedMap(), text.rstrip() + "\n" if text.strip() else "", ""
    else:
        kept, redrawn = "", _dump(yaml, root)
    for keys, value in changes.items():
        _change(root, keys, value)
    if not redrawn:
        return kept + (_dump(yaml, root) if root else "")
    return _with_original_lines(text, redrawn, _dump(yaml, root))


def _dump(yaml: YAML, root: CommentedMap) -> str:
    stream = io.StringIO()
    yaml.dump(root, stream)
    return stream.getvalue()


def _change(node: Any, keys: tuple[str, ...], value: Any) -> None:
    if ".".join(keys) in node:  # The file spells the key in one piece, as `default.model: …`.
        keys = (".".join(keys),)
    first, rest = keys[0], keys[1:]
    if rest and isinstance(node.get(first), dict):
        _change(node[first], rest, value)
    elif value is not None:
        for key in reversed(rest):
            value = {key: value}
        node[first] = _quote_ambiguous(value)
    elif not rest:
        node.pop(first, None)


def _quote_ambiguous(value: Any) -> Any:
    """Quote the strings that chi's YAML 1.1 reader would take for something else, like `no`."""
    if isinstance(value, Mapping):
        return {key: _quote_ambiguous(item) for key, item in value.items()}
    if isinstance(value, str) and re.fullmatch(r"(?i)y|n|yes|no|on|off|[-+0-9][0-9:_.]*|=", value):
        return DoubleQuotedScalarString(value)
    return value


def _with_original_lines(original: str, redrawn: str, changed: str) -> str:
    """Return `changed` with the user's own spacing on the lines that didn't change.

    ruamel respaces lines as it writes. `redrawn` is its output for `original` with no changes.
    """
    written, before, after = (text.splitlines() for text in (original, redrawn, changed))
    ours, theirs = (["".join(line.split()) for line in lines] for lines in (written, before))
    pairs = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    origin = {pair.b + step: pair.a + step for pair in pairs for step in range(pair.size)}
    lines: list[str] = []
    position = 0
    for kind, start, end, new_start, new_end in SequenceMatcher(
        None, before, after, autojunk=False
    ).get_opcodes():
        if kind == "equal":
            continue
        # Find the changed lines in the original by the unchanged lines around them.
        first = origin.get(start - 1, -1) + 1 if start else origin.get(0, 0)
        if start == end:
            first = _above_comments(written, first, position, after[new_start])
        last = origin.get(end, len(written)) if end > start else first
        lines += written[position:first] + after[new_start:new_end]
        position = last
    merged = "\n".join([*lines, *written[position:]]) + "\n"
    try:
        return merged if parse_mapping(merged, "") == parse_mapping(changed, "") else changed
    except ConfigError:
        return changed


def _above_comments(lines: list[str], at: int, floor: int, inserted: str) -> int:
    """Move the place for a nested key above the comments that introduce the next section."""
    indent = len(inserted) - len(inserted.lstrip())
    while indent and at > floor and re.match(rf" {{0,{indent - 1}}}#|\s*$", lines[at - 1]):
        at -= 1
    return at
