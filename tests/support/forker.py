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

import chi
from chi.client import launch
from chi.client.spare import claim_message, fixed_variables
from chi.config.yaml_file import read_mapping
from chi.core import paths
from chi.guardrails.rules import parse_rules
from chi.worker import spare

# Beyond what a spare loads: what workers would import for their tools and commands.
_PACKAGES = ("features", "guardrails", "memory", "tools", "window", "workspace", "secrets")
_LIBRARIES = ("watchdog.observers", "regex", "tree_sitter_bash", "wcmatch.glob", "pathspec")


def _usual_modules():
    yield from _LIBRARIES
    for package in _PACKAGES:
        for file in (Path(chi.__file__).parent / package).rglob("*.py"):
            if file.parent.name == "attached":  # A test holds that workers don't load it unasked.
                continue
            yield ".".join(file.relative_to(Path(chi.__file__).parents[1]).with_suffix("").parts)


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
        return launch.WorkerLaunch(session_id, spare=True)

    return mock.patch.multiple(launch, claim_spare=claim, launch=start)


def _compile_default_rules():
    """`re` keeps their patterns, so no worker compiles them again."""
    for file in paths.bundled("plugins").glob("guardrails/**/*.yml"):
        parse_rules(read_mapping(file).get("rules"), "", str(file))


def serve(modules=(), prepare_worker=lambda: None):
    """Until its starter closes standard input."""
    for name in modules or _usual_modules():
        import_module(name)
    _compile_default_rules()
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


def without_syncing():
    """No test can cut the power, and waiting for the disk only takes time."""
    return mock.patch.multiple(os, create=True, fsync=_skip, fdatasync=_skip)


def _skip(descriptor):
    pass


if __name__ == "__main__":
    without_syncing().start()
    serve()
