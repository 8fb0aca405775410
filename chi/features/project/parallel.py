"""Sessions that work side by side: merging and removing worktrees, and warning of a shared tree."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.events import Notice
from chi.core.files import make_dir
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.hooks import (
    BeforeChange,
    BeforeGeneration,
    BeforeTurn,
    TurnEnding,
    WorkerLeaving,
    on,
)
from chi.sessions.notes import turn_note
from chi.sessions.sidecar import Sidecar, is_valid_id, names_in

if TYPE_CHECKING:
    from chi.workspace.worktrees import Worktree


def worktree_of(folder: Path) -> Worktree | None:
    """Return the worktree that holds `folder`, without loading that module if there is none."""
    if ".chi" not in folder.parts:
        return None
    from chi.workspace.worktrees import Worktree

    return Worktree.holding(folder)


class ParallelWork:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools
        self._worktree = worktree_of(agent.runtime.cwd)
        self._last_advice: str | None = None
        # The other sessions that this one has warned of, and the news that the model has yet to
        # get.
        self._known: set[str] = set()
        self._untold = ""

    @property
    def _editors(self) -> Path:
        """A folder with an empty file for each session that has changed this work tree."""
        return paths.state_dir() / "editors" / paths.tasks_dir(self._runtime.cwd).name

    @on(BeforeChange)
    async def look_for_other_editors(self, point: BeforeChange) -> None:
        session = self._runtime.session
        with suppress(OSError, ChiError):  # A failure to warn must not stop the change.
            if not os.path.exists(marker := self._editors / session.id):
                make_dir(marker.parent)
                marker.touch()
            for name in set(names_in(marker.parent)) - {session.id, *self._known}:
                if is_valid_id(name) and Sidecar(name).owner():
                    self._warn_of_other_editor(Sidecar(name))
                else:
                    (marker.parent / name).unlink(missing_ok=True)

    def _warn_of_other_editor(self, other: Sidecar) -> None:
        from chi.sessions import store

        self._known.add(other.id)
        ours, theirs = self._runtime.session.record, store.load(other)
        # A parent and its delegate already know of each other.
        if (ours.is_delegate and ours.parent_id == other.id) or (
            theirs.is_delegate and theirs.parent_id == ours.id
        ):
            return
        news = f'session {other.short_id} ("{theirs.first_preview}") also changes this work tree'
        self._runtime.bus.warn(f"{news}; --worktree gives a session a tree of its own")
        self._untold = f"{news}. Leave its changes alone, and go on with your task."

    @on(BeforeGeneration)
    async def tell_model(self, point: BeforeGeneration) -> None:
        news, self._untold = self._untold, ""
        if news and not self._tools.host_leads:
            self._runtime.session.append(turn_note(news))

    @on(BeforeTurn)
    async def name_worktree(self, point: BeforeTurn) -> None:
        if self._worktree and self._last_advice is None:
            self._last_advice = ""
            where, branch = paths.abbreviate(self._worktree.path), self._worktree.branch
            self._runtime.bus.warn(f"working in the worktree {where}, on the branch {branch}")

    @on(TurnEnding, priority=300)
    async def say_how_to_merge(self, point: TurnEnding) -> None:
        if self._worktree:
            advice = await in_thread(self._worktree.merge_advice)
            if advice and advice != self._last_advice:
                self._runtime.bus.emit(Notice(advice, "warning"))
            self._last_advice = advice

    @on(WorkerLeaving, priority=300)
    async def leave_tree(self, point: WorkerLeaving) -> None:
        with suppress(OSError):
            (self._editors / self._runtime.session.id).unlink()
            self._editors.rmdir()
        if self._worktree and point.reason in ("idle", "exit", "stopped"):
            with suppress(ChiError):  # If git objects, the worktree is simply kept.
                await in_thread(self._remove_worktree)

    def _remove_worktree(self) -> None:
        from chi.sessions.listing import scan
        from chi.workspace.tasks.store import own_tasks

        assert self._worktree
        own = self._runtime.session.sidecar
        inside = (
            each for each in scan().summaries if worktree_of(Path(each.cwd)) == self._worktree
        )
        for sidecar in (own, *(Sidecar(each.id) for each in inside if each.id != own.id)):
            is_working = sidecar is not own and sidecar.owner()
            if is_working or any(task.running for task in own_tasks(sidecar)):
                return
        self._worktree.remove_if_merged()
