"""Converting documents to text: in a separate process, under limits, and with a cache."""

from __future__ import annotations

import hashlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import read_json_object, storing, to_json, write_atomic

_SUFFIXES = (".docm", ".docx", ".epub", ".pdf", ".pptm", ".pptx", ".rtf", ".xlsm", ".xlsx")
# Increase this when a converter's output changes, to invalidate the cache.
_VERSION = 3
_MEMORY_BYTES = 2 << 30
_UNUSED_SECONDS = 30 * 86_400
_CHECK_SECONDS = 0.1


class Converted(NamedTuple):
    text: str
    # What the document has and the text lacks, such as `2 pictures`.
    gaps: tuple[str, ...]
    cached: bool

    @property
    def annotated(self) -> str:
        """The text with a note of its gaps, for a reader who can't otherwise learn of them."""
        return self.text + (f"\n\n[Not read: {'; '.join(self.gaps)}]" if self.gaps else "")


def is_document(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(_SUFFIXES)


class Converter:
    """Converts documents, blocking meanwhile. One process serves a whole `with` block."""

    def __init__(self, seconds: float = 120) -> None:
        """`seconds` is the CPU time that one document may take."""
        self._seconds = seconds
        self._cache = paths.cache_dir() / "documents"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._stop()
            self._prune()

    def convert(self, path: Path, check: Callable[[], None] = lambda: None) -> Converted:
        """Convert a document, or raise a `ChiError` that says why not.

        `check` is called regularly during the wait, and may raise to end it.
        """
        with storing(path, "read"):
            status = path.stat()
        stamp = [_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        kept = self._cache / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]}.json"
        result = read_json_object(kept)
        cached = result.get("stamp") == stamp and result.get("gave_up", 1e9) >= self._seconds
        if not cached:
            result = {**self._ask(path, check), "stamp": stamp}
            if not result.get("passing"):
                with suppress(ChiError):
                    write_atomic(kept, to_json(result), sync=False)
        if "error" in result:
            raise ChiError(result["error"])
        return Converted(result["text"], tuple(result["gaps"]), cached)

    def _ask(self, path: Path, check: Callable[[], None]) -> dict[str, Any]:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), json.dumps(os.path.abspath(path)).encode() + b"\n")
        while not select.select([process.stdout], [], [], _CHECK_SECONDS)[0]:
            check()
        if (line := process.stdout.readline()).endswith(b"\n"):
            return dict(json.loads(line))
        code = process.wait()
        self._stop()
        if code == -signal.SIGPROF:
            problem = f"converting it takes more than {self._seconds:g} s"
            return {"error": problem, "gave_up": self._seconds}
        return {"error": "its converter crashed, or ran out of memory", "passing": True}

    def _start(self) -> subprocess.Popen[bytes]:
        # -P keeps a module in the user's folder from replacing a library.
        command = [sys.executable, "-P", "-m", "chi.workspace.conversion.process"]
        return subprocess.Popen(
            [*command, str(self._seconds), str(_MEMORY_BYTES)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()

    def _prune(self) -> None:
        with suppress(OSError):
            for file in self._cache.iterdir():
                if time.time() - file.stat().st_mtime > _UNUSED_SECONDS:
                    file.unlink()
