"""What /undo, /redo and /diff do and say."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from chi.client.changes import described
from chi.core.errors import ChiError, UsageError, describe
from chi.core.text import one_line
from chi.features.undo import wording
from chi.features.undo.moving import FileMover, carry_out, is_person
from chi.features.undo.recorder import with_checkpoints
from chi.features.undo.turns import RESTORING, Move, finish_move, next_redo
from chi.runtime import Runtime
from chi.workspace.changes import turn_starts
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.store import Checkpoints

KEEP_FILES, SKIP_CHANGED, ALL = "--keep-files", "--skip-changed", "--all"


async def undo(runtime: Runtime, arguments: str) -> str:
    words = _options("undo", arguments, (KEEP_FILES, SKIP_CHANGED, ALL))
    if not (keys := list(turn_starts(runtime.session.messages))):
        raise ChiError("nothing to undo")
    move = Move(True, keys[-1:], True, KEEP_FILES not in words, SKIP_CHANGED in words, ALL in words)
    moved = await carry_out(runtime, move, "the turn", _other_options("undo"))
    verb = "undid" if moved.is_whole else "undid only in part"
    heading = f"{verb}: {one_line(moved.messages[0].content, 70)}"
    return outcome(runtime, [heading, *moved.lines, "/redo brings the turn back"], moved.is_whole)


async def redo(runtime: Runtime, arguments: str) -> str:
    words = _options("redo", arguments, (KEEP_FILES, SKIP_CHANGED, "attempt"))
    if "attempt" in words:
        return await _redo_attempt(runtime, SKIP_CHANGED in words)
    move = next_redo(runtime.session)
    if KEEP_FILES in words and not move.chat:
        raise ChiError("only files were taken back, so there are no messages to redo")
    files = move.files and KEEP_FILES not in words
    move = move._replace(files=files, skip_changed=SKIP_CHANGED in words)
    moved = await carry_out(runtime, move, "/undo", _other_options("redo"))
    verb = "redid" if moved.is_whole else "redid only in part"
    what = one_line(moved.messages[0].content, 70) if moved.messages else "the files"
    return outcome(runtime, [f"{verb}: {what}", *moved.lines], moved.is_whole)


async def _redo_attempt(runtime: Runtime, skip_changed: bool) -> str:
    move = Move(False, list(turn_starts(runtime.session.messages)), False, True, skip_changed)
    ways = f"/redo attempt {SKIP_CHANGED} leaves those, and `chi restore` has each file"
    moved = await carry_out(runtime, move, "the attempt", ways, attempt=True)
    heading = "brought back the last attempt" if moved.lines else "the last attempt is back already"
    return outcome(runtime, [heading, *moved.lines], moved.is_whole)


def _options(name: str, arguments: str, known: Sequence[str]) -> set[str]:
    if not (words := set(arguments.split())) <= set(known):
        raise UsageError(f"usage: /{name} {' '.join(f'[{option}]' for option in known)}")
    return words


def _other_options(name: str) -> str:
    return f"/{name} {SKIP_CHANGED} leaves those, and /{name} {KEEP_FILES} moves only the messages"


def outcome(runtime: Runtime, lines: Sequence[str], is_whole: bool) -> str:
    """The command's text. For a program, an incomplete undo raises instead."""
    if not is_whole and not is_person(runtime):
        raise ChiError("\n".join(lines))
    return "\n".join(lines)


def resume(runtime: Runtime) -> None:
    """Finish the move that the last owner died in."""
    session, lines = runtime.session, list[str]()
    try:
        move = Move(**session.record.kept(RESTORING))
        if move.files:
            with Checkpoints(Limits.of(runtime.config), runtime.bus.warn) as checkpoints:
                lines = FileMover(runtime, move).move(checkpoints).lines
        finish_move(session, move)
    except (ChiError, OSError, LookupError, TypeError) as error:
        session.keep(RESTORING, None)
        runtime.bus.warn(f"a restore was cut short, and can't be finished: {describe(error)}")
    else:
        session.save()
        runtime.bus.warn("\n".join(["a restore was cut short, and is now finished", *lines]))


async def diff(runtime: Runtime, arguments: str) -> str:
    if (whole := arguments.lower() == "all") != bool(arguments):
        raise UsageError("usage: /diff [all]")
    session = runtime.session
    if not (keys := list(turn_starts(session.messages))):
        return "no turn yet"
    keys = keys if whole else keys[-1:]
    describe_turns = partial(described, record=session.record, keys=keys, mask=session.mask)
    found = await with_checkpoints(runtime, describe_turns)
    lines = [file["diff"].removesuffix("\n") for file in found["files"]] + found["git"]
    left_out = [f"{name} ({why})" for name, why in found["left_out"].items()]
    unsure = [file["path"] for file in found["files"] if file.get("unsure")]
    for heading, items in (("not shown", left_out), ("someone else may have changed", unsure)):
        if items:
            lines.append(f"{heading}: {', '.join(wording.first_few(items))}")
    lines += [f"can't show the changes of {line}" for line in wording.first_few(found["unknown"])]
    lines = lines or [f"the {'session' if whole else 'last turn'} changed no file"]
    return outcome(runtime, lines, not found["unknown"])
