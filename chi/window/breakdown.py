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


def filling(view: View, capacity: Capacity, sections: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Each of the `parts` has a `name`, `tokens`, and perhaps `parts` of its own."""
    gauge, window = capacity.gauge, capacity.tokens
    total_size = capacity.fixed_size + view.size
    used = gauge.used(total_size)

    def part(name: str, size: int) -> dict[str, Any]:
        """As a share of what the server counted, so that the parts add up to it."""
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
    found, gauge = filling(view, capacity, sections), capacity.gauge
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
    rate = "learnt from the server" if gauge.learnt else "assumed"
    return "\n".join([*lines, f"  at {gauge.chars_per_token:.1f} characters a token ({rate})"])
