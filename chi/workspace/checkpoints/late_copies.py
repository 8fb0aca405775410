"""Keeping a file that someone saved after a command's checkpoint, before the command replaces it.

No checkpoint has that version. It matters most for a task, which outlives its turn. A task's runner
does this too, so it needs only the standard library.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from chi.core.errors import ChiError, describe
from chi.workspace.checkpoints import calls, contents
from chi.workspace.checkpoints.authorship import CommandWrites
from chi.workspace.checkpoints.calls import CallLog, Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.database import Connection
from chi.workspace.checkpoints.versions import FileChange


class LateCopies(NamedTuple):
    """It can be pickled."""

    # It has begun, and has its snapshots.
    call: LoggedCall
    call_log: Path
    largest_bytes: float
    # The `node_modules` folders that its snapshots have.
    copied_dependencies: frozenset[str]

    def follow_writes(self, warn: Callable[[str], None]) -> CommandWrites:
        """`warn` is called on the supervisor's thread."""

        def keep(path: str) -> None:
            try:
                if "/.git/" not in path:
                    self._keep(Path(path), warn)
            except (ChiError, OSError) as error:
                warn(f"no copy of {path} is kept from before this change: {describe(error)}")

        roots = [root for root, _, _ in self.call.snapshots]
        return CommandWrites(roots, self.call.time, keep, self.copied_dependencies)

    def _keep(self, path: Path, warn: Callable[[str], None]) -> None:
        status = os.lstat(path)
        if status.st_size > self.largest_bytes:
            raise ChiError("it is too large for checkpoints.max_store_mb")

        def save(db: Connection) -> None:
            version = contents.put_file(db, path, status)._replace(store=calls.NAME)
            # It belongs to no turn, so `chi restore` lists it and no undo acts on it.
            call = LoggedCall(self.call.tool, self.call.session, began=calls.last_tick(db))
            calls.save(db, call, [Claimed(FileChange(path, version, None), Claim.UNSURE)], end=True)

        with closing(CallLog(self.call_log, warn).database) as database:
            database.write(save)
