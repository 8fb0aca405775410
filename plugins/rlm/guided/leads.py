"""What a search hands to the leaves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .passages import Passage
from .words import Word

_BLOCK_PASSAGES = 5


class Lead(NamedTuple):
    """Passages to be read together, each of which leads to the next."""

    passages: tuple[Passage, ...]
    covered: frozenset[Word]
    score: float
    # What comes before and after the passage that the search found.
    prelude: tuple[Passage, ...] = ()
    sequel: tuple[Passage, ...] = ()
    # Names that it may be about instead of the subject, unless they are the answer.
    rivals: tuple[Word, ...] = ()
    # One passage has every word of the question.
    is_whole: bool = False

    @property
    def brief(self) -> tuple[Passage, ...]:
        """A line that opens a block is nothing without the block."""
        opens = self.passages[-1].text.endswith((":", "{", "[", "(", "?"))
        return (*self.passages, *self.sequel[: _BLOCK_PASSAGES * opens])

    def way_to(self, sources: Sequence[Passage]) -> list[Passage]:
        """The passages that led to these are evidence too; those beyond them are not."""
        last = max((at for at, one in enumerate(self.passages) if one in sources), default=1)
        return list(dict.fromkeys([*self.passages[: max(1, last)], *sources]))

    @property
    def with_causes(self) -> tuple[Passage, ...]:
        return (*self.prelude, *self.passages)

    @property
    def at_length(self) -> tuple[Passage, ...]:
        return (*self.passages, *self.sequel)
