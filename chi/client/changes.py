"""Reports a session's turns and their changes to files. Nothing here changes a file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from chi.client.turn_calls import TurnCalls
from chi.config.load import load_config
from chi.core.errors import UsageError
from chi.secrets.masking import Masker
from chi.sessions import store
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import turn_starts
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.planning import plan_undo
from chi.workspace.checkpoints.recording import finish_abandoned
from chi.workspace.checkpoints.report import describe_changes, git_lines, outermost, shown_name
from chi.workspace.checkpoints.store import Checkpoints


def turns(sidecar: Sidecar) -> list[dict[str, Any]]:
    """Return each turn's `prompt`, and the `number` that `/rewind` and `/fork` take."""
    messages = store.load(sidecar).messages
    starts = turn_starts(messages).values()
    return [{"number": at, "prompt": messages[start].content} for at, start in enumerate(starts, 1)]


def changes(sidecar: Sidecar, turn: int | None = None) -> dict[str, Any]:
    """Return the changes of one turn or the whole session, in the form of `described`."""

    record, config = store.load(sidecar), load_config()
    keys = _keys_from(record, turn)[:1] if turn else list(turn_starts(record.messages))
    with _checkpoints() as checkpoints:
        mask = Masker(lambda: config, Path(record.working_directory))
        return described(checkpoints, record, keys, mask)


def described(
    checkpoints: Checkpoints, record: Record, keys: list[str], mask: Masker
) -> dict[str, Any]:
    """Describe what the turns in `keys` changed.

    `files` has each `path`, `status` and `diff`, and `unsure` where someone else may have made the
    change. `git` has lines on repositories, `left_out` the changed paths that checkpoints don't
    hold, and `unknown` a line for each call whose changes were not seen.
    """

    finish_abandoned(checkpoints)
    calls, cwd = TurnCalls(checkpoints, record), Path(record.working_directory).resolve()
    found = describe_changes(checkpoints, calls.history(keys), cwd, mask)
    return found | {"unknown": calls.unknown(keys)}


def undo_preview(sidecar: Sidecar, turn: int | None = None) -> dict[str, Any]:
    """Return what `/undo`, or `/rewind` to before `turn`, would do, without doing it.

    `files` has each `path` and `action` (`restore` or `remove`), and `git` lines on repositories.
    `conflicts` (which stop it), `lost` and `left` give a reason for each path; `unsure` lists the
    paths that it would ask about, and `unknown` the calls whose changes were not seen.
    """

    record = store.load(sidecar)
    keys = _keys_from(record, turn) if turn else list(turn_starts(record.messages))[-1:]
    cwd = Path(record.working_directory).resolve()
    with _checkpoints() as checkpoints:
        finish_abandoned(checkpoints)
        calls = TurnCalls(checkpoints, record)
        plan = plan_undo(checkpoints, calls.history(keys))
        reasons = {"conflicts": plan.conflicts, "lost": plan.lost, "left": plan.left}
        return {
            "files": [
                {"path": shown_name(cwd, path), "action": "restore" if target else "remove"}
                for path, _, target, _ in outermost(plan.changes)
            ],
            "git": git_lines(checkpoints, plan.changes, cwd),
            "unsure": [shown_name(cwd, path) for path in plan.unsure],
            "unknown": calls.unknown(keys),
        } | {
            name: {shown_name(cwd, path): why for path, why in paths.items()}
            for name, paths in reasons.items()
        }


def _keys_from(record: Record, turn: int) -> list[str]:
    keys = list(turn_starts(record.messages))
    if not 1 <= turn <= len(keys):
        raise UsageError(f"no turn {turn}: the session has {len(keys)}")
    return keys[turn - 1 :]


def _checkpoints() -> Checkpoints:

    return Checkpoints(Limits.of(load_config()))
