"""What a `.gitignore` leaves out, for folders that git can't be asked about."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from chi.core.patterns import compile_glob

_LARGEST = 1 << 20


class IgnoreFile:
    """pathspec translates the rules. They are joined, as trying each in turn is far slower."""

    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        """`folder` ends with a slash."""
        from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

        self._start, choices = len(folder), []
        # Backwards, since the last rule that matches decides.
        for number, line in enumerate(reversed(lines)):
            with suppress(ValueError, re.error):  # git skips a rule that it can't read.
                # `a/**` is what `a` holds, and not `a`.
                rule = GitIgnoreBasicPattern(re.sub(r"/\*\*(?=/? *$)", "/**/*", line))
                if rule.regex:
                    start = "" if rule.regex.pattern.startswith("^") else ".*"
                    verdict = "ignored" if rule.include else "kept"
                    choices.append(rf"{start}{rule.regex.pattern}\Z(?P<{verdict}{number}>)")
        starriest = max(
            lines, key=lambda line: 0 if line[:1] == "#" else line.count("*"), default=""
        )
        self._pattern = compile_glob("(?s)" + "|".join(choices), starriest)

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

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if no rule names this very path. The caller has judged the folders above it."""
        found = self._pattern.match(path[self._start :] + ("/" if is_folder else ""))
        return found.lastgroup.startswith("ignored") if found and found.lastgroup else None


def is_ignored(rules: list[IgnoreFile], path: str, is_folder: bool) -> bool:
    for file in reversed(rules):
        if (verdict := file.ignores(path, is_folder)) is not None:
            return verdict
    return False
