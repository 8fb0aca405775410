"""What a worker checks and repairs before it takes any request."""

from __future__ import annotations

from pathlib import Path

from chi.core.errors import SessionError
from chi.core.files import make_dir, storing
from chi.features.project.parallel import worktree_of
from chi.runtime import Runtime
from chi.sessions.inbox import Input, put_first_input
from chi.sessions.owned import OwnedSession
from chi.sessions.turns import recover


def revive_worktree(cwd: Path) -> None:
    """Recreate a session's worktree, which chi removes when it holds no changes."""
    if (worktree := worktree_of(cwd)) and not worktree.path.exists() and worktree.root.is_dir():
        worktree.create(worktree.root)


def check_folder(runtime: Runtime) -> None:
    short_id = runtime.session.sidecar.short_id
    if not runtime.cwd.is_dir():
        raise SessionError(
            f"the folder of session {short_id}, {runtime.cwd}, is gone. "
            f"To go on in another: chi --resume {short_id} --dir FOLDER"
        )


def settle(session: OwnedSession) -> None:
    record, sidecar = session.record, session.sidecar
    # Other programs may drop files in both folders from now on. `make_dir`'s sync covers both.
    with storing(sidecar.notes, "create"):
        sidecar.notes.mkdir(0o700, exist_ok=True)
    make_dir(sidecar.input)
    # samagotchi stores a first prompt that it hasn't started in `last_prompt`.
    unstarted = record.status == "running" and all(one.kind == "note" for one in record.messages)
    if unstarted and record.last_prompt:
        put_first_input(sidecar, Input(record.last_prompt))
    recover(session)
    sidecar.set_stopped(False)
