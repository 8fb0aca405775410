"""A session's context strategy at work: its settings, its stubs, and its word to the model."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from chi.window.edits import FORGET, FORGET_TOOL, Change, edit_of, edited
from chi.window.settings import Settings, resolve
from chi.window.usage_lines import Fill, read_thresholds, usage_line

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.window.batches import Batches
    from chi.window.window import Window


def current_settings(host: Host) -> Settings:
    """What a turn that started now would run under."""
    return resolve(host.session.record.llm_context, host.model_ref, host.config, host.warn)


class Strategy:
    def __init__(self, host: Host, window: Window) -> None:
        self._host, self._window = host, window
        # A turn keeps those that it started with.
        self.settings = Settings()
        # Set by a compaction, after which the last context line is no longer true.
        self.emptied = False

    def begin_turn(self) -> None:
        host = self._host
        self.settings = current_settings(host)
        self._withdraw_groundless_edits()
        if FORGET in self.settings.strategy:
            from chi.features.history.tools import forget_tool

            host.tools.add(forget_tool(host.config.text("llm_context.policy")))
        else:
            host.tools.remove(FORGET_TOOL)

    def end_turn(self, answered: bool) -> None:
        self._withdraw_groundless_edits()
        if answered and self.settings.strategy:
            self.edit(self._batches.at_turn_end(self.settings))

    def apply_due_edits(self) -> None:
        if self.settings.strategy:
            full = self._fill().below_top == 0 or self._window.overfull
            self.edit(self._batches.before_request(self.settings, nearly_full=full))

    def edit(self, changes: Iterable[Change]) -> None:
        self._window.replace(edited(self._host.session.messages, changes))

    def tell_usage(self, replies: int) -> None:
        """Add a context line if one is due. `replies` counts those of this turn."""
        config, transcript = self._host.config, self._window.transcript()
        just_told = transcript.context_lines[-1:] == [len(transcript.entries) - 1]
        emptied, self.emptied = self.emptied, False
        if (just_told and not emptied) or not config.flag("context.status"):
            return
        cadence = config.integer("context.status_cadence")
        line = usage_line(
            transcript,
            self._fill(),
            forget=FORGET in self.settings.strategy,
            first_request=replies == 0,
            emptied=emptied,
            anyway=bool(cadence and replies and replies % cadence == 0),
        )
        if line:
            self._host.session.append(line)
            self._window.sync()

    @cached_property
    def _batches(self) -> Batches:
        from chi.window.batches import Batches

        return Batches(self._window.view, str(self._host.cwd))

    def _fill(self) -> Fill:
        host, window, budget = self._host, self._window, self.settings.budget_tokens
        thresholds = read_thresholds(host.config.words("context.status_thresholds"), host.warn)
        return Fill(window.estimate(), window.tokens, budget, thresholds, window.gauge.has_count)

    def _withdraw_groundless_edits(self) -> None:
        """A rollback, an undo or a fork may have taken the read that made an older one stale."""
        transcript = self._window.transcript()
        if transcript.shortened:
            transcript.shortened = False
            found = ((output, edit_of(output)) for output in transcript.outputs.values())
            highest = transcript.highest_output
            self.edit([(output, None) for output, edit in found if edit and edit.cause > highest])
