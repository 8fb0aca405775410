"""Tracking requests to a local server across chi's processes, so that a warm-up yields to them."""

from __future__ import annotations

import asyncio
import fcntl
import os
import re
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from chi.config.hosts import Host
from chi.core import paths
from chi.core.errors import ModelError, StorageError
from chi.core.files import make_dir
from chi.models.types import Reply

_LOOK_SECONDS = 0.05


class Traffic:
    def __init__(self, host: Host) -> None:
        name = re.sub(r"\W+", "-", host.place)[:200]
        self._file = paths.state_dir() / "traffic" / f"{name}.lock"

    @contextmanager
    def request(self) -> Iterator[None]:
        descriptor = None
        with suppress(OSError, StorageError):
            if not os.access(self._file, os.F_OK):
                make_dir(self._file.parent)
            descriptor = os.open(self._file, os.O_RDONLY | os.O_CREAT, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        try:
            yield
        finally:
            if descriptor is not None:
                os.close(descriptor)

    async def run_while_idle(self, work: Coroutine[Any, Any, Reply]) -> Reply:
        """Run a warm-up only while no real request is using the server. Otherwise cancel it."""
        task = asyncio.create_task(work)
        try:
            while self._is_quiet():
                if (await asyncio.wait([task], timeout=_LOOK_SECONDS))[0]:
                    return task.result()
        finally:
            task.cancel()
        raise ModelError("the server is busy")

    def _is_quiet(self) -> bool:
        try:
            with self._file.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True
