"""Context lines: telling the model how full its window is, seldom enough to be heard."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chi.core.messages import SYSTEM, Message
from chi.window.history import History

_DEFAULT_THRESHOLDS = (20, 40, 60, 80)
# By distance from the top bucket.
_ADVICE = (
    "Little room is left: sum up what you have found, finish this piece of work, and delegate "
    "large ones.",
    "Keep answers and command output brief.",
    "Read line ranges rather than whole files.",
)
_OFFER_NOW = (
    "Use forget_outputs now on outputs that are settled, with a note of what they showed. "
    "Keep those that you still need."
)
_OFFER_SOON = "Finish the current work, then tidy once with forget_outputs."


def read_thresholds(words: Sequence[str], warn: Callable[[str], None]) -> tuple[int, ...]:
    if words and all(len(word) < 4 and word.isdecimal() and 0 < int(word) <= 100 for word in words):
        return tuple(sorted({int(word) for word in words}))
    warn("config: context.status_thresholds must be percentages such as 20,40,60,80; using those")
    return _DEFAULT_THRESHOLDS


class Fill(NamedTuple):
    """How full the next request is."""

    used: int
    window: int
    # 0 is none.
    budget: int
    thresholds: tuple[int, ...]
    counted: bool = False

    @property
    def limit(self) -> int:
        return min(self.window, self.budget or self.window)

    @property
    def bucket(self) -> int:
        """How many thresholds it has reached."""
        return bisect_right(self.thresholds, self.used * 100 / self.limit)

    @property
    def bucket_name(self) -> str:
        if self.bucket == 0:
            return f"under{self.thresholds[0]}"
        return f"{self.thresholds[self.bucket - 1]}plus"

    @property
    def below_top(self) -> int:
        return len(self.thresholds) - self.bucket

    @property
    def over_budget(self) -> bool:
        return 0 < self.budget <= self.used


def usage_line(
    history: History,
    fill: Fill,
    *,
    forget: bool,
    first_request: bool,
    emptied: bool,
    anyway: bool,
) -> Message | None:
    """The line to add before a request, if one is due. `anyway` is for a fixed cadence."""
    last = _last_line(history)
    reached = re.search(r"bucket=(\d{1,3})plus", last)
    before = bisect_right(fill.thresholds, int(reached[1])) if reached else 0
    due = anyway or (fill.bucket > before and fill.bucket >= min(2, len(fill.thresholds)))
    due |= emptied and fill.bucket < before
    if forget:
        offer = _offer(fill, first_request)
        due |= bool(first_request and offer and (fill.over_budget or not _has_offer(last)))
        over = ", over the budget" if fill.over_budget else ""
        used, limit = (f"{round(count / 1000)}k" for count in (fill.used, fill.limit))
        text = f"~{used}/{limit} tokens in use{over} (bucket={fill.bucket_name}). {offer}".rstrip()
    else:
        source = "as the server reports" if fill.counted else "estimated"
        text = (
            f"about {round(fill.used * 100 / fill.limit)}% of the context window is in use "
            f"({source}; bucket={fill.bucket_name}). {_ADVICE[min(fill.below_top, 2)]}"
        )
    return Message(SYSTEM, f"[CONTEXT: {text}]", kind="context") if due else None


def _last_line(history: History) -> str:
    """The last of those that are still sent."""
    lines = history.context_lines
    if not lines or lines[-1] < history.whole_from:
        return ""
    return history.entries[lines[-1]].message.content


def _has_offer(line: str) -> bool:
    return "tokens in use" in line and not line.endswith(").]")


def _offer(fill: Fill, first_request: bool) -> str:
    if fill.below_top == 0 or fill.over_budget:
        return _OFFER_NOW
    return _OFFER_SOON if fill.below_top == 1 and fill.bucket and first_request else ""
