"""Finding the engine for a model, starting it if need be, and keeping it up for a request."""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from chi.config.load import Config
from chi.config.secrets import scrubbed_environment
from chi.core.errors import ChiError, ModelError
from chi.core.files import make_dir, read_json_object, storing
from chi.core.text import one_line, printable
from chi.models.embedded.files import (
    EngineFiles,
    check_model_file,
    engines_dir,
    llama_server,
    model_path,
    needs_download,
)
from chi.models.http.server import Endpoint

# chi polls only while an engine is loading or exiting.
_POLL_SECONDS = 0.02
_LOAD_SECONDS = 600
# By default OpenMP's threads spin while they wait for one that lost its core. On a busy machine
# that makes two threads several times slower than one.
_THREAD_SETTINGS = {"GOMP_SPINCOUNT": "1000"}
_CRASHED = "it crashed; xllamacpp needs AVX2 on x86-64, and a llama-server on PATH replaces it"


@asynccontextmanager
async def lease(model_id: str, config: Callable[[], Config]) -> AsyncIterator[Endpoint]:
    files = EngineFiles.of(model_path(model_id))
    with _opened(files.in_use) as in_use:
        while not _try_lock(in_use, fcntl.LOCK_SH):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield await _endpoint(model_id, files, config())
        finally:
            os.utime(in_use)


def running_pid(files: EngineFiles) -> int | None:
    """The pid of an engine that has loaded and still lives."""
    pid = read_json_object(files.state).get("pid")
    if not isinstance(pid, int):
        return None
    with _opened(files.state) as state:
        return None if _try_lock(state, fcntl.LOCK_SH) else pid


def stop_engines() -> int:
    """End every engine, wait until they have gone, and say how many there were."""
    stopped = 0
    for files in map(EngineFiles, engines_dir().glob("*/")):
        if pid := running_pid(files):
            patience = time.monotonic() + 5
            while running_pid(files) == pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM if time.monotonic() < patience else signal.SIGKILL)
                time.sleep(_POLL_SECONDS)
            stopped += 1
    return stopped


async def _endpoint(model_id: str, files: EngineFiles, config: Config) -> Endpoint:
    started, deadline = False, time.monotonic() + _LOAD_SECONDS
    while time.monotonic() < deadline:
        with _opened(files.state) as state:
            if _try_lock(state, fcntl.LOCK_EX):
                if started:
                    raise ModelError(_why_it_left(files))
                os.ftruncate(state, 0)
                await _start(model_id, files, config, state)
                started = True
            elif found := read_json_object(files.state):
                return Endpoint(found["url"], found["key"])
        await asyncio.sleep(_POLL_SECONDS)
    raise ModelError(f"the embedded engine did not load in {_LOAD_SECONDS} s; see {files.log}")


async def _start(model_id: str, files: EngineFiles, config: Config, state: int) -> None:
    """Start the engine. It inherits the lock on `state`, so a second one can't start."""
    model = model_path(model_id)
    if needs_download(model_id):
        name = f"embedded:{model_id}"
        raise ModelError(f"{name} is not downloaded; `/model {name}` downloads it")
    try:
        check_model_file(model)
        program = llama_server()
    except ChiError as error:
        raise ModelError(str(error)) from error
    options = {
        "model": model,
        "window": config.integer("embedded.window_tokens"),
        "threads": config.integer("embedded.threads"),
        "idle-seconds": 60 * config.number("embedded.idle_minutes"),
        "cache-bytes": config.integer("embedded.cache_mb") << 20,
        "state-fd": state,
        "program": program or "",
    }
    command = [sys.executable, "-P", "-m", "chi.models.embedded.engine"]
    for stale in (files.slot, files.notice, *files.known.glob("*")):
        stale.unlink(missing_ok=True)
    with _opened(files.log) as log:
        os.ftruncate(log, 0)
        starter = subprocess.Popen(
            [*command, *(f"--{name}={value}" for name, value in options.items())],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=_THREAD_SETTINGS | scrubbed_environment(config),
            pass_fds=(state,),
            start_new_session=True,
            umask=0o077,
        )
    await asyncio.to_thread(starter.wait)


def _why_it_left(files: EngineFiles) -> str:
    lines = []
    with suppress(OSError):
        lines = files.log.read_text(errors="replace").strip().splitlines()
    errors = (line for line in lines if "error" in line.lower())
    reason = one_line(printable(next(errors, lines[-1] if lines else _CRASHED)), 300)
    return f"the embedded engine could not start: {reason} (its log is {files.log})"


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    make_dir(path.parent)
    with storing(path, "open"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
