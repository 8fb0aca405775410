"""The line under the draft: what the session is doing, its model, and what it has used."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from chi.core.plan import Plan
from chi.core.text import plural, thousands
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import flat
from chi.frontends.terminal.lines import Line, Span, clip, width_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_SECONDS = 0.125
_NEARLY_FULL = 80


def status_line(status: Mapping[str, Any], activity: str, hint: str, width: int) -> Line:
    """Render the status line. In a narrow window, the least useful facts are dropped first."""
    frame = _SPINNER[int(time.monotonic() / SPIN_SECONDS) % len(_SPINNER)]
    lead = (styles.ACCENT, f"{frame} " if activity else "  ")
    facts = [
        (0, styles.ACCENT, activity),
        *_facts(status),
        (1 if activity else 9, styles.DIM, hint),
    ]
    facts = [fact for fact in facts if fact[2]]
    while True:
        line: list[Span] = []
        for _, style, text in facts:
            line += [(styles.DIM, " · ") if line else lead, (style, flat(text))]
        if width_of(line) <= width or len(facts) <= 1:
            return clip(line, width)
        facts.remove(max(facts, key=lambda fact: fact[0]))


def _facts(status: Mapping[str, Any]) -> list[tuple[int, str, str]]:
    """Return each fact's rank, style and text, in display order. High ranks are dropped first."""
    used, window = status.get("context_used") or 0, status.get("context_window")
    speed, cost, children = (status.get(key) for key in ("tokens_per_second", "cost", "children"))
    percent = round(100 * used / window) if window else 0
    context = f"ctx {percent}% of {thousands(window).replace('.0', '')}" if window else ""
    model = str(status.get("model") or "")
    level, mode = status.get("thinking"), status.get("approve", "")
    return [
        (3, styles.DIM, model if len(model) <= 32 else "…" + model[-31:]),
        (1, styles.WARNING, "read-only" if status.get("read_only") else ""),
        (1, styles.WARNING, "plan" if Plan.from_json(status.get("plan")).planning else ""),
        (2, styles.DIM if mode == "auto" else styles.ACCENT, mode and f"approve {mode}"),
        _sandbox(status.get("sandbox") or {}),
        (8, styles.DIM, f"think {level}" if level and level != "default" else ""),
        (2, styles.WARNING if percent >= _NEARLY_FULL else styles.DIM, context),
        (7, styles.DIM, f"{speed:.0f} tok/s" if speed else ""),
        (5, styles.DIM, f"${cost:.{2 if cost >= 0.1 else 4}f}" if cost else ""),
        (4, styles.ACCENT, plural(children, "child", "children") if children else ""),
        *((6, styles.DIM, str(text or "")) for key, text in status.items() if "bundle:" in key),
    ]


def _sandbox(facts: Mapping[str, Any]) -> tuple[int, str, str]:
    """Summarise the sandbox. Its gaps are only counted, because `/sandbox` lists them."""
    if not facts.get("level"):
        return 2, styles.WARNING, "no sandbox" if facts else ""
    notes = ["network"] if facts["network"] else []
    notes += [plural(len(facts["lacks"]), "gap")] if facts["lacks"] else []
    text = f"sandbox {facts['level']}" + (f" ({', '.join(notes)})" if notes else "")
    return 4, styles.WARNING if facts["lacks"] else styles.DIM, text
