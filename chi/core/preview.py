"""Shortening a text that is too long to show, to its start and its end."""

from __future__ import annotations

# The characters set aside for a preview's markers and `key=value` lines, which may hold a path.
FRAME_CHARS = 500


def cut_note(shown: int, total: int | str) -> str:
    """The last line of a result that is over `max_tool_output_chars`."""
    return f"[cut: {shown} of {total} chars; read it in parts]"


def capped(text: str, max_chars: int) -> str:
    return with_cut_note(text[:max_chars], max(0, len(text) - max_chars))


def with_cut_note(text: str, cut_chars: int) -> str:
    return f"{text}\n{cut_note(len(text), len(text) + cut_chars)}" if cut_chars else text


def preview(head: str, tail: str, total_bytes: int, room: int, **facts: object) -> str:
    """Show the start and the end of a text, in at most `room` characters plus markers.

    `head` and `tail` may overlap, or be the same text.
    """
    half = max(room, 80) // 2
    head, tail = head[:half], tail[-half:]
    # Cut at line ends, unless that would waste most of the room.
    if (end := head.rfind("\n")) > half // 2:
        head = head[: end + 1]
    if 0 <= (start := tail.find("\n")) < half // 2:
        tail = tail[start + 1 :]
    omitted = max(total_bytes - len(head.encode()) - len(tail.encode()), 0)
    facts = {"truncated": "true", "total_bytes": total_bytes, "omitted_bytes": omitted} | facts
    return "\n".join(
        [
            *(f"{key}={value}" for key, value in facts.items()),
            "[TRUNCATED_PREVIEW_HEAD]",
            head.removesuffix("\n"),
            f"[... omitted {omitted} bytes ...]",
            "[TRUNCATED_PREVIEW_TAIL]",
            tail.removesuffix("\n"),
        ]
    )
