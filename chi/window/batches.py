"""Deciding when pending stubs take effect, by the setting `llm_context.apply`.

They are applied in batches, because each batch breaks the server's prompt cache from its earliest
stub on.
"""

from __future__ import annotations

from collections.abc import Sequence

from chi.core.stamps import now_utc
from chi.window.edits import FORGET, STALE, Edit, edit_of, stub
from chi.window.entries import Output, Step
from chi.window.settings import ContextSettings
from chi.window.stale import StaleReads
from chi.window.tokens import size_of
from chi.window.view import View

Batch = list[tuple[Output, Edit]]


class Batches:
    def __init__(self, view: View, cwd: str) -> None:
        self._view = view
        self._stale = StaleReads(view.history, cwd)

    def at_turn_end(self, settings: ContextSettings) -> Batch:
        return _applied(self._waiting(settings, by_change=True))

    def before_request(self, settings: ContextSettings, *, nearly_full: bool) -> Batch:
        if settings.apply == "turn_end":
            return []
        batch = self._waiting(settings, by_change=settings.apply == "payoff")
        if batch and settings.apply == "payoff" and not nearly_full:
            view = self._view
            saved = freed(view, batch, tagged=FORGET in settings.strategy)
            read_again = view.size - min(view.placed(output).offset for output, _ in batch) - saved
            if saved < read_again:
                return []
        return _applied(batch)

    def _waiting(self, settings: ContextSettings, *, by_change: bool) -> Batch:
        """Return the stubs that are not yet applied.

        With `by_change`, that includes reads that only an edit or a write has made stale.
        """
        history = self._view.history
        staged = (
            (output, edit_of(output))
            for at in history.with_staged_edits
            if at >= history.whole_from and isinstance(step := history.entries[at], Step)
            for output in step.outputs
        )
        batch = [
            (output, edit)
            for output, edit in staged
            if edit and not edit.applied_at and edit.kind in settings.strategy
        ]
        if STALE in settings.strategy:
            found = self._stale.find(settings)
            batch += [(one.output, one.edit) for one in found if by_change or not one.by_change]
        return batch


def freed(view: View, batch: Sequence[tuple[Output, Edit]], *, tagged: bool) -> int:
    return sum(
        view.placed(output).size - size_of(stub(output, edit, tagged=tagged))
        for output, edit in batch
    )


def _applied(batch: Batch) -> Batch:
    now = now_utc()
    return [
        (output, edit._replace(staged_at=edit.staged_at or now, applied_at=now))
        for output, edit in batch
    ]
