"""A session's turns and what they did to files, as data. `/undo` and `/rewind` are commands."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from chi.config.load import load_config
from chi.core.errors import UsageError
from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import changes_dir, turn_starts


def turns(sidecar: Sidecar) -> list[dict[str, Any]]:
    """Each with the `number` that `/rewind` and `/fork` take, and its `prompt`."""
    messages = store.load(sidecar).messages
    starts = turn_starts(messages).values()
    return [{"number": at, "prompt": messages[start].content} for at, start in enumerate(starts, 1)]


def changes(sidecar: Sidecar, turn: int | None = None) -> dict[str, Any]:
    """One turn's, or the session's: `files` (path, status, diff), `left_out` and `pruned`."""
    from chi.workspace.checkpoints.report import describe_changes

    record = store.load(sidecar)
    keys = list(turn_starts(record.messages))
    if turn is not None and not 1 <= turn <= len(keys):
        raise UsageError(f"no turn {turn}: the session has {len(keys)}")
    folders = [changes_dir(sidecar) / key for key in (keys[turn - 1 : turn] if turn else keys)]
    return describe_changes(folders, Path(record.working_directory), load_config(), whole=not turn)


def sandbox(sidecar: Sidecar) -> dict[str, Any]:
    """What a live worker also gives as `sandbox` in its status."""
    from chi.workspace.sandbox.wording import facts

    return facts(load_config(), sidecar, Path(store.load(sidecar).working_directory))
