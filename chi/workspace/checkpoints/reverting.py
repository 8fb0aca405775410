"""Taking back the calls of some turns. Redoing a turn is taking back the calls that undid it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chi.workspace.checkpoints.calls import UNDO, LoggedCall
from chi.workspace.checkpoints.history import TurnChanges
from chi.workspace.checkpoints.planning import UndoPlan, plan_undo
from chi.workspace.checkpoints.restoring import restore
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import FileChange, same


@dataclass
class Reverted(UndoPlan):
    """A plan as it was carried out: `changes` are those that were made."""

    # The paths that could not be changed, with the reasons. Trying again may help.
    failed: dict[Path, str] = field(default_factory=dict)


def since_last_undo(calls: Sequence[LoggedCall]) -> list[LoggedCall]:
    """Of a turn's calls, those that a redo takes back. A kill may have split an undo or a redo."""
    start = max((at for at, call in enumerate(calls) if call.tool == UNDO), default=len(calls))
    while 0 < start < len(calls) and calls[start - 1].tool == UNDO:
        start -= 1
    return list(calls[start:])


def revert(
    checkpoints: Checkpoints,
    turns: Mapping[str, Sequence[LoggedCall]],
    tool: str,
    session: str,
    *,
    with_unsure: bool = False,
) -> Reverted:
    """Take back each turn's calls, the last turn first, leaving what others have changed.

    That becomes one more call of each turn, of `tool`, so a later undo knows of it.
    """
    result, made = Reverted(), dict[Path, FileChange]()
    for turn, calls in reversed(list(turns.items())):
        plan = plan_undo(
            checkpoints, TurnChanges(checkpoints.log, [calls]), with_unsure=with_unsure
        )
        # What a delegate takes back, its delegator's turn has no longer done.
        owners = dict.fromkeys(
            one
            for call in calls
            if turn in call.turns
            for one in call.turns[call.turns.index(turn) :]
        )
        restored = restore(checkpoints, LoggedCall(tool, session, turns=list(owners)), plan.changes)
        for change in restored.done:
            made[change.path] = made.get(change.path, change)._replace(after=change.after)
        result.conflicts |= plan.conflicts
        result.lost |= plan.lost | restored.lost
        result.left |= plan.left
        result.failed |= restored.failed
        result.unsure += [path for path in plan.unsure if path not in result.unsure]
    result.changes = [one for _, one in sorted(made.items()) if not same(one.before, one.after)]
    return result
