"""Running untrusted regular expressions under a time limit, which `re` doesn't offer."""

from __future__ import annotations

import re
from typing import Any

from chi.core.text import one_line

SECONDS = 1


class SlowPatternError(TimeoutError):
    def __init__(self, pattern: str) -> None:
        super().__init__(f"the pattern {one_line(pattern, 80)} took over {SECONDS} s; simplify it")


class LimitedPattern:
    """Like `re.Pattern`, with `\\p{…}` too.

    A search that takes too long raises `SlowPatternError`.
    """

    def __init__(self, pattern: str, *, ignore_case: bool = False) -> None:
        import regex

        self.pattern = pattern
        try:
            self._compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
        except (regex.error, OverflowError) as error:
            raise re.error(str(error)) from error

    def search(self, text: str) -> Any:
        return self._limited(self._compiled.search, text)

    def match(self, text: str) -> Any:
        return self._limited(self._compiled.match, text)

    def find_all(self, text: str) -> Any:
        """A list of every match, all found within the one limit."""
        return self._limited(
            lambda text, timeout: [*self._compiled.finditer(text, timeout=timeout)], text
        )

    def _limited(self, method: Any, text: str) -> Any:
        try:
            return method(text, timeout=SECONDS)
        except TimeoutError:
            raise SlowPatternError(self.pattern) from None


def compile_glob(translated: str, glob: str) -> re.Pattern[str] | LimitedPattern:
    """Compile the regular expression that a glob was translated to.

    Each star multiplies the work, so only a glob with many of them needs the time limit.
    """
    return (
        LimitedPattern(translated) if len(re.findall(r"\*+", glob)) > 4 else re.compile(translated)
    )
