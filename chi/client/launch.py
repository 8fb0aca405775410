"""Starts a detached worker. This imports very little, so it can run before the rest loads."""

import os
import sys
from _socket import SHUT_WR

from chi.client.spare import claim_spare


class WorkerLaunch:
    """A worker process. It loads its code at once, and opens its session only on `go`."""

    def __init__(self, session_id: str, *, spare: bool = False) -> None:
        self.session_id = session_id
        self._spare = claim_spare(session_id) if spare else None
        if self._spare:
            self.report = os.dup(self._spare.fileno())
            return
        its_input, self._signal = os.pipe()
        self.report, its_output = os.pipe()
        redirections = [(its_input, 0), (its_output, 1), (its_output, 2)]
        try:
            self._pid = os.posix_spawn(
                sys.executable,
                # -P keeps the current folder, the user's project, off the import path.
                [sys.executable, "-P", "-m", "chi.worker", session_id],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in redirections],
            )
        finally:
            os.close(its_input)
            os.close(its_output)

    def go(self) -> None:
        """Let the worker open its session. It writes the result to `report` and closes that."""
        if self._spare:
            try:
                self._spare.shutdown(SHUT_WR)
            except OSError:
                pass
            finally:
                self._spare.close()
            return
        os.close(self._signal)
        try:  # noqa: SIM105 (contextlib takes time to import)
            os.waitpid(self._pid, 0)
        except ChildProcessError:
            pass


_early: list[WorkerLaunch] = []


def new_session_id() -> str:
    """Return the id that `start_early` launched a worker for, or else a new id."""
    from chi.core.ids import new_id

    return _early[0].session_id if _early else new_id()


def start_early() -> None:
    """Launch the next new session's worker now, so that both processes load in parallel."""
    _early.append(WorkerLaunch(new_session_id(), spare=True))


def launch(session_id: str) -> WorkerLaunch:
    return (
        _early.pop() if _early and _early[0].session_id == session_id else WorkerLaunch(session_id)
    )
