"""What fills the window, as `/context` shows it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from chi.core.text import one_line
from chi.window.capacity import Capacity
from chi.window.tokens import message_size, size_of
from chi.window.view import View

_LABEL_WIDTH = 28
_BAR_WIDTH = 20


def window_parts(
    view: View, capacity: Capacity, sections: Iterable[tuple[str, str]]
) -> dict[str, Any]:
    """Measure what fills the window.

    Each of the `parts` has a `name`, `tokens` and perhaps `parts`.
    """
    estimator, window = capacity.estimator, capacity.tokens
    total_size = capacity.fixed_size + view.size
    used = estimator.used(total_size)

    def part(name: str, size: int) -> dict[str, Any]:
        """Scale a part to the server's token count, so that the parts add up to it."""
        return {"name": name, "tokens": round(used * size / total_size)}

    results = [message for message in view.messages() if message.role == "tool"]
    outputs, summary = sum(map(message_size, results)), view.offset(view.history.first)
    in_prompt = [part(name, size_of(text)) for name, text in sections]
    free = max(window - used, 0)
    for_reply = {"name": "kept for the reply", "tokens": min(capacity.reply_tokens, free)}
    parts = [
        part("system prompt", capacity.system_size) | {"parts": in_prompt},
        part(f"tools ({len(capacity.tools)})", capacity.tools_size),
        *([part("summary of earlier messages", summary)] if summary else []),
        part("history", view.size - outputs - summary),
        part(f"tool outputs ({len(results)})", outputs),
        {"name": "free", "tokens": free, "parts": [for_reply]},
    ]
    return {"used": used, "window": window, "parts": parts}


def breakdown(view: View, capacity: Capacity, sections: Iterable[tuple[str, str]]) -> str:
    found, estimator = window_parts(view, capacity, sections), capacity.estimator
    used, window = found["used"], found["window"]

    def row(label: str, tokens: int) -> str:
        share = tokens / window
        bar = "" if label.startswith(" ") else "█" * min(round(share * _BAR_WIDTH), _BAR_WIDTH)
        return f"  {label:<{_LABEL_WIDTH}}{tokens:>9,} {share:>6.1%} {bar}".rstrip()

    lines = [
        f"context: ~{used:,} of {window:,} tokens ({used / window:.0%}); window: {capacity.source}"
    ]
    for part in found["parts"]:
        lines.append(row(part["name"], part["tokens"]))
        for inner in part.get("parts", ()):
            lines.append(row(f"  {one_line(inner['name'], _LABEL_WIDTH - 3)}", inner["tokens"]))
    rate = "learnt from the server" if estimator.learnt else "assumed"
    return "\n".join([*lines, f"  at {estimator.chars_per_token:.1f} characters a token ({rate})"])
