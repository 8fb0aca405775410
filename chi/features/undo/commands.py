"""What /undo, /redo and /diff do and say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from chi.core.errors import ChiError, UsageError
from chi.core.messages import TOOL_RESPONSE, Message
from chi.core.paths import abbreviate
from chi.core.text import one_line
from chi.core.tool_results import facts_of, split_result
from chi.features.undo import turns
from chi.runtime import Runtime
from chi.window.file_calls import WRITERS
from chi.workspace.changes import TurnChanges, last_turn_start
from chi.workspace.diffs import file_diff

_KEEP_FILES = "--keep-files"


def undo(runtime: Runtime, arguments: str) -> str:
    recorded = TurnChanges.of_last_turn(runtime.session).recorded
    moved = _move(runtime, "undo", turns.undo, arguments, "the turn")
    lines = [f"undid: {one_line(moved.messages[0].content, 70)}"]
    for change in moved.files:
        verb = "removed" if change.before is None else "restored"
        lines.append(f"  {verb} {_name(runtime, change.path)}")
    if arguments:
        lines.append("  its files stay as they are")
    elif not recorded and _reports_changes(moved.messages):
        lines.append("  its files stay as they are: this session has no record of their changes")
    return "\n".join([*lines, "shell commands' effects are not undone; /redo brings the turn back"])


def redo(runtime: Runtime, arguments: str) -> str:
    moved = _move(runtime, "redo", turns.redo, arguments, "/undo")
    files = [f"  wrote {_name(runtime, change.path)}" for change in moved.files]
    return "\n".join([f"redid: {one_line(moved.messages[0].content, 70)}", *files])


def diff(runtime: Runtime, arguments: str) -> str:
    if arguments:
        raise UsageError("usage: /diff")
    if last_turn_start(runtime.session.messages) is None:
        return "no turn yet"
    diffs = [
        file_diff(_name(runtime, change.path), change.before, change.after)
        for change in TurnChanges.of_last_turn(runtime.session).files()
    ]
    return "".join(diffs).removesuffix("\n") or "the last turn changed no file with write or edit"


def _move(
    runtime: Runtime, name: str, move: Callable[..., turns.Moved], arguments: str, since: str
) -> turns.Moved:
    if arguments not in ("", _KEEP_FILES):
        raise UsageError(f"usage: /{name} [{_KEEP_FILES}]")
    keep_files = arguments == _KEEP_FILES
    if (runtime.session.record.pending_question or {}).get("kind") == "continue":
        raise ChiError("the turn waits at its step limit; answer with /continue first")
    try:
        return move(runtime.session, keep_files=keep_files)
    except turns.ConflictError as error:
        names = ", ".join(_name(runtime, path) for path in error.paths)
        raise ChiError(
            f"nothing was done: {names} changed since {since}, and would be overwritten; "
            f"/{name} {_KEEP_FILES} moves only the messages"
        ) from error


def _reports_changes(messages: Sequence[Message]) -> bool:
    results = (each for each in messages if each.role == TOOL_RESPONSE)
    return any(
        split_result(each.content)[0] in WRITERS and facts_of(each).status == "ok"
        for each in results
    )


def _name(runtime: Runtime, path: Path) -> str:
    cwd = runtime.cwd.resolve()
    return str(path.relative_to(cwd)) if path.is_relative_to(cwd) else abbreviate(path)
