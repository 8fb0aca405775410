"""Applying a `write` or an `edit`, but only to content that the model or an approver has seen."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from zlib import crc32

from chi.core import paths
from chi.core.errors import StorageError, ToolError
from chi.core.files import locked
from chi.core.threads import in_thread
from chi.engine.tool import ToolResult
from chi.memory.changes import file_written
from chi.tools.files.editing import PlannedEdit, writable_content
from chi.tools.files.seen import Sighting, content_digest, last_sighting
from chi.workspace.diffs import is_whole
from chi.workspace.disk import replace_file
from chi.workspace.document import Document, split_lines

if TYPE_CHECKING:
    from chi.runtime import Runtime

# All files share this many lock files, so that none has to be cleaned up.
_LOCKS = 64
_CONTEXT_LINES = 3


class NotSeenError(ToolError):
    """The change would replace text that the model has not seen."""

    def __init__(self, problem: str, to_read: dict[str, Any]) -> None:
        super().__init__(problem)
        # The arguments of the `read` call that would show that text.
        self.to_read = to_read


async def apply_plan(
    runtime: Runtime, prepare: Callable[[], tuple[PlannedEdit, str]], approved_diff: str | None
) -> ToolResult:
    """Apply a change. `prepare` returns it and a warning; an approver saw `approved_diff`.

    Sessions that share a file, as delegates do, take turns, so that neither's edit is lost.
    """
    plan, warning = await in_thread(prepare)
    # Nothing is awaited from here on, so no cancel can come between the change and its result.
    with locked(paths.state_dir() / "locks" / f"edit-{crc32(os.fsencode(plan.path)) % _LOCKS}"):
        if writable_content(plan.path, plan.name) != plan.before:
            plan, warning = prepare()
        if approved_diff is not None and plan.diff != approved_diff:
            raise ToolError(
                f"nothing was changed: {plan.name} changed while the approval was open, and it "
                "covers only the diff that was shown. Read the file again"
            )
        approver_saw_all = approved_diff is not None and is_whole(approved_diff)
        known = _check_seen(runtime, plan, approved=approver_saw_all)
        _write(plan)
    report = plan.report + file_written(plan.path, runtime.config)
    text = "\n".join(filter(None, (report, plan.replaced, warning)))
    return ToolResult(text, diff=plan.diff or None, seen=_known_after(plan, known).of(plan.path))


def _check_seen(runtime: Runtime, plan: PlannedEdit, *, approved: bool) -> Sighting:
    """Refuse a change to unseen text. Return what the model knows of the file as it is now."""
    if not plan.before:
        return Sighting("", whole=True)
    document = Document.parse(plan.before)
    text = document.text if document else None
    unknown = Sighting(content_digest(plan.before))
    known = last_sighting(runtime.session.messages, plan.path, plan.before, text) or unknown
    is_stale = known.digest != unknown.digest
    if plan.after == plan.before or not (plan.replaces_all or plan.by_number):
        return unknown if is_stale else known
    if is_stale:
        raise ToolError(
            f"nothing was changed: {plan.name} has changed since you saw it. Read it again"
        )
    if approved:
        return known
    if plan.by_number and not known.has_lines(*plan.by_number):
        first, last = plan.by_number
        around = {"start_line": max(first - _CONTEXT_LINES, 1), "end_line": last + _CONTEXT_LINES}
        raise NotSeenError(
            f"nothing was changed: you have not seen what {plan.name} now has at line {first}.",
            {"path": plan.name} | around,
        )
    if plan.replaces_all and not (known.whole or known.has_lines(1, _line_count(plan.before))):
        raise NotSeenError(
            f"nothing was changed: {plan.name} exists, and you have not seen all of it.",
            {"path": plan.name},
        )
    return known


def _known_after(plan: PlannedEdit, known: Sighting) -> Sighting:
    digest, count = content_digest(plan.after), _line_count(plan.after)
    if plan.replaces_all:
        return Sighting(digest, [(1, count)], whole=True, own_change=True)
    lines, count_before = known.lines, _line_count(plan.before or b"")
    whole = known.whole or known.has_lines(1, count_before)
    if count != count_before:
        # The line numbers that the model knows are still right only above the change.
        above = plan.first_line - 1
        lines = [(first, min(last, above)) for first, last in lines if first <= above]
    return Sighting(digest, sorted({(first, last) for first, last in lines}), whole, True)


def _line_count(data: bytes) -> int:
    document = Document.parse(data)
    return max(len(split_lines(document.text)) if document else 0, 1)


def _write(plan: PlannedEdit) -> None:
    if plan.after != plan.before:
        try:
            replace_file(plan.path, plan.after)
        except StorageError as error:
            raise ToolError(f"{error}; nothing was changed") from error
