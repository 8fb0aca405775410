"""Carrying out a move: asking or refusing first, then the files, and then the messages."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from chi.client.turn_calls import TurnCalls
from chi.core.errors import ChiError
from chi.core.events import HistoryChanged
from chi.core.messages import Message
from chi.core.questions import Question
from chi.engine.commands import SENT_BY_AGENT
from chi.features.undo import wording
from chi.features.undo.recorder import with_checkpoints
from chi.features.undo.turns import RESTORING, Move, finish_move
from chi.memory.changes import file_written
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import last_turn_key, log_key
from chi.workspace.checkpoints.calls import PUT_BACK, REDO, UNDO, LoggedCall
from chi.workspace.checkpoints.history import TurnChanges
from chi.workspace.checkpoints.planning import CHANGED_SINCE, UndoPlan, plan_undo
from chi.workspace.checkpoints.recording import finish_abandoned
from chi.workspace.checkpoints.reverting import revert, since_last_undo
from chi.workspace.checkpoints.store import Checkpoints

Value = TypeVar("Value")

_LEAVE, _TAKE_BACK = "Leave them", "Take them back too"


class Moved(NamedTuple):
    # The messages that were taken back or brought back.
    messages: list[Message]
    # The report on what became of the files.
    lines: list[str]
    # Nothing is lost or unknown.
    is_whole: bool = True
    # Some file could not be changed, and trying again may help.
    has_failed: bool = False


def is_person(runtime: Runtime) -> bool:
    """Whether the running command came from someone who can be asked."""
    return runtime.bus.attended and not SENT_BY_AGENT.get()


class FileMover:
    """The files' part of a move. Its methods block."""

    def __init__(self, runtime: Runtime, move: Move, *, attempt: bool = False) -> None:
        """With `attempt`, the move brings back what a new attempt took away."""
        self._runtime, self._move, self._attempt = runtime, move, attempt
        self._session, self._cwd = runtime.session, runtime.cwd.resolve()

    def _turns(self, checkpoints: Checkpoints) -> dict[str, list[LoggedCall]]:
        """The calls to take back, by turn, in the order in which they were made."""
        finish_abandoned(checkpoints, self._session.id)
        calls = TurnCalls(checkpoints, self._session.record)
        turns = {log_key(self._session.id, key): calls.of(key) for key in self._move.turns}
        if self._attempt:
            put_backs = [(key, one) for key in turns for one in turns[key] if one.tool == PUT_BACK]
            if not put_backs:
                raise ChiError("no attempt's files have been put back in this session")
            return {put_backs[-1][0]: [put_backs[-1][1]]}
        if self._move.back:
            return turns
        return {key: since_last_undo(turns[key]) for key in reversed(turns)}

    def plan(self, checkpoints: Checkpoints) -> UndoPlan:
        turns = self._turns(checkpoints)
        for key, calls in turns.items():
            _refuse_if_running(key, calls)
        history = TurnChanges(checkpoints.log, list(turns.values()))
        return plan_undo(checkpoints, history, with_unsure=self._move.with_unsure)

    def move(self, checkpoints: Checkpoints) -> Moved:
        move, session = self._move, self._session
        turns, tool = self._turns(checkpoints), UNDO if move.back else REDO
        reverted = revert(checkpoints, turns, tool, session.id, with_unsure=move.with_unsure)
        for change in reverted.changes:
            if change.path.suffix == ".md":  # It may be a memory, which has a line in an index.
                file_written(change.path, self._runtime.config)
        lines = wording.file_lines(checkpoints, self._cwd, reverted, back=move.back)
        unknown = TurnCalls(checkpoints, session.record).unknown(move.turns) if move.back else []
        lines += [f"can't take back {line}" for line in wording.first_few(unknown)]
        if any(call.tool == "task_create" for calls in turns.values() for call in calls):
            lines.append("what a task did after its turn stays; `chi restore` has what it replaced")
        is_whole = not (unknown or reverted.lost or reverted.failed)
        return Moved([], wording.indented(lines), is_whole, bool(reverted.failed))


