"""Tickets, pull requests and links, which tie a note to a session without asking a model."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

import regex

from chi.core.errors import ConfigError

_TICKET = r"\b(?!(?:UTF|ISO|SHA|AES|RFC|GPT|COVID|HTTP|TLS)-)[A-Z][A-Z0-9]{1,9}-\d{1,7}\b"
_PATTERN_SECONDS = 1
_PULL = re.compile(
    r"(?i)\b(?:PR|MR|pull request)\s*[#!]?(\d{1,7})\b|/(?:pull|merge_requests)/(\d+)"
)
_LINK = re.compile(r"https?://[^\s<>\"')\]|]+")


def tags_in(text: str, ticket_pattern: str, *, branch: str = "") -> set[str]:
    """Find the tags in a text.

    In `branch`, which is often in lower case, tickets match any case.
    """
    ticket_pattern = ticket_pattern or _TICKET
    try:
        tickets = [
            *regex.finditer(ticket_pattern, text, timeout=_PATTERN_SECONDS),
            *regex.finditer(ticket_pattern, branch, regex.IGNORECASE, timeout=_PATTERN_SECONDS),
        ]
    except (regex.error, TimeoutError) as error:
        raise ConfigError(
            f"broadcast.ticket_pattern is no usable regex ({error}); fix it"
        ) from None
    pulls = (f"PR #{int(number or in_link)}" for number, in_link in _PULL.findall(text))
    links = map(_link, _LINK.findall(text))
    return {*(found[0].upper() for found in tickets), *pulls, *links} - {""}


def _link(url: str) -> str:
    """Normalize a link. A site's front page gives "", since unrelated sessions may share it."""
    try:
        parts = urlsplit(url.rstrip(".,;:!?"))
    except ValueError:
        return ""
    path = parts.path.rstrip("/")
    return f"{(parts.hostname or '').removeprefix('www.')}{path}" if path else ""
