"""Opening a span before a turn's first command, and closing it when the turn ends."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core import paths
from chi.core.errors import ChiError, describe
from chi.core.events import Notice
from chi.core.files import write_atomic
from chi.core.threads import in_thread
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import changes_dir, last_turn_key

if TYPE_CHECKING:
    from chi.workspace.checkpoints.snapshot import Limits
    from chi.workspace.checkpoints.spans import Span

_SECOND = 10**9
_PATIENCE_SECONDS = 3


class Recorder:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._sidecar = runtime, runtime.session.sidecar
        self._root = Path(os.path.realpath(paths.work_tree(runtime.cwd) or runtime.cwd))
        # It names the open span. Its time is the latest at which a call can have changed a file.
        self._marker = self._sidecar.path / "open_span"
        self._span: Span | None = None
        self._closing: asyncio.Future[None] | None = None
        self._too_wide = False
        self._spared: list[Path] = []

    @property
    def _limits(self) -> Limits:
        from chi.workspace.checkpoints.report import limits_of

        return limits_of(self._runtime.config)

    async def before_call(self) -> None:
        """A checkpoint that can't be taken is reported, and the call runs."""
        from chi.workspace.checkpoints.snapshot import TooWideError

        config = self._runtime.config
        await self.settle()
        if not self._span and not self._too_wide and config.flag("checkpoints.enabled"):
            slow = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._explain_wait)
            try:
                self._span = await self._begun()
            except (ChiError, OSError) as error:
                self._too_wide = isinstance(error, TooWideError)
                self._warn(error)
            finally:
                slow.cancel()
        self._mark(time.time_ns() + int(config.number("execute.timeout_sec") * _SECOND))

    async def _begun(self) -> Span:
        """A cancel doesn't stop the thread, so its span is dropped when it comes."""
        work = asyncio.ensure_future(in_thread(self._begin))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self._closing = asyncio.ensure_future(self._drop(work))
            raise

    async def _drop(self, work: asyncio.Future[Span]) -> None:
        with suppress(ChiError, OSError):
            (await work).discard()
            self._marker.unlink(missing_ok=True)

    def _explain_wait(self) -> None:
        self._runtime.bus.emit(Notice("copying the work tree for /undo; later turns are quicker"))

    def after_call(self) -> None:
        self._mark(time.time_ns())

    def _mark(self, moment: int) -> None:
        if self._span:
            with suppress(OSError, OverflowError):
                os.utime(self._marker, ns=(moment, moment))

    def _begin(self) -> Span:
        from chi.workspace.checkpoints.spans import Span

        record = self._runtime.session.record
        self._spared = [changes_dir(self._sidecar) / last_turn_key(record.messages)]
        with suppress(ChiError):
            while record.is_delegate and record.parent_id and len(self._spared) < 8:
                record = store.load(parent := Sidecar(record.parent_id))
                self._spared.append(changes_dir(parent) / last_turn_key(record.messages))
        span = Span.begin(self._root, self._sidecar.id, self._spared, self._limits)
        write_atomic(self._marker, os.fsencode(span.records[0]), sync=False)
        return span

    async def close(self) -> None:
        """It finishes even if the turn is canceled meanwhile."""
        if span := self._span:
            self._span = None
            self._closing = asyncio.ensure_future(self._close(span))
            await self.settle()

    async def _close(self, span: Span) -> None:
        try:
            await in_thread(lambda: self._finish(span))
        except (ChiError, OSError) as error:
            self._warn(error)

    async def settle(self) -> None:
        """Wait until the last span is on record."""
        if self._closing:
            await asyncio.shield(self._closing)

    def recover(self) -> None:
        """Close the span that a dead worker left open."""
        from chi.workspace.checkpoints.spans import Span

        try:
            cutoff, record = self._marker.stat().st_mtime_ns, self._marker.read_bytes()
            self._finish(Span.load(Path(os.fsdecode(record))), cutoff)
        except (ChiError, OSError) as error:
            self._marker.unlink(missing_ok=True)
            self._warn(error)

    def _finish(self, span: Span, cutoff: int | None = None) -> None:
        from chi.workspace.checkpoints.history import changed_after

        try:
            span.until_now(self._limits)
            span.foreign = changed_after(span, cutoff) if cutoff else ()
            span.save()
        except BaseException:
            span.discard()
            raise
        finally:
            self._marker.unlink(missing_ok=True)

    def _warn(self, error: Exception) -> None:
        root = paths.abbreviate(self._root)
        self._runtime.bus.warn(f"/undo won't cover what commands do in {root}: {describe(error)}")

    async def prune(self) -> None:
        from chi.workspace.checkpoints.pruning import prune

        cap = self._runtime.config.number("checkpoints.max_store_mb") * 1e6
        await in_thread(lambda: prune(cap, self._spared))

    async def forget(self) -> None:
        """For a session that is to leave nothing behind."""
        if self._spared:
            from chi.workspace.checkpoints.pruning import release
            from chi.workspace.checkpoints.store import store_path

            records = list(changes_dir(self._sidecar).glob("*/*.span"))
            await in_thread(lambda: release(store_path(self._root), records))
