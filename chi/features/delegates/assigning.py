"""What `delegate` and `delegate_result` do: give a child its task, and wait for its report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from chi.client.creation import SessionOptions, create_session
from chi.client.session import SessionClient
from chi.client.view.answers import typed_answer
from chi.config.hosts import resolve_model
from chi.core import paths
from chi.core.errors import ToolError, UsageError
from chi.core.questions import Question
from chi.core.text import plural
from chi.core.threads import in_thread
from chi.engine.tool import ToolContext, ToolResult
from chi.features.delegates.children import Children
from chi.features.delegates.family import FROM_PARENT
from chi.features.delegates.reports import PARENTS_QUESTIONS, Report, latest_report
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.inbox import MAX_MESSAGE_BYTES, Input, check_size, input_files, put_input
from chi.sessions.listing import children_of
from chi.sessions.sidecar import Sidecar, resolve

_OK_STATUSES = ("answered", "question", "not_continued")


class NewChild(NamedTuple):
    """How to start a child, if the task needs a new one."""

    model: str
    cwd: str
    worktree: bool


async def delegate(
    ctx: ToolContext,
    children: Children,
    task: str,
    session: str,
    new_child: NewChild,
    wait: bool,
    timeout: float,
) -> ToolResult:
    runtime = ctx.runtime
    if runtime.session.record.parent_id:
        raise ToolError("a child session can't delegate; do the task yourself")
    if not task.strip():
        raise ToolError("the task is empty")
    check_size(task, MAX_MESSAGE_BYTES, "task")
    child = _own_child(runtime, session) if session else None
    earlier = children.unread()
    if child and await _answer_question(child, task):
        children.follow(child, given_task=True)
    else:
        child = await _assign(runtime, children, task, child, new_child)
    report = await children.take(ctx.call_id, child.id, timeout, skip=earlier) if wait else None
    return _result(ctx, report) if report else _running(runtime, [child.id])


async def next_result(
    ctx: ToolContext, children: Children, session: str, timeout: float
) -> ToolResult:
    runtime = ctx.runtime
    if not (session or children.newest):
        raise ToolError("this session has no delegates")
    child = _own_child(runtime, session or children.newest or "")
    if input_files(child) or store.load(child).open_turn:
        children.follow(child)
    # Don't wait if the child is asking its parent, as it will say nothing new until answered.
    patience = 0 if _question(child) else timeout
    report = await children.take(ctx.call_id, child.id if session else None, patience)
    running = [one for one in children.links if one == child.id or not session]
    if report is None and (_question(child) or not running):
        report = latest_report(child, store.load(child), alive=child.owner() is not None)
    return _result(ctx, report) if report else _running(runtime, running or [child.id])


def _result(ctx: ToolContext, report: Report) -> ToolResult:
    return ToolResult(
        report.text(ctx.max_chars), "ok" if report.status in _OK_STATUSES else "error"
    )


def _running(runtime: Runtime, child_ids: list[str]) -> ToolResult:
    later = "Its report comes by itself; delegate_result waits for it."
    if runtime.config.text("session.delegate_reports") == "off":
        later = "Get its reply with delegate_result."
    return ToolResult(f"session: {', '.join(child_ids)}\nstatus: running\n---\n{later}")


def _own_child(runtime: Runtime, prefix: str) -> Sidecar:
    child = resolve(prefix.strip())
    record = store.load(child)
    if record.parent_id != runtime.session.id or not record.is_delegate:
        raise ToolError(f"session {child.short_id} is not a delegate of this session")
    return child


async def _assign(
    runtime: Runtime, children: Children, task: str, child: Sidecar | None, new_child: NewChild
) -> Sidecar:
    """Queue the task, in a new child if none is given."""
    async with children.assigning:
        running = {*await in_thread(lambda: _running_children(runtime.session.id)), *children.links}
        _check_room(runtime, running - {child.id} if child else running)
        child = child or _create(runtime, new_child)
        if runtime.session.sidecar.read_only:
            child.set_read_only(True)
        child.set_approval_mode(runtime.session.sidecar.approval_mode)
        child.set_sandbox_mode(runtime.session.sidecar.sandbox_mode)
        child.set_folders(runtime.session.sidecar.folders)
        child.set_stopped(False)
        sender = f"delegate:{runtime.session.sidecar.short_id}"
        children.expect(child, given_task=True)
        put_input(child, Input(task, sender, FROM_PARENT, origin="delegate"))
        children.follow(child, given_task=True)
    return child


def _running_children(parent_id: str) -> list[str]:
    """List the ids of the children that are in a turn, including forks."""
    ours = (Sidecar(each.id) for each in children_of(parent_id))
    return [child.id for child in ours if child.owner() and store.load(child).open_turn]


def _check_room(runtime: Runtime, running: set[str]) -> None:
    if len(running) >= runtime.config.integer("session.max_children"):
        raise ToolError(
            f"already running: {plural(len(running), 'child', 'children')}, the limit "
            "(session.max_children). Wait for one with delegate_result, then try again"
        )


def _create(runtime: Runtime, new_child: NewChild) -> Sidecar:
    model, cwd, worktree = new_child
    if worktree and runtime.session.sidecar.read_only:
        raise ToolError("this session is read-only, so its child needs no worktree")
    return create_session(
        SessionOptions(
            dir=_folder(runtime.cwd, cwd),
            model=resolve_model(runtime.config, model) if model else runtime.models.ref,
            memories=["system/delegated"],
            parent_id=runtime.session.id,
            delegate=True,
            worktree="" if worktree else None,
        )
    )


def _folder(own: Path, cwd: str) -> Path:
    folder = Path(os.path.realpath(own / os.path.expanduser(cwd))) if cwd else own
    if not folder.is_dir():
        raise ToolError(f"cwd {cwd} is not a folder")
    root = paths.project_root(own)
    if not (
        folder.resolve().is_relative_to(own.resolve())
        or (root and root == paths.project_root(folder))
    ):
        raise ToolError(f"cwd must be in this repository or one of its worktrees, and {cwd} is not")
    return folder


def _question(child: Sidecar) -> Question | None:
    """What the child is asking its parent, if anything."""
    pending = child.owner() and store.load(child).pending_question
    question = Question.from_json(pending) if pending else None
    return question if question and question.kind in PARENTS_QUESTIONS else None


async def _answer_question(child: Sidecar, text: str) -> bool:
    """Use a follow-up as the answer to the child's question. Return False if it isn't one."""
    if (question := _question(child)) is None:
        return False
    try:
        answer = typed_answer(question, text)
    except UsageError:
        options = ", ".join(question.options)
        raise ToolError(
            f"it waits for an answer; give one of these as the task: {options}"
        ) from None
    if question.kind == "continue" and not answer.selected:
        return False
    await in_thread(lambda: SessionClient(child).answer(question.id, answer.selected, answer.text))
    return True
