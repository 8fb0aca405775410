"""The engine's process, which serves one model on loopback and exits when it is idle."""

from __future__ import annotations

import argparse
import fcntl
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NoReturn

from chi.core import paths
from chi.core.detach import leave_parent
from chi.core.files import make_dir, read_json_object
from chi.models.embedded import gpu, tuning
from chi.models.embedded.files import EngineFiles
from chi.models.embedded.saved import SavedCaches, forget
from chi.sessions.sidecar import Sidecar

# This must be shorter than the time that `stop_engines` waits before it kills.
_SAVE_SECONDS = 4
_PR_SET_PDEATHSIG = 1


class Engine:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._key = secrets.token_urlsafe(24)
        self._child: subprocess.Popen[bytes] | None = None
        self._address = ""
        # Set so that the repeated signals from `stop_engines` don't interrupt saving the cache.
        self._leaving = False
        self._files = EngineFiles.of(options.model)
        self._cache_folder = str(make_dir(paths.prompt_cache_dir()))
        self._prompt_cache_mib = tuning.prompt_cache_mib(options.model, options.window)

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: self._leaving or self._leave())
        address = self._start_llama_server() if self._options.program else self._start_xllamacpp()
        self._address = address
        state = {"pid": os.getpid(), "url": f"{address}/v1", "key": self._key}
        os.write(self._options.state_fd, json.dumps(state).encode())
        with suppress(FileNotFoundError):  # The state folder was deleted.
            self._wait_until_idle(self._files.in_use)
        self._leave()

    def _start_xllamacpp(self) -> str:
        import xllamacpp

        options = self._options
        params = tuning.xllamacpp_params(
            options.model, options.window, options.threads, tuning.SPECULATION
        )
        params.model_alias = {options.model.stem}
        params.api_keys, params.ui = [self._key], False
        params.cache_ram_mib, params.verbosity = self._prompt_cache_mib, 2
        params.slot_save_path, params.endpoint_metrics = f"{self._cache_folder}/", True
        if tuning.runs_on_cpu_only() and (advice := gpu.advice()):
            self._files.notice.write_text(advice)
        self._server = xllamacpp.Server(params)
        return str(self._server.listening_address)

    def _start_llama_server(self) -> str:
        options = self._options
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            port = placeholder.getsockname()[1]
        command = [options.program, "--model", str(options.model), "--jinja", "--parallel", "1"]
        command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(options.window)]
        command += ["--alias", options.model.stem, "--batch-size", str(tuning.BATCH_TOKENS)]
        command += ["--slot-save-path", self._cache_folder, "--no-warmup", "--metrics"]
        command += ["--threads", str(options.threads)] if options.threads else []
        command += tuning.speculation_flags(options.program)
        # Pass these as variables, so that the key stays out of `ps` and an older build ignores the
        # rest.
        variables = {"LLAMA_API_KEY": self._key, "LLAMA_ARG_CACHE_RAM": str(self._prompt_cache_mib)}
        # `preexec_fn` needs a fork, which is not safe on macOS.
        before_exec = _die_with_parent if sys.platform == "linux" else None
        self._child = child = subprocess.Popen(
            command, env={**os.environ, **variables}, preexec_fn=before_exec
        )
        threading.Thread(target=lambda: (child.wait(), self._leave()), daemon=True).start()
        while not _healthy(port):
            time.sleep(0.05)
        return f"http://127.0.0.1:{port}"

    def _wait_until_idle(self, in_use: Path) -> None:
        """Block until the engine has been idle for long enough.

        This returns with `in_use` locked, so that no request starts on an engine that is exiting.
        """
        idle = self._options.idle_seconds
        while True:
            descriptor = os.open(in_use, os.O_RDWR)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            left = os.fstat(descriptor).st_mtime + idle - time.time()
            if left <= 0:
                return
            os.close(descriptor)
            time.sleep(min(left, idle))

    def _save_conversation(self) -> None:
        slot = read_json_object(self._files.slot)
        if not (slot and self._address):
            return
        record = Sidecar(slot["session_id"]).record_path
        if record.exists():
            saved = SavedCaches(self._address, self._key, self._options.cache_bytes)
            saved.save(slot["name"], slot["tokens"], _SAVE_SECONDS)
        if not record.exists():  # The session was deleted, perhaps while its cache was being saved.
            forget(slot["name"])

    def _leave(self) -> NoReturn:
        self._leaving = True
        with suppress(OSError):
            self._save_conversation()
        if self._child:
            self._child.kill()
        os.ftruncate(self._options.state_fd, 0)
        os._exit(0)  # xllamacpp's threads would keep an orderly exit waiting.


def _healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _die_with_parent() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    leave_parent()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--window", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True, help="0 lets llama.cpp choose")
    parser.add_argument("--idle-seconds", type=float, required=True)
    parser.add_argument("--cache-bytes", type=int, required=True)
    parser.add_argument("--state-fd", type=int, required=True)
    parser.add_argument("--program", required=True, help="llama-server; empty for xllamacpp")
    Engine(parser.parse_args()).serve()


if __name__ == "__main__":
    main()
