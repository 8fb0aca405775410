"""The globs of a `models:` line, matched in time linear in the pattern.

Braces act before everything else, even inside `[]`, and expanding them can give exponentially
many patterns. So the pattern is read once, carrying every text position that some expansion could
have reached as the bits of an integer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

_ASCII_UPPER = {code: code - 32 for code in range(ord("a"), ord("z") + 1)}


class _InClass(NamedTuple):
    """The matcher's state inside a `[...]` character class."""

    after: Literal["[", "start", "member", "dash"] = "["
    negated: bool = False
    hit: bool = False
    # The text positions whose character sorts at or after the last member, which may start a range.
    from_low: int = 0


_State = _InClass | Literal["first", "plain"]
_Reached = dict[_State, int]


def glob_matches(pattern: str, text: str) -> bool:
    """Whether `pattern` covers all of `text`, ignoring the case of ASCII letters."""
    subject = _Subject(text.translate(_ASCII_UPPER))
    reached: _Reached = {"first" if text.startswith(".") else "plain": 1}
    # For each open brace: the states before it, and the states after its finished alternatives.
    braces: list[tuple[_Reached, _Reached]] = []
    for char, escaped in _tokens(pattern.translate(_ASCII_UPPER)):
        if char == "{" and not escaped:
            braces.append((reached, {}))
        elif char in ",}" and braces and not escaped:
            before, finished = braces.pop()
            reached = _union([*finished.items(), *reached.items()])
            if char == ",":
                braces.append((before, reached))
                reached = before
        else:
            reached = _union(
                step
                for state, at in reached.items()
                for step in subject.advance(state, at, char, escaped)
            )
    return not braces and bool(reached.get("plain", 0) >> len(text))


def _tokens(pattern: str) -> Iterator[tuple[str, bool]]:
    chars = iter(pattern)
    for char in chars:
        if char != "\\":
            yield char, False
        elif quoted := next(chars, ""):
            yield quoted, True


def _union(steps: Iterable[tuple[_State, int]]) -> _Reached:
    reached: _Reached = {}
    for state, at in steps:
        if at:
            reached[state] = reached.get(state, 0) | at
    return reached


class _Subject:
    """The text being matched. Bit n of `at` means that n of its characters are used up."""

    def __init__(self, text: str) -> None:
        self._not_at_end = (1 << len(text)) - 1
        self._positions: dict[str, int] = {}
        for index, char in enumerate(text):
            self._positions[char] = self._positions.get(char, 0) | 1 << index

    def advance(
        self, state: _State, at: int, char: str, escaped: bool
    ) -> Iterator[tuple[_State, int]]:
        special = None if escaped else char
        if isinstance(state, _InClass):
            yield from self._advance_in_class(state, at, char, special)
        elif state == "first" and char != ".":
            return
        elif special == "*":
            from_lowest = -(at & -at)
            yield "plain", from_lowest & (self._not_at_end << 1 | 1)
        elif special == "?":
            yield "plain", (at & self._not_at_end) << 1
        elif special == "[":
            yield _InClass(), at & self._not_at_end
        else:
            yield "plain", (at & self._positions.get(char, 0)) << 1

    def _advance_in_class(
        self, state: _InClass, at: int, char: str, special: str | None
    ) -> Iterator[tuple[_State, int]]:
        if state.after == "[" and special in ("!", "^"):
            yield _InClass("start", negated=True), at
        elif state.after == "member" and special == "-":
            yield state._replace(after="dash"), at
        elif special == "]":
            last_dash = self._positions.get("-", 0) if state.after == "dash" else 0
            hits = at if state.hit else at & last_dash
            yield "plain", (at ^ hits if state.negated else hits) << 1
        else:
            hits = self._positions.get(char, 0)
            if state.after == "dash":
                hits |= state.from_low & self._where(char.__ge__)
                state = _InClass("start", state.negated, state.hit)
            else:
                state = _InClass("member", state.negated, state.hit, self._where(char.__le__))
            yield state._replace(hit=True), at & hits
            yield state, at & ~hits

    def _where(self, test: Callable[[str], bool]) -> int:
        return sum(at for char, at in self._positions.items() if test(char))
