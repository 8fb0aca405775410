"""Finding out whether a model's text has fallen into a loop."""

from __future__ import annotations

# A loop is looked for by where this many of the last characters occurred before.
_ENDING_CHARS = 200


def repeated_passage(text: str, *, times: int, least_chars: int) -> str | None:
    """The passage that ends `text`, repeated that many times and for that many characters."""
    ending = text[-_ENDING_CHARS:]
    earlier = text.rfind(ending, 0, len(text) - 1)
    if earlier < 0:
        return None
    period = len(text) - len(ending) - earlier
    span = max(times * period, least_chars)
    if span <= len(text) and text[-span:-period] == text[period - span :]:
        return text[-period:]
    return None