def _refuse_if_running(turn: str, calls: list[LoggedCall]) -> None:
    """Another session may still be at work on the turn: a delegate, or a fork's parent."""
    running = {call.session for call in calls if call.ended is None}
    for session_id, own_turn in {(one.session, one.turns[0]) for one in calls}:
        if own_turn != turn and (sidecar := Sidecar(session_id)).owner():
            record = store.load(sidecar)
            if record.open_turn and last_turn_key(record.messages) == own_turn:
                running.add(session_id)
    for other in running:
        raise ChiError(
            f"the session {other[:8]} is still changing files; "
            f"wait for it, or end it with `chi sessions stop {other[:8]}`"
        )


async def carry_out(
    runtime: Runtime, move: Move, since: str, options_hint: str, *, attempt: bool = False
) -> Moved:
    """`since` and `options_hint` are for the refusal when files have changed since."""
    session = runtime.session
    if (session.record.pending_question or {}).get("kind") == "continue":
        raise ChiError("the turn waits at its step limit; answer with /continue first")
    if not move.files:
        lines = ["  its files stay as they are"] if move.back else []
        return Moved(_move_messages(runtime, move), lines)
    plan = await with_checkpoints(runtime, FileMover(runtime, move, attempt=attempt).plan)
    if plan.unsure and is_person(runtime) and await _wants_unsure(runtime, plan.unsure):
        move = move._replace(with_unsure=True)
        plan = await with_checkpoints(runtime, FileMover(runtime, move).plan)
    if plan.conflicts and not move.skip_changed:
        raise ChiError(f"nothing was done: {_obstacles(runtime, plan, since)}; {options_hint}")
    if attempt:
        return await run_uncancelled(runtime, FileMover(runtime, move, attempt=True).move)
    session.keep(RESTORING, move._asdict())
    try:
        moved = await run_uncancelled(runtime, FileMover(runtime, move).move)
        if moved.has_failed:
            advice = "the messages stay as they are; mend that and try again"
            raise ChiError("\n".join(["not all files could be changed", *moved.lines, advice]))
    except (ChiError, OSError):
        session.keep(RESTORING, None)
        raise
    return moved._replace(messages=_move_messages(runtime, move))


def _move_messages(runtime: Runtime, move: Move) -> list[Message]:
    messages = finish_move(runtime.session, move)
    runtime.bus.emit(HistoryChanged())
    return messages


def _obstacles(runtime: Runtime, plan: UndoPlan, since: str) -> str:
    cwd = runtime.cwd.resolve()
    changed = [path for path, why in plan.conflicts.items() if why == CHANGED_SINCE]
    others = {path: why for path, why in plan.conflicts.items() if why != CHANGED_SINCE}
    parts = [f"{wording.with_reasons(cwd, others)} has to stay as it is"] if others else []
    if changed:
        parts.append(
            f"{wording.names(cwd, changed)} changed since {since}, and would be overwritten"
        )
    return "; ".join(parts)


async def _wants_unsure(runtime: Runtime, paths: list[Path]) -> bool:
    text = (
        "These changed while a command ran, and chi can't tell whether the command or someone "
        f"else changed them: {wording.names(runtime.cwd.resolve(), paths)}"
    )
    answer = await runtime.bus.ask(Question(text, (_LEAVE, _TAKE_BACK), kind="hook", header="Undo"))
    if not (answer and answer.selected):
        raise ChiError("nothing was done")
    return answer.selected[0] == _TAKE_BACK


async def run_uncancelled(runtime: Runtime, work: Callable[[Checkpoints], Value]) -> Value:
    """Run `work` to its end even if canceled, as half a restore is worse than none or all."""
    task = asyncio.ensure_future(with_checkpoints(runtime, work))
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(task)
    return task.result()
