"""Applying a session's context strategy: its stubs, and its notes on how full the window is."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from chi.window.edits import FORGET, OutputEdit, edit_of, edited
from chi.window.settings import ContextSettings, resolve
from chi.window.usage_lines import WindowUsage, read_thresholds, usage_line

if TYPE_CHECKING:
    from chi.runtime import Runtime
    from chi.window.batches import Batches
    from chi.window.contents import Contents


def current_settings(runtime: Runtime) -> ContextSettings:
    """Return the settings that a turn would get if it started now."""
    return resolve(
        runtime.session.record.llm_context, runtime.models.ref, runtime.config, runtime.bus.warn
    )


class Strategy:
    def __init__(self, runtime: Runtime, contents: Contents) -> None:
        self._runtime, self._contents = runtime, contents
        # A turn keeps the settings that it started with.
        self.settings = ContextSettings()
        # Set by a compaction, after which the last context line is no longer true.
        self.emptied = False

    def begin_turn(self) -> None:
        self.settings = current_settings(self._runtime)
        self._remove_outdated_edits()

    def end_turn(self, answered: bool) -> None:
        self._remove_outdated_edits()
        if answered and self.settings.strategy:
            self.edit(self._batches.at_turn_end(self.settings))

    def apply_due_edits(self) -> None:
        if self.settings.strategy:
            full = self._fill().below_top == 0 or self._contents.overfull
            self.edit(self._batches.before_request(self.settings, nearly_full=full))

    def edit(self, changes: Iterable[OutputEdit]) -> None:
        self._contents.replace(edited(self._runtime.session.messages, changes))

    def tell_usage(self, replies: int) -> None:
        """Tell the model how full its window is, if that is due. `replies` counts this turn's."""
        config, history = self._runtime.config, self._contents.history()
        just_told = history.context_lines[-1:] == [len(history.entries) - 1]
        emptied, self.emptied = self.emptied, False
        if (just_told and not emptied) or not config.flag("context.status"):
            return
        cadence = config.integer("context.status_cadence")
        line = usage_line(
            history,
            self._fill(),
            forget=FORGET in self.settings.strategy,
            first_request=replies == 0,
            anyway=bool(cadence and replies and replies % cadence == 0),
        )
        if line:
            self._runtime.session.append(line)
            self._contents.sync()

    @cached_property
    def _batches(self) -> Batches:
        from chi.window.batches import Batches

        return Batches(self._contents.view, str(self._runtime.cwd))

    def _fill(self) -> WindowUsage:
        runtime, capacity, budget = (
            self._runtime,
            self._contents.capacity,
            self.settings.budget_tokens,
        )
        thresholds = read_thresholds(
            runtime.config.words("context.status_thresholds"), runtime.bus.warn
        )
        used = self._contents.estimate()
        return WindowUsage(used, capacity.tokens, budget, thresholds, capacity.estimator.has_count)

    def _remove_outdated_edits(self) -> None:
        """Remove stubs whose cause is gone.

        A rollback, an undo or a fork may have removed the read that made an older one stale.
        """
        history = self._contents.history()
        if history.shortened:
            history.shortened = False
            found = ((output, edit_of(output)) for output in history.outputs.values())
            highest = history.highest_output
            self.edit([(output, None) for output, edit in found if edit and edit.cause > highest])
