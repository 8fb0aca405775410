"""A spare worker that never runs out: it forks a worker for each session.

Loading chi's code is most of what a test costs. So a worker that pytest's own process starts is
forked from one that has loaded it. The `chi` command still starts its workers as it does for users.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

from chi.client import launch
from chi.client.spare import claim_message, fixed_variables
from chi.worker import spare

# Beyond what a spare loads: what most turns with a tool call would import.
_TOOL_TURN = (
    *("chi.guardrails.rulebook", "chi.guardrails.core_checks", "chi.tools.files.editing"),
    *("chi.features.undo.recorder", "chi.workspace.foreground", "watchdog.observers"),
)


@contextlib.contextmanager
def forked_workers(environment, module=__name__):
    """This process and its workers then start workers through `module`, which runs `serve`."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/forker")
        listener.listen()
        command = [sys.executable, "-m", module, str(listener.fileno())]
        options = {"env": environment, "cwd": Path(__file__).parents[2], "stdin": subprocess.PIPE}
        with (
            subprocess.Popen(command, pass_fds=[listener.fileno()], **options),
            _starting_at(listener.getsockname(), environment),
        ):
            listener.close()
            yield


def _starting_at(address, environment):
    def claim(session_id):
        fixed = fixed_variables()
        if any(environment.get(name) != fixed[name] for name in fixed.keys() - {"HOME"}):
            return None
        line = socket.socket(socket.AF_UNIX)
        line.connect(address)
        line.sendall(claim_message(session_id))
        return line

    def start(session_id):
        return launch.Launch(session_id, spare=True)

    return mock.patch.multiple(launch, claim_spare=claim, launch=start)


def serve(modules=_TOOL_TURN, prepare_worker=lambda: None):
    """Until its starter closes standard input."""
    for name in modules:
        import_module(name)
    spare.load()
    del sys.path[0]  # As with a worker's -P.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(sys.argv[1]))
    with _starting_at(listener.getsockname(), dict(os.environ)):
        while select.select([listener, sys.stdin], [], [])[0] == [listener]:
            with listener.accept()[0] as starter:
                if not os.fork():
                    listener.close()
                    os.setsid()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    with starter.makefile("rb") as sent:
                        order = sent.read()
                    prepare_worker()
                    os._exit(spare.become_worker(starter, order))


if __name__ == "__main__":
    serve()
