"""Blocking work that stops when its caller is canceled."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from chi.plugin import helpers

Result = TypeVar("Result")
# Work calls a `Check` between pieces. It raises once the work is no longer wanted.
Check = Callable[[], None]


class _AbandonedError(Exception):
    pass


async def in_thread(work: Callable[[Check], Result]) -> Result:
    abandoned = threading.Event()

    def check() -> None:
        if abandoned.is_set():
            raise _AbandonedError

    try:
        return await helpers.in_thread(lambda: work(check))
    finally:
        abandoned.set()
