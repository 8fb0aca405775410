"""One attempt at a reply: send, decode as it streams, and watch the clock."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from chi.models.decoder import ReplyDecoder
from chi.models.faults import Fault, retry_after
from chi.models.server import Server
from chi.models.types import Reply

# Once a reply is whole, how long to wait for its usage, and then for the body's end.
_USAGE_SECONDS = 3.0
_END_SECONDS = 0.25


class Timeouts(NamedTuple):
    silence: float
    # 0 is off.
    first_token: float


async def exchange(
    server: Server,
    path: str,
    body: bytes,
    headers: Mapping[str, str],
    decoder: ReplyDecoder,
    timeouts: Timeouts,
) -> Reply:
    now = asyncio.get_running_loop().time
    first_token_due = now() + (timeouts.first_token or float("inf"))
    response_headers: Mapping[str, str] = {}

    def next_deadline(current: float) -> float:
        if decoder.done or decoder.finish:
            return min(current, now() + (_END_SECONDS if decoder.done else _USAGE_SECONDS))
        quiet_until = now() + timeouts.silence
        return quiet_until if decoder.size else min(quiet_until, first_token_due)

    deadline = next_deadline(0)
    try:
        try:
            async with (
                asyncio.timeout_at(deadline) as clock,
                server.request(path, body, headers) as response,
            ):
                response_headers = response.headers
                async for chunk in response.chunks:
                    decoder.feed(chunk)
                    if (deadline := next_deadline(deadline)) <= now():
                        raise TimeoutError  # A flood of bytes leaves the timer no turn.
                    clock.reschedule(deadline)
        except (TimeoutError, Fault) as error:
            broke = isinstance(error, TimeoutError) or error.kind == "connection"
            if not (broke and (decoder.finish or decoder.done)):
                if deadline > now() and isinstance(error, Fault):
                    raise
                raise _timed_out(timeouts, first_token=deadline == first_token_due) from error
        return decoder.close()
    except Fault as fault:
        if fault.retry_after is None:
            fault.retry_after = retry_after(response_headers)
        raise


def _timed_out(timeouts: Timeouts, *, first_token: bool) -> Fault:
    if first_token:
        text = f"sent no token in {timeouts.first_token:g} s (server.first_token_timeout)"
        return Fault(text, "first_token_timeout")
    text = f"was silent for {timeouts.silence:g} s (server.read_timeout)"
    return Fault(text, "connection", transient=True)
