"""What fills the window, as `/context` shows it."""

from __future__ import annotations

from collections.abc import Iterable

from chi.core.text import one_line
from chi.window.capacity import Capacity
from chi.window.tokens import message_size, size_of
from chi.window.view import View

_LABEL_WIDTH = 28
_BAR_WIDTH = 20


def breakdown(view: View, capacity: Capacity, sections: Iterable[tuple[str, str]]) -> str:
    gauge, window = capacity.gauge, capacity.tokens
    total_size = capacity.fixed_size + view.size
    used = gauge.used(total_size)

    def row(label: str, tokens: int) -> str:
        share = tokens / window
        bar = "" if label.startswith(" ") else "█" * min(round(share * _BAR_WIDTH), _BAR_WIDTH)
        return f"  {label:<{_LABEL_WIDTH}}{tokens:>9,} {share:>6.1%} {bar}".rstrip()

    def part(label: str, size: int) -> str:
        """As a share of what the server counted, so that the parts add up to it."""
        return row(label, round(used * size / total_size))

    results = [message for message in view.messages() if message.role == "tool"]
    outputs, summary = sum(map(message_size, results)), view.offset(view.history.first)
    rate = "learnt from the server" if gauge.learnt else "assumed"
    lines = [
        f"context: ~{used:,} of {window:,} tokens ({used / window:.0%}); window: {capacity.source}",
        part("system prompt", capacity.system_size),
        *(part(f"  {one_line(name, _LABEL_WIDTH - 3)}", size_of(text)) for name, text in sections),
        part(f"tools ({len(capacity.tools)})", capacity.tools_size),
        *([part("summary of earlier messages", summary)] if summary else []),
        part("history", view.size - outputs - summary),
        part(f"tool outputs ({len(results)})", outputs),
        row("free", max(window - used, 0)),
        row("  kept for the reply", min(capacity.reply_tokens, max(window - used, 0))),
        f"  at {gauge.chars_per_token:.1f} characters a token ({rate})",
    ]
    return "\n".join(lines)
