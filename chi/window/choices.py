"""`/llm-context`: reading its arguments, and saying what is in force and what a change costs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chi.core.errors import UsageError
from chi.core.text import one_line, plural
from chi.window.edits import FORGET, STALE, edit_of
from chi.window.history import History
from chi.window.settings import ContextSettings, apply_typed, readable
from chi.window.stale import StaleReads

_FIELDS = ("strategy", "apply", "budget")
_USAGE = "use /llm-context [strategy V…] [apply V] [budget V], or /llm-context reset"
_WHEN_STUBS_GO_IN = {
    "next_request": "before the next request",
    "turn_end": "at the end of the next answered turn",
    "payoff": "once they free more than they cost, or at the end of the next answered turn",
}


def changed(stored: Any, arguments: str) -> Any:
    """Return the session's new `llm_context` after the command, or raise a `UsageError`."""
    words = arguments.lower().split()
    if words == ["reset"]:
        return None
    values: dict[str, list[str]] = {}
    field = None
    for word in words:
        if word in values:
            raise UsageError(f"{word} is given twice; {_USAGE}")
        if word in _FIELDS:
            field, values[word] = word, []
        elif field is None:
            raise UsageError(f"unknown word '{one_line(word, 40)}'; {_USAGE}")
        elif values[field] and field != "strategy":
            raise UsageError(f"{field} takes one value, not also '{one_line(word, 40)}'; {_USAGE}")
        else:
            values[field].append(word)
    for field, given in values.items():
        if not given:
            raise UsageError(f"{field} needs a value; {_USAGE}")
    return apply_typed(stored, **{field: " ".join(given) for field, given in values.items()})


def listing(settings: ContextSettings, stored: Any) -> str:
    shown = {
        "strategy": ", ".join(settings.strategy) or "none",
        "apply": settings.apply,
        "budget_tokens": f"{settings.budget_tokens} tokens" if settings.budget_tokens else "off",
    }
    lines = {key: f"{text} ({settings.sources[key]})" for key, text in shown.items()}
    own = "; ".join(f"{key.removesuffix('_tokens')} {shown[key]}" for key in readable(stored) or ())
    return (
        f"llm context: {lines['strategy']}\n"
        f"  apply:  {lines['apply']}\n"
        f"  budget: {lines['budget_tokens']}\n"
        f"  this session's own: {own or 'none (follows the model, its host, then llm_context.*)'}"
    )


def consequences(
    before: ContextSettings, after: ContextSettings, history: History, cwd: str
) -> Iterator[str]:
    if before._replace(sources=after.sources) == after:
        yield "(no change to what the next turn runs under)"
        return
    yield "This starts with the next turn."
    if (FORGET in before.strategy) != (FORGET in after.strategy):
        yield (
            f"- forget {'on' if FORGET in after.strategy else 'off'}: the tool list changes, so "
            "the whole prompt is read again; past forget calls stay in the history"
        )
    if STALE in after.strategy and STALE not in before.strategy:
        count = len(StaleReads(history, cwd).find(after))
        when = f"; stubs go in {_WHEN_STUBS_GO_IN[after.apply]}" if count else ""
        yield f"- stale on: {plural(count, 'read')} already superseded{when}"
    edits = [edit_of(output) for step in history.steps_backwards() for output in step.outputs]
    for layer in before.strategy:
        if layer not in after.strategy:
            count = sum(1 for edit in edits if edit and edit.applied_at and edit.kind == layer)
            yield (
                f"- {layer} off: {plural(count, 'output')} sent whole again; "
                "the edits stay saved, and return if the layer does"
            )
