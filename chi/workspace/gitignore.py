"""What a `.gitignore` leaves out, for folders that git can't be asked about."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from chi.core.patterns import LimitedPattern, compile_glob

_LARGEST = 1 << 20


class _Rule(NamedTuple):
    regex: str
    negated: bool
    # It is matched against the path from its file's folder, not just the name.
    anchored: bool
    folders_only: bool


class IgnoreFile:
    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        """`folder` ends with a slash."""
        self._start = len(folder)
        # Backwards, since the last rule that matches decides.
        self._rules = list(filter(None, map(_rule, reversed(lines))))
        self._starriest = max(
            lines, key=lambda line: line.count("*") if line[:1] != "#" else 0, default=""
        )
        self._patterns = {
            is_folder: (self._joined(is_folder, False), self._joined(is_folder, True))
            for is_folder in (False, True)
        }

    @classmethod
    def within(cls, folder: str, file_name: str = ".gitignore") -> list[IgnoreFile]:
        """The one that `folder` holds, if any. An absolute name is one that is kept elsewhere."""
        path = os.path.join(folder, file_name)
        with suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    text = os.fsdecode(file.read(_LARGEST))
                return [cls(folder, text.removeprefix("\ufeff").splitlines())]
        return []

    def ignores(self, path: str, name: str, is_folder: bool) -> bool | None:
        """None if no rule speaks of it."""
        by_name, by_path = self._patterns[is_folder]
        found = by_name.match(name), by_path.match(path[self._start :])
        numbers = [int(match.lastgroup[1:]) for match in found if match and match.lastgroup]
        return not self._rules[min(numbers)].negated if numbers else None

    def _joined(self, is_folder: bool, anchored: bool) -> re.Pattern[str] | LimitedPattern:
        """One expression, as trying each rule on each file would take several times as long."""
        return compile_glob(
            "|".join(
                f"{rule.regex}(?P<_{number}>)"
                for number, rule in enumerate(self._rules)
                if rule.anchored == anchored and (is_folder or not rule.folders_only)
            ),
            self._starriest,
        )


def _rule(line: str) -> _Rule | None:
    from wcmatch import glob

    written = re.sub(r"(?<![\\ ]) +$", "", line).removeprefix("!")
    pattern = written.removesuffix("/")
    if line.startswith("#") or not pattern.strip("/"):
        return None
    # `a/**` is what `a` holds, and not `a`.
    spelled = pattern.removeprefix("/") + ("/*" if pattern.endswith("/**") else "")
    (regex,), _ = glob.translate(spelled, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE)
    return _Rule(regex, line.startswith("!"), "/" in pattern, written.endswith("/"))


def is_ignored(rules: list[IgnoreFile], path: str, name: str, is_folder: bool) -> bool:
    for file in reversed(rules):
        if (verdict := file.ignores(path, name, is_folder)) is not None:
            return verdict
    return False
