"""Finding out whether a model's text has fallen into a loop."""

from __future__ import annotations

# To find a loop, look for an earlier occurrence of this many characters from the text's end.
_ENDING_CHARS = 200


def repeated_passage(text: str, *, times: int, least_chars: int) -> str | None:
    """Return the passage that `text` ends by repeating, or None.

    It must occur at least `times` times in a row, and the run must be `least_chars` long.
    """
    ending = text[-_ENDING_CHARS:]
    earlier = text.rfind(ending, 0, len(text) - 1)
    if earlier < 0:
        return None
    period = len(text) - len(ending) - earlier
    span = max(times * period, least_chars)
    if span <= len(text) and text[-span:-period] == text[period - span :]:
        return text[-period:]
    return None
