"""What /undo, /redo and /diff do and say."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from chi.core.errors import ChiError, UsageError, describe
from chi.core.messages import TOOL_RESPONSE, Message
from chi.core.text import one_line, printable
from chi.core.threads import in_thread
from chi.core.tool_results import facts_of, split_result
from chi.features.undo.turns import RESTORING, ConflictError, Move, Mover, Restored, next_redo
from chi.runtime import Runtime
from chi.window.file_calls import WRITERS
from chi.workspace.changes import changes_dir, turn_starts
from chi.workspace.checkpoints.report import describe_changes, outermost, shown_name

KEEP_FILES, SKIP_CHANGED = "--keep-files", "--skip-changed"
_LISTED = 20
_PRUNED = "a checkpoint was pruned (checkpoints.max_store_mb)"


async def undo(runtime: Runtime, arguments: str) -> str:
    _check_usage("undo", arguments)
    if not (keys := list(turn_starts(runtime.session.messages))):
        raise ChiError("nothing to undo")
    move = Move(True, keys[-1:], True, arguments != KEEP_FILES, arguments == SKIP_CHANGED)
    messages, lines = await carry_out(runtime, move, "the turn", _ways("undo"))
    heading = f"undid: {one_line(messages[0].content, 70)}"
    return "\n".join([heading, *lines, "/redo brings the turn back"])


async def redo(runtime: Runtime, arguments: str) -> str:
    _check_usage("redo", arguments)
    move = next_redo(runtime)
    if arguments == KEEP_FILES and not move.chat:
        raise ChiError("only files were taken back, so there are no messages to redo")
    move = move._replace(
        files=move.files and arguments != KEEP_FILES, skip_changed=arguments == SKIP_CHANGED
    )
    messages, lines = await carry_out(runtime, move, "/undo", _ways("redo"))
    what = one_line(messages[0].content, 70) if messages else "the files"
    return "\n".join([f"redid: {what}", *lines])


def _check_usage(name: str, arguments: str) -> None:
    if arguments not in ("", KEEP_FILES, SKIP_CHANGED):
        raise UsageError(f"usage: /{name} [{KEEP_FILES}|{SKIP_CHANGED}]")


def _ways(name: str) -> str:
    return f"/{name} {SKIP_CHANGED} leaves those, and /{name} {KEEP_FILES} moves only the messages"


async def carry_out(
    runtime: Runtime, move: Move, since: str, ways_on: str
) -> tuple[list[Message], list[str]]:
    """The messages that moved, and lines on what became of the files."""
    if (runtime.session.record.pending_question or {}).get("kind") == "continue":
        raise ChiError("the turn waits at its step limit; answer with /continue first")
    mover = Mover(runtime, move)
    try:
        await in_thread(mover.check)
    except ConflictError as error:
        names = _some([shown_name(runtime.cwd, path) for path in error.paths])
        raise ChiError(
            f"nothing was done: {', '.join(names)} changed since {since}, "
            f"and would be overwritten; {ways_on}"
        ) from error
    mover.begin()
    try:
        restored = await _to_the_end(mover)
    except ChiError:
        mover.abandon()
        raise
    messages = mover.finish()
    lines = _file_lines(runtime, move, restored)
    if move.back and not move.files:
        lines.append("  its files stay as they are")
    elif move.back and _lacks_records(runtime, move, messages):
        lines.append("  its files stay as they are: this session has no record of their changes")
    return messages, lines


async def _to_the_end(mover: Mover) -> Restored:
    """A cancel waits, as half a restore is worse than either end of it."""
    work = asyncio.ensure_future(in_thread(mover.move_files))
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(work)
    return work.result()


def resume(runtime: Runtime) -> None:
    """Finish the move that the last owner died in."""
    try:
        move = Move(**runtime.session.record.kept(RESTORING))
        mover = Mover(runtime, move)
        lines = _file_lines(runtime, move, mover.move_files(resuming=True))
        mover.finish()
    except (ChiError, OSError, LookupError, TypeError) as error:
        runtime.session.keep(RESTORING, None)
        runtime.bus.warn(f"a restore was cut short, and can't be finished: {describe(error)}")
    else:
        runtime.session.save()
        runtime.bus.warn("\n".join(["a restore was cut short, and is now finished", *lines]))


def _file_lines(runtime: Runtime, move: Move, restored: Restored) -> list[str]:
    lines = []
    for change in outermost(restored.changes):
        verb = "removed" if change.after is None else "restored" if move.back else "wrote"
        if change.after or not change.path.is_dir():
            lines.append(f"{verb} {shown_name(runtime.cwd, change.path)}{'/' * change.is_folder}")
    kept = {shown_name(runtime.cwd, path): why for path, why in sorted(restored.kept.items())}
    lines = [*_some(lines), *_gaps("left alone", kept)]
    lines += [f"what commands changed stays: {_PRUNED}"] * restored.pruned
    return [f"  {printable(line)}" for line in lines]


def _gaps(heading: str, reasons: Mapping[str, str]) -> list[str]:
    names = _some([f"{name} ({why})" for name, why in reasons.items()])
    return [f"{heading}: {', '.join(names)}"] if names else []


def _some(items: Sequence[str]) -> list[str]:
    more = len(items) - _LISTED
    return [*items[:_LISTED], *([f"and {more} more"] if more > 0 else [])]


def _lacks_records(runtime: Runtime, move: Move, messages: Sequence[Message]) -> bool:
    folder = changes_dir(runtime.session.sidecar)
    if any(at.suffix != ".json" for key in move.turns for at in (folder / key).glob("*")):
        return False
    results = (each for each in messages if each.role == TOOL_RESPONSE)
    return any(
        split_result(each.content)[0] in WRITERS and facts_of(each).status == "ok"
        for each in results
    )


async def diff(runtime: Runtime, arguments: str) -> str:
    if (whole := arguments.lower() == "all") != bool(arguments):
        raise UsageError("usage: /diff [all]")
    if not (keys := list(turn_starts(runtime.session.messages))):
        return "no turn yet"
    folders = [changes_dir(runtime.session.sidecar) / key for key in (keys if whole else keys[-1:])]
    config = runtime.config
    found = await in_thread(lambda: describe_changes(folders, runtime.cwd, config, whole=whole))
    text = "".join(file["diff"] for file in found["files"]).removesuffix("\n")
    lines = [text or f"the {'session' if whole else 'last turn'} changed no file"]
    lines += _gaps("left out", found["left_out"])
    return "\n".join(lines + [f"some changes are missing: {_PRUNED}"] * found["pruned"])
