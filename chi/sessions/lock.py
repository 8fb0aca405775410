"""`owner.lock`: whoever holds its flock is the session's one writer."""

from __future__ import annotations

import os

from chi.core.errors import SessionBusyError
from chi.core.files import make_dir, storing, to_json
from chi.core.stamps import now
from chi.core.version import VERSION
from chi.sessions.sidecar import Sidecar

# Wait long enough to outlast another process's probe of the lock, or an owner that is exiting.
_PATIENCE_SECONDS = 2


class OwnerLock:
    def __init__(self, sidecar: Sidecar, kind: str) -> None:
        from filelock import FileLock, Timeout

        make_dir(sidecar.path)
        self._path = sidecar.lock
        self._lock = FileLock(
            self._path,
            mode=0o600,
            thread_local=False,
            preserve_lock_file=True,
            poll_interval=0.02,
        )
        body = {"pid": os.getpid(), "kind": kind, "started_at": now(), "chi_version": VERSION}
        with storing(self._path):
            try:
                self._lock.acquire(timeout=_PATIENCE_SECONDS)
            except Timeout as error:
                holder = sidecar.owner() or "another process"
                raise SessionBusyError(f"{holder} holds session {sidecar.short_id}") from error
            # Write in place, because an atomic rename would replace the file that is locked.
            self._path.write_text(to_json(body))

    def release(self) -> None:
        self._lock.release()
