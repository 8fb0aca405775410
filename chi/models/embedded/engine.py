"""The engine's own process: it serves one model on loopback, and leaves when nobody uses it."""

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
from chi.core.files import make_dir, read_json_object
from chi.models.embedded.files import EngineFiles
from chi.models.embedded.saved import SavedCaches, forget
from chi.sessions.sidecar import Sidecar

# The prompts of sessions that take turns at the engine's one slot.
_PROMPT_CACHE_MIB = 1024
# Progress is told, and a canceled request let go, only between batches. Larger ones are no faster.
_BATCH_TOKENS = 256
# Less than `stop_engines` waits.
_SAVE_SECONDS = 4
_PR_SET_PDEATHSIG = 1


class Engine:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._key = secrets.token_urlsafe(24)
        self._child: subprocess.Popen[bytes] | None = None
        self._address = ""
        # `stop_engines` goes on signalling while the cache is saved.
        self._leaving = False
        self._files = EngineFiles.of(options.model)
        self._cache_folder = str(make_dir(paths.prompt_cache_dir()))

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

        options, params = self._options, xllamacpp.CommonParams()
        params.model.path = str(options.model)
        params.model_alias = {options.model.stem}
        params.n_ctx, params.n_parallel = options.window, 1
        params.api_keys, params.ui = [self._key], False
        params.cache_ram_mib, params.verbosity = _PROMPT_CACHE_MIB, 2
        params.n_batch, params.warmup = _BATCH_TOKENS, False
        params.slot_save_path, params.endpoint_metrics = f"{self._cache_folder}/", True
        if options.threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options.threads
        # Measured on x86 processors: without it, short reads and replies are up to twice as fast.
        devices = {device["name"] for device in xllamacpp.get_device_info()}
        if devices == {"CPU"} and os.uname().machine == "x86_64":
            params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self._server = xllamacpp.Server(params)
        return str(self._server.listening_address)

    def _start_llama_server(self) -> str:
        options = self._options
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            port = placeholder.getsockname()[1]
        command = [options.program, "--model", str(options.model), "--jinja", "--parallel", "1"]
        command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(options.window)]
        command += ["--alias", options.model.stem, "--batch-size", str(_BATCH_TOKENS)]
        command += ["--slot-save-path", self._cache_folder, "--no-warmup", "--metrics"]
        command += ["--threads", str(options.threads)] if options.threads else []
        # As variables: the key stays out of `ps`, and an older build ignores what it doesn't know.
        variables = {"LLAMA_API_KEY": self._key, "LLAMA_ARG_CACHE_RAM": str(_PROMPT_CACHE_MIB)}
        self._child = child = subprocess.Popen(
            command, env={**os.environ, **variables}, preexec_fn=_die_with_parent
        )
        threading.Thread(target=lambda: (child.wait(), self._leave()), daemon=True).start()
        while not _healthy(port):
            time.sleep(0.05)
        return f"http://127.0.0.1:{port}"

    def _wait_until_idle(self, in_use: Path) -> None:
        """Returns holding `in_use`, so that no request starts on an engine that is leaving."""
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
        if not record.exists():  # It may have been deleted meanwhile.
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
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    if os.fork():  # Whoever started the engine has no child to wait for.
        os._exit(0)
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
