"""A worker that loads its code before any session needs it. `chi.client.spare` finds it.

It exits with the worker that started it, or after some time unused.
"""

from __future__ import annotations

import gc
import os
import re
import select
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module

from chi.client.spare import SPARE_LISTENER

_WAIT_SECONDS = 600
# The modules that a first turn would import, beyond the worker's own.
_FIRST_TURN = (
    *("filelock", "yaml", "encodings.utf_8_sig", "chi.plugin.helpers"),
    *("chi.models.http.plain_transport", "chi.models.wire.chat_request"),
    "chi.models.wire.chat_reply",
)


def _await_starter(listener: socket.socket) -> tuple[socket.socket, bytes] | None:
    """Wait for a client to send a session id, a folder and an environment.

    The client closes its side once the session exists. Return None on a timeout, or when the parent
    worker exits.
    """
    deadline = time.monotonic() + _WAIT_SECONDS
    listening, parent_pipe = listener.fileno(), 0
    while (
        listening
        in select.select([listening, parent_pipe], [], [], max(deadline - time.monotonic(), 0))[0]
    ):
        starter = listener.accept()[0]
        with suppress(OSError), starter.makefile("rb") as sent:
            if request := sent.read():
                return starter, request
        starter.close()
    return None


def load() -> None:
    gc.disable()
    from chi.models.quirks import WORDINGS
    from chi.secrets.masking import compile_patterns
    from chi.worker.detached import freeze_loaded_objects

    for name in _FIRST_TURN:
        import_module(name)
    compile_patterns()
    for wording in WORDINGS:
        re.compile(wording.pattern)
    freeze_loaded_objects()


def main(address: str) -> int:
    os.chdir("/")
    os.closerange(SPARE_LISTENER + 1, 4096)
    ours = os.stat(address).st_ino
    loaded_at = time.time()
    load()
    with socket.socket(fileno=SPARE_LISTENER) as listener:
        found = _await_starter(listener)
    if not found:
        if os.stat(address).st_ino == ours:
            os.unlink(address)
        return 0
    if _code_changed_since(loaded_at):
        session_id = _take_over(*found)
        os.execv(sys.executable, [sys.executable, "-P", "-m", "chi.worker", session_id])
    return become_worker(*found)


def _code_changed_since(moment: float) -> bool:
    """Whether chi's source has changed since `moment`, as after `git pull` in a clone."""
    ours = (module for name, module in sys.modules.items() if name.startswith("chi."))
    try:
        return any(os.stat(module.__file__ or "/").st_ctime >= moment for module in ours)
    except OSError:
        return True


def become_worker(starter: socket.socket, request: bytes) -> int:
    from chi.worker.detached import run

    return run(_take_over(starter, request))


def _take_over(starter: socket.socket, request: bytes) -> str:
    """Adopt the client's connection, environment and folder, and return its session's id."""
    session_id, folder, *variables = request.split(b"\0")
    with starter:
        for descriptor in (0, 1, 2):
            os.dup2(starter.fileno(), descriptor)
    os.environb.clear()
    os.environb.update(entry.partition(b"=")[::2] for entry in variables)
    time.tzset()
    os.chdir(folder)
    return session_id.decode()


if __name__ == "__main__":
    if os.fork():  # Detach, as an ordinary worker does.
        os._exit(0)
    os.setsid()
    os._exit(main(sys.argv[1]))
