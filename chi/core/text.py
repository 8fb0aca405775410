"""Making text safe to store and to show, and small pieces of wording."""

from __future__ import annotations

import re

# Whole escape sequences are matched first, so that their parameters are removed with them. The last
# line matches any other control character.
_CONTROLS = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]{0,4096}(?:\x07|\x1b\\|\x9c)"
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def well_formed(text: str) -> str:
    """Join split surrogate pairs, and put U+FFFD for lone ones, so that the text encodes."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def printable(text: str) -> str:
    """The text without anything that a terminal would act on. Tabs and newlines stay."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return re.sub(_CONTROLS, "", well_formed(text))


def output_text(data: bytes) -> str:
    """Decode a command's output, dropping colours and escaping NUL and invalid bytes."""
    text = data.decode(errors="backslashreplace").replace("\0", "\\x00")
    return printable(text.replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Collapse whitespace, and shorten to `width` characters, counting the closing `…`."""
    line = " ".join(text.split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def plural(count: int, noun: str, many: str | None = None) -> str:
    """Return a count with its noun: `1 step`, `2 steps`."""
    return f"{count} {noun if count == 1 else many or noun + 's'}"


def thousands(count: int) -> str:
    """Abbreviate a count: `310`, `1.3k`. Halves round up."""
    if count < 1000:
        return str(count)
    tenths = (count + 50) // 100
    return f"{tenths // 10}.{tenths % 10}k"


def estimate_tokens(chars: int, chars_per_token: float = 4) -> int:
    """Estimate a text's tokens from its length, for when no server has counted them."""
    return int(-(-chars // chars_per_token))


def nearest(word: str, choices: list[str]) -> str | None:
    """Return the choice that `word` is probably a typo for, or None."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, choices, n=1, cutoff=0.7)), None)


def quoted_above(text: str, message: str) -> str:
    """Return `message` with `text` quoted above it. If one is blank, return the other as it is."""
    if not (text.strip() and message.strip()):
        return text.strip() or message.strip()
    lines = "\n".join(line.rstrip() for line in text.split("\n")).strip("\n").split("\n")
    return "\n".join(f"> {line}".rstrip() for line in lines) + f"\n\n{message.strip()}"
