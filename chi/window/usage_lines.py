"""Context lines, which tell the model how full its window is.

They are rare, so that it heeds them.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chi.core.messages import SYSTEM, Message
from chi.window import marks
from chi.window.history import History

LEAD = "[CONTEXT: "
# A key in a line's `chi` field. It holds the highest threshold that the window had reached.
_REACHED = "reached"
_DEFAULT_THRESHOLDS = (20, 40, 60, 80)
# Indexed by how many thresholds lie between the window's usage and the highest one.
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


class WindowUsage(NamedTuple):
    """How full the next request is."""

    used: int
    window: int
    # 0 means no budget.
    budget: int
    thresholds: tuple[int, ...]
    counted: bool = False

    @property
    def limit(self) -> int:
        return min(self.window, self.budget or self.window)

    @property
    def bucket(self) -> int:
        """How many thresholds the usage has reached."""
        return bisect_right(self.thresholds, self.used * 100 / self.limit)

    @property
    def reached(self) -> int:
        """The highest threshold that the usage has reached, or 0."""
        return self.thresholds[self.bucket - 1] if self.bucket else 0

    @property
    def below_top(self) -> int:
        return len(self.thresholds) - self.bucket

    @property
    def over_budget(self) -> bool:
        return 0 < self.budget <= self.used


def usage_line(
    history: History,
    fill: WindowUsage,
    *,
    forget: bool,
    first_request: bool,
    anyway: bool,
) -> Message | None:
    """Return the line to add before a request, if one is due. `anyway` forces one."""
    last = _last_line(history)
    before = bisect_right(fill.thresholds, _reached(last)) if last else 0
    due = anyway or (fill.bucket > before and fill.bucket >= min(2, len(fill.thresholds)))
    if forget:
        offer = _offer(fill, first_request)
        was_offered = last and _has_offer(last.content)
        due |= bool(first_request and offer and (fill.over_budget or not was_offered))
        over = ", over the budget" if fill.over_budget else ""
        used, limit = (f"{round(count / 1000)}k" for count in (fill.used, fill.limit))
        text = f"~{used}/{limit} tokens in use{over}. {offer}".rstrip()
    else:
        source = "as the server reports" if fill.counted else "estimated"
        text = (
            f"about {round(fill.used * 100 / fill.limit)}% of the context window is in use "
            f"({source}). {_ADVICE[min(fill.below_top, 2)]}"
        )
    line = Message(SYSTEM, f"{LEAD}{text}]", kind="context", chi={_REACHED: fill.reached})
    return line if due else None


def _last_line(history: History) -> Message | None:
    """Return the last context line that the model is still sent."""
    for at in reversed(history.context_lines):
        message = history.entries[at].message
        if at < history.whole_from or marks.OUTDATED in message.chi:
            break
        if message.content.startswith(LEAD):
            return message
    return None


def _reached(line: Message) -> int:
    if isinstance(reached := line.chi.get(_REACHED), int):
        return reached
    # samagotchi's lines hold the threshold in their text.
    found = re.search(r"bucket=(\d{1,3})plus", line.content)
    return int(found[1]) if found else 0


def _has_offer(line: str) -> bool:
    return "tokens in use" in line and "forget_outputs" in line


def _offer(fill: WindowUsage, first_request: bool) -> str:
    if fill.below_top == 0 or fill.over_budget:
        return _OFFER_NOW
    return _OFFER_SOON if fill.below_top == 1 and fill.bucket and first_request else ""
