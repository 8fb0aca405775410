"""A spare worker that never runs out: it forks a worker for each session.

Loading chi's code is most of what a test costs. So a worker that pytest's own process starts is
forked from one that has loaded it. The `chi` command still starts its workers as it does for users.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

from chi.client import launch
from chi.client.spare import fixed_variables, order_for
from chi.worker import spare
from tests.support.harness import isolated_environment

# Beyond what a spare loads: what most turns with a tool call would import.
_ALSO_LOADED = (
    *("chi.guardrails.rulebook", "chi.guardrails.core_checks", "chi.tools.files.editing"),
    *("chi.features.undo.recorder", "chi.workspace.foreground", "watchdog.observers"),
)


@contextlib.contextmanager
def forked_workers(home):
    if sys.platform != "linux":  # Elsewhere, chi never runs a worker that was loaded ahead.
        yield
        return
    environment = isolated_environment(home)
    ours, its = socket.socketpair()
    command = [sys.executable, "-m", __name__]

    def claim(session_id):
        fixed = fixed_variables()
        if any(environment.get(name) != fixed[name] for name in fixed.keys() - {"HOME"}):
            return None
        line, workers_end = socket.socketpair()
        with workers_end:
            socket.send_fds(ours, [b"."], [workers_end.fileno()])
        line.sendall(order_for(session_id))
        return line

    with (
        subprocess.Popen(command, stdin=its, env=environment, cwd=Path(__file__).parents[2]),
        ours,
        mock.patch.object(launch, "claim_spare", claim),
        mock.patch.object(launch, "launch", lambda session: launch.Launch(session, spare=True)),
    ):
        its.close()
        yield


def _serve(requests):
    """Until pytest closes its end."""
    spare.load()
    for name in _ALSO_LOADED:
        import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while handed := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=handed[0]) as starter:
            if not os.fork():
                os.setsid()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                with starter.makefile("rb") as sent:
                    order = sent.read()
                os._exit(spare.become_worker(starter, order))


if __name__ == "__main__":
    del sys.path[0]  # As with a worker's -P.
    _serve(socket.socket(fileno=0))
