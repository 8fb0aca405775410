"""Running the command of an attached source."""

from __future__ import annotations

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from chi.config.load import Config
from chi.config.secrets import scrubbed_environment
from chi.core.errors import ChiError, describe
from chi.core.files import decode_text
from chi.core.stamps import epoch
from chi.core.text import printable
from chi.features.attached.sources import MAX_BYTES, MIN_EVERY_SECONDS, AttachedSource
from chi.secrets.masking import mask
from chi.workspace import foreground
from chi.workspace.process import CommandSpec, shell

TIMEOUT_SECONDS = 60


def seconds_until_due(source: AttachedSource, config: Config) -> float:
    every = max(source.every_seconds or config.number("context.every_seconds"), MIN_EVERY_SECONDS)
    # Wait one interval at most, even if the clock has been set back.
    return min(epoch(source.snapshot().checked_at) + every - time.time(), every)


async def refresh_if_due(source: AttachedSource, config: Config, *, wait: bool = False) -> None:
    """Refresh a source if it is due, unless another process is doing so.

    With `wait`, block until that process has finished.
    """
    patience = 2 * TIMEOUT_SECONDS if wait else 0
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(source.lock_path, timeout=patience, mode=0o600))
        except Timeout:
            return
        if seconds_until_due(source, config) <= 0:
            await refresh(source, config)


async def refresh(source: AttachedSource, config: Config) -> bool:
    """Run a source's command, and return whether the text changed. A failure is stored."""
    try:
        return source.take(mask(await _output(source, config), config))
    except (ChiError, OSError, ValueError) as error:
        source.fail(mask(describe(error), config))
        return False


async def _output(source: AttachedSource, config: Config) -> str:
    output, complaint = bytearray(), bytearray()
    previous = source.snapshot_path if source.snapshot().version else ""
    variables = {"CONTEXT_NAME": source.name, "CONTEXT_PREVIOUS": str(previous)}
    env = scrubbed_environment(config) | {
        prefix + name: value
        for name, value in variables.items()
        for prefix in ("CHI_", "SAMAGOTCHI_")
    }

    def keep(data: bytes) -> None:
        if len(output) <= MAX_BYTES:
            output.extend(data)
            if len(output) > MAX_BYTES:
                running.cancel()

    def keep_tail(data: bytes) -> None:
        complaint[:] = (complaint + data)[-1000:]

    command = CommandSpec(shell(source.cmd), Path(source.cwd), env)
    running = asyncio.create_task(foreground.run(command, TIMEOUT_SECONDS, keep, keep_tail))
    try:
        code = (await running).code
    except asyncio.CancelledError:
        if len(output) <= MAX_BYTES:
            raise
    if len(output) > MAX_BYTES:
        raise ChiError("the output is over the limit of 1 MiB")
    if code is None:
        raise ChiError(f"the command timed out after {TIMEOUT_SECONDS} s")
    if code:
        last_line = printable(decode_text(bytes(complaint))).strip().rpartition("\n")[2]
        raise ChiError(f"exit {code}" + (f": {last_line}" if last_line else ""))
    return decode_text(bytes(output))
