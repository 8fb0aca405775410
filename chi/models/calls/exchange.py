"""One attempt at a reply: sending the request, and decoding the stream under time limits."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from typing import NamedTuple

from chi.models.faults import Fault, retry_after
from chi.models.http.server import HostClient
from chi.models.types import Reply
from chi.models.wire.decoder import ReplyDecoder

# Once a reply is complete, wait this long for its token counts, and then for the body's end.
_USAGE_SECONDS = 3.0
_END_SECONDS = 0.25


class Timeouts(NamedTuple):
    silence: float
    # A limit of 0 means no limit.
    first_token: float


class _Deadline:
    """When to stop waiting, which depends on how far the reply has come."""

    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts, self._now = timeouts, asyncio.get_running_loop().time
        self._first_token_due = self._now() + (timeouts.first_token or math.inf)
        self._size = 0
        self.at = min(self._now() + timeouts.silence, self._first_token_due)

    @property
    def passed(self) -> bool:
        return self.at <= self._now()

    def advance(self, decoder: ReplyDecoder) -> None:
        grew, self._size = decoder.size > self._size, decoder.size
        if decoder.done:
            self.at = min(self.at, self._now() + _END_SECONDS)
        elif decoder.finish:
            # Some servers give a finish reason after each tool call, and then send more.
            self.at = min(math.inf if grew else self.at, self._now() + _USAGE_SECONDS)
        else:
            due = math.inf if decoder.size else self._first_token_due
            self.at = min(self._now() + self._timeouts.silence, due)

    def fault(self) -> Fault:
        silence, first_token = self._timeouts
        if self.at == self._first_token_due:
            text = f"sent no token in {first_token:g} s (server.first_token_timeout)"
            return Fault(text, "first_token_timeout")
        text = f"was silent for {silence:g} s (server.read_timeout)"
        return Fault(text, "connection", transient=True)


async def exchange(
    server: HostClient,
    path: str,
    body: bytes,
    headers: Mapping[str, str],
    decoder: ReplyDecoder,
    timeouts: Timeouts,
) -> Reply:
    deadline, asked_wait = _Deadline(timeouts), None
    try:
        try:
            async with (
                asyncio.timeout_at(deadline.at) as clock,
                server.request(path, body, headers) as response,
            ):
                asked_wait = retry_after(response.headers)
                async for chunk in response.chunks:
                    decoder.feed(chunk)
                    deadline.advance(decoder)
                    # When bytes arrive without a pause, the event loop never runs the timer.
                    if deadline.passed:
                        raise deadline.fault()
                    clock.reschedule(deadline.at)
                return decoder.close()
        except TimeoutError:
            raise deadline.fault() from None
    except Fault as fault:
        if fault.kind == "connection" and (decoder.finish or decoder.done):
            # The reply is complete. Only its token counts, or the body's end, were lost.
            return decoder.close()
        if fault.retry_after is None:
            fault.retry_after = asked_wait
        raise
