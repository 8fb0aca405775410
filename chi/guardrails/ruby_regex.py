"""Compiles the Ruby regular expressions in rules that were written for samagotchi."""

from __future__ import annotations

import re

from chi.core.patterns import LimitedPattern

_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": r"\d",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}
_ESCAPES = {r"\z": r"\Z", r"\h": "[0-9a-fA-F]"}
_TOKEN = r"(?s)\\k<(\w+)>|\\.|\[:(\w+):\]|\(\?<(?=\w)"


def compile_pattern(pattern: str, *, shipped: bool = False) -> re.Pattern[str] | LimitedPattern:
    """Compile Python's syntax, plus the Ruby forms that Python would refuse or misread."""

    def translated(token: re.Match[str]) -> str:
        if group := token[1]:
            return f"(?P={group})"
        if name := token[2]:
            if name not in _POSIX_CLASSES:
                raise re.error(f"unknown class [:{name}:]")
            return _POSIX_CLASSES[name]
        return "(?P<" if token[0] == "(?<" else _ESCAPES.get(token[0], token[0])

    compiled = re.compile(re.sub(_TOKEN, translated, pattern))
    return compiled if shipped else LimitedPattern(compiled.pattern)
