"""The one retry policy, and the gate and cooldown that every call to a host passes."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from chi.config.load import Config
from chi.core.events import EventSink, Waiting
from chi.models.calls.cooldown import MAX_SECONDS, Cooldown
from chi.models.faults import Fault

RATE_LIMIT_ATTEMPTS = 8
_CREDITS_HELD_SECONDS = 20
# With the default retry.base_delay, the first cooldown is 2 s.
_COOLDOWN_PER_BASE_DELAY = 4

Result = TypeVar("Result")


class Gate:
    """Admits a few calls to a host at a time, and none while it cools down."""

    def __init__(self, name: str, slots: int, cooldown: Cooldown) -> None:
        self._name, self._cooldown = name, cooldown
        self._slots = asyncio.Semaphore(slots)

    async def call(
        self, attempt: Callable[[], Awaitable[Result]], config: Config, emit: EventSink
    ) -> Result:
        """Run `attempt` until it succeeds, or raises a `Fault` that waiting won't cure."""
        allowed = config.integer("retry.max")
        failures = throttles = 0
        while True:
            try:
                return await self._admit(attempt, config, emit)
            except Fault as fault:
                if not (fault.transient and allowed):
                    raise
                if (fault.retry_after or 0) > MAX_SECONDS:
                    raise fault.with_advice(_when_to_retry(fault.retry_after or 0)) from None
                if fault.kind in ("rate_limited", "credits_held"):
                    throttles += 1
                    if throttles == RATE_LIMIT_ATTEMPTS:
                        raise fault.with_advice(f"gave up after {throttles} attempts") from None
                    # The wait itself is the host's cooldown, which `_admit` announces.
                    tally = f"{throttles}/{RATE_LIMIT_ATTEMPTS - 1}"
                    emit(Waiting("retrying", 0, f"{self._name} {fault} ({tally})"))
                    continue
                failures += 1
                if failures > allowed:
                    fault.retryable &= fault.kind != "connection"
                    raise fault.with_advice(f"gave up after {failures} attempts") from None
                delay = (
                    _backoff(config, failures) if fault.retry_after is None else fault.retry_after
                )
                emit(Waiting("retrying", delay, f"{self._name} {fault} ({failures}/{allowed})"))
            await asyncio.sleep(delay)

    async def _admit(
        self, attempt: Callable[[], Awaitable[Result]], config: Config, emit: EventSink
    ) -> Result:
        if self._slots.locked():
            emit(Waiting("queued", None, f"{self._name} is busy with other calls"))
        async with self._slots:
            while seconds := self._cooldown.remaining():
                emit(Waiting("queued", seconds, f"{self._name} is rate limited"))
                await asyncio.sleep(seconds)
            sent_at = time.time()
            try:
                result = await attempt()
            except Fault as fault:
                self._record_rate_limit(fault, sent_at, config)
                raise
            self._cooldown.clear(sent_at)
            return result

    def _record_rate_limit(self, fault: Fault, sent_at: float, config: Config) -> None:
        asked = fault.retry_after
        if fault.kind == "credits_held" and asked is None:
            asked = _CREDITS_HELD_SECONDS
        if fault.kind in ("rate_limited", "credits_held") and (asked or 0) <= MAX_SECONDS:
            first_pause = _COOLDOWN_PER_BASE_DELAY * config.number("retry.base_delay")
            self._cooldown.strike(sent_at, first_pause, asked)


def _backoff(config: Config, failures: int) -> float:
    """The wait before a retry, with up to 20% jitter so that sessions don't retry at once."""
    delay: float = config.number("retry.base_delay") * 2 ** min(failures - 1, 32)
    return min(delay * (1 + os.urandom(1)[0] / 255 / 5), config.number("retry.max_delay"))


def _when_to_retry(seconds: float) -> str:
    if seconds > 86400:
        return f"it asks for a wait of {seconds / 86400:.0f} days"
    then = time.localtime(time.time() + seconds)
    when = time.strftime(
        "%H:%M:%S" + (" on %Y-%m-%d" if then[:3] != time.localtime()[:3] else ""), then
    )
    return f"it asks for a wait of {seconds:.0f} s, so try again at {when}"
