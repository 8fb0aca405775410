"""Recording a session's calls in the checkpoints, off the event loop."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from chi.core import paths
from chi.core.errors import ChiError, describe
from chi.core.events import Notice
from chi.core.threads import in_thread
from chi.guardrails.verdicts import Targets
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import last_turn_key, log_key
from chi.workspace.checkpoints.calls import LoggedCall, Reach
from chi.workspace.checkpoints.coverage import Limits, TooManyFilesError, work_tree_of
from chi.workspace.checkpoints.pruning import prune
from chi.workspace.checkpoints.recording import QUICK_SECONDS, Recording, finish_abandoned
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.sandbox.choice import is_contained
from chi.workspace.sandbox.escape import without_escape

Value = TypeVar("Value")

# In `Call.tool`: the user's check, which chi runs itself.
CHECK = "the check"
_UNCONFINED = "it ran without the sandbox, and what it did outside the work tree is not known"
_PATIENCE_SECONDS = 3
_MAX_DELEGATORS = 8
# The tools that change only the files that they name, and those that change none themselves.
_FILE_TOOLS = ("write", "edit", "memory_write")
_NO_FILES = ("delegate", "delegate_result", "task_stop", "web_fetch")
# The file tools refuse a larger file, so it needs no copy.
_MAX_EDITED_BYTES = 32 << 20


async def with_checkpoints(runtime: Runtime, work: Callable[[Checkpoints], Value]) -> Value:
    """Run `work` in a thread, and pass on what the checkpoints have to say."""
    warnings: list[str] = []
    checkpoints = Checkpoints(Limits.of(runtime.config), warnings.append)

    def run() -> Value:
        with checkpoints:
            return work(checkpoints)

    try:
        return await in_thread(run)
    finally:
        for warning in warnings:
            runtime.bus.warn(warning)


class Recorder:
    """For one turn, and one call at a time: `begin`, and then `finish` or `discard`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._current: Recording | None = None
        self._started = 0.0
        # A background task's call stays open until the turn ends.
        self._tasks: list[tuple[Recording, float]] = []
        self._finishing: asyncio.Future[None] | None = None
        self._turns: list[str] = []
        self._has_recovered = False
        self._too_many_files: TooManyFilesError | None = None

    @property
    def tree(self) -> Path:
        return work_tree_of(self._runtime.cwd)

    async def begin(
        self, tool: str, call_id: str, targets: Targets, *, may_write: bool = True
    ) -> dict[Path, str]:
        """Returns what the call would destroy and no checkpoint holds, with the reasons.

        Raises `ChiError` if no checkpoint can be taken.
        """
        recording = self._recording(tool, call_id)
        begin = partial(self._begin, recording, targets, may_write)
        work = asyncio.ensure_future(with_checkpoints(self._runtime, begin))
        slow = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._explain_wait)
        try:
            uncovered = await asyncio.shield(work)
        except asyncio.CancelledError:
            self._runtime.jobs.background(self._discard_after(work, recording))
            raise
        except (OSError, LookupError) as error:
            raise ChiError(describe(error)) from error
        finally:
            slow.cancel()
        self._current, self._started = recording, time.monotonic()
        if recording.call.snapshots and without_escape(targets.command or "") is None:
            self._prepare_supervisor(recording)
        return uncovered

    def _prepare_supervisor(self, recording: Recording) -> None:
        runtime, limits = self._runtime, Limits.of(self._runtime.config)
        if recording.call.tool == "task_create":
            runtime.sandbox.task_copies = recording.late_copies(limits)
        elif recording.call.tool in ("execute", CHECK):
            loop = asyncio.get_running_loop()

            def warn(text: str) -> None:
                loop.call_soon_threadsafe(runtime.bus.warn, text)

            runtime.sandbox.writes = recording.follow_writes(limits, warn)

    def _take_current(self) -> Recording | None:
        recording, self._current = self._current, None
        if recording:
            self._runtime.sandbox.writes = self._runtime.sandbox.task_copies = None
        return recording

    async def begin_uncovered(self, tool: str, call_id: str, why: str) -> None:
        """Put on record that a call runs with no checkpoint, if even that can be done."""
        recording, tree = self._recording(tool, call_id), paths.abbreviate(self.tree)
        self._runtime.bus.warn(f"/undo won't cover what is done in {tree}: {why}")
        gap = f"no checkpoint could be taken of {tree}: {why}"
        with suppress(ChiError):
            await with_checkpoints(self._runtime, partial(recording.begin_without_files, gap=gap))

    def _recording(self, tool: str, call_id: str) -> Recording:
        session = self._runtime.session
        turn = log_key(session.id, last_turn_key(session.messages))
        if self._turns[:1] != [turn]:
            self._turns, record = [turn], session.record
            with suppress(ChiError):
                while record.is_delegate and record.parent_id:
                    record = store.load(Sidecar(record.parent_id))
                    self._turns.append(log_key(record.id, last_turn_key(record.messages)))
                    if len(self._turns) > _MAX_DELEGATORS:
                        break
        return Recording(LoggedCall(tool, session.id, call_id, self._turns))

    def _begin(
        self, recording: Recording, targets: Targets, may_write: bool, checkpoints: Checkpoints
    ) -> dict[Path, str]:
        if not self._has_recovered:
            finish_abandoned(checkpoints)
            self._has_recovered = True
        call, cwd, tree = recording.call, self._runtime.cwd, self.tree
        named = [os.path.realpath(cwd / os.path.expanduser(path)) for path in targets.paths]
        destroyed: set[Path] = set()
        if call.tool in _FILE_TOOLS:
            call.reach = Reach(list(filter(_can_be_edited, named)), is_complete=True)
            recording.begin_files(checkpoints)
        elif call.tool in _NO_FILES or not may_write:
            recording.begin_without_files(checkpoints)
        elif not self._runtime.config.flag("checkpoints.enabled"):
            recording.begin_without_files(checkpoints, "checkpoints.enabled is off")
        else:
            call.reach = Reach(named)
            if targets.command and call.tool in ("execute", "task_create", CHECK):
                from chi.features.undo.reach import CommandReach

                folder = cwd / os.path.expanduser(targets.cwd or "")
                command = CommandReach(targets.command, folder, tree)
                call.reach, destroyed = command.reach, command.destroyed
                if self._acts_outside(targets.command, call.reach):
                    call.gap = _UNCONFINED
            if self._too_many_files:
                raise self._too_many_files
            try:
                recording.begin_tree(checkpoints, tree, watch=call.tool != "task_create")
            except TooManyFilesError as error:
                self._too_many_files = error
                raise
        return recording.uncovered(checkpoints, destroyed)

    def _acts_outside(self, line: str, reach: Reach) -> bool:
        """Whether a command has asked to leave the sandbox, or has none and names such a path."""
        if without_escape(line) is not None:
            return True
        runtime, covered = self._runtime, (self.tree, Path("/dev"))
        named = [Path(at) for at in (*reach.paths, *reach.trees, *reach.removed_from)]
        if all(any(map(path.is_relative_to, covered)) for path in named):
            return False
        return not is_contained(runtime.config, runtime.session.sidecar, runtime.cwd)

    def _explain_wait(self) -> None:
        self._runtime.bus.emit(Notice("copying the work tree for /undo; later turns are quicker"))

    async def _discard_after(self, work: asyncio.Future[Value], recording: Recording) -> None:
        """Discard a checkpoint whose call was canceled, once its thread has finished."""
        with suppress(ChiError, OSError):
            await work
            await with_checkpoints(self._runtime, recording.discard)

    async def discard(self) -> None:
        if recording := self._take_current():
            with suppress(ChiError):
                await with_checkpoints(self._runtime, recording.discard)

    async def finish(self, *, turn_ends: bool = False) -> None:
        """Record the current call's changes, even if the turn is canceled meanwhile."""
        current = self._take_current()
        finished: list[tuple[Recording, float]] = []
        if current and current.call.tool == "task_create":
            self._tasks.append((current, self._started))
        elif current and current.call.ended is None:
            finished.append((current, time.monotonic() - self._started))
        if turn_ends:
            # A task is never taken for quick: the turn's end is not its own.
            finished += [
                (task, max(time.monotonic() - started, QUICK_SECONDS))
                for task, started in self._tasks
                if task.call.ended is None
            ]
            self._tasks = []
        if finished:
            self._finishing = asyncio.ensure_future(self._finish(self._finishing, finished))
        if self._finishing:
            await asyncio.shield(self._finishing)
            self._finishing = None

    async def _finish(
        self, earlier: asyncio.Future[None] | None, finished: list[tuple[Recording, float]]
    ) -> None:
        if earlier:
            await earlier
        for recording, seconds in finished:
            try:
                await with_checkpoints(self._runtime, partial(recording.finish, seconds=seconds))
            except (ChiError, OSError) as error:
                self._runtime.bus.warn(f"a call's changes are not on record: {describe(error)}")
            if recording.call.gap not in ("", _UNCONFINED):
                self._runtime.bus.warn(f"/undo won't cover the last call: {recording.call.gap}")

    async def prune(self) -> None:
        await with_checkpoints(self._runtime, partial(prune, tree=self.tree, turns=self._turns))


def _can_be_edited(path: str) -> bool:
    try:
        return os.stat(path).st_size <= _MAX_EDITED_BYTES and os.access(path, os.R_OK)
    except FileNotFoundError:
        return True
    except OSError:
        return False
