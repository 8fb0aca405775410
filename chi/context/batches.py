"""The apply rules. Each batch of edits breaks the server's prompt cache from its earliest one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chi.context.edits import FORGET, STALE, Edit, edit_of, stub
from chi.context.entries import Output
from chi.context.settings import Settings
from chi.context.stale import superseded_reads
from chi.context.tokens import size_of
from chi.context.transcript import Transcript
from chi.context.view import View
from chi.core.stamps import now_utc

Batch = list[tuple[Output, Edit]]


def waiting(transcript: Transcript, settings: Settings, cwd: str, *, changes: bool = True) -> Batch:
    """Every edit that is not applied yet. `changes` includes reads made stale only by an edit."""
    batch: Batch = []
    for step in transcript.steps_backwards():
        for output in step.outputs:
            edit = edit_of(output) if output.message.edits else None
            if edit and not edit.applied_at and edit.kind in settings.strategy:
                batch.append((output, edit))
    if STALE in settings.strategy:
        found = superseded_reads(transcript, settings, cwd)
        batch += [(each.output, each.edit) for each in found if changes or not each.by_change]
    return batch


def due(view: View, settings: Settings, cwd: str, *, nearly_full: bool) -> Batch:
    """What goes in before the next request."""
    if settings.apply == "turn_end":
        return []
    if settings.apply == "next_request":
        return waiting(view.transcript, settings, cwd, changes=False)
    batch = waiting(view.transcript, settings, cwd)
    if not batch or nearly_full:
        return batch
    saved = freed(view, batch, tagged=FORGET in settings.strategy)
    read_again = view.size - min(view.placed(output).offset for output, _ in batch) - saved
    return batch if saved >= read_again else []


def freed(view: View, batch: Sequence[tuple[Output, Edit]], *, tagged: bool) -> int:
    return sum(
        view.placed(output).size - size_of(stub(output, edit, tagged=tagged))
        for output, edit in batch
    )


def applied(batch: Batch) -> Batch:
    now = now_utc()
    return [
        (output, replace(edit, staged_at=edit.staged_at or now, applied_at=now))
        for output, edit in batch
    ]
