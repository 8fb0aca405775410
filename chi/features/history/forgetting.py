"""What `forget_outputs` does."""

from __future__ import annotations

from chi.core.errors import ToolError
from chi.window import batches
from chi.window.edits import edit_of
from chi.window.forget import Forgetting, read_ids, read_keep
from chi.window.window import Window


def forget_outputs(
    window: Window, cwd: str, ids: object, note: str, keep: object, restore: object
) -> str:
    spans, to_restore = read_keep(keep), read_ids(restore)
    to_forget = list(dict.fromkeys([*read_ids(ids), *spans]))
    if not (to_forget or to_restore):
        raise ToolError("forget_outputs needs ids to forget (such as t41) or to restore")
    if to_forget and not note.strip():
        raise ToolError("forget_outputs needs a note of what to carry forward")
    window.contents.sync()
    call = Forgetting(window.view.history, window.strategy.settings.protect_steps, cwd)
    for output_id in to_forget:
        call.forget(output_id, note.strip(), spans.get(output_id, ()))
    for output_id in to_restore:
        call.restore(output_id)
    freed = window.estimator.tokens(max(batches.freed(window.view, call.forgotten, tagged=True), 0))
    window.strategy.edit([*call.forgotten, *call.restored])
    window.strategy.apply_due_edits()
    return _report(call, window, freed)


def _report(call: Forgetting, window: Window, freed: int) -> str:
    lines = []
    if ids := [output.id for output, _ in call.forgotten]:
        edit = edit_of(window.view.history.outputs[ids[0]])
        state = "applied" if edit and edit.applied_at else "staged until the turn ends"
        lines.append(f"forgot {', '.join(ids)}: {state}, freeing about {freed} tokens")
    if ids := [output.id for output, _ in call.restored]:
        lines.append(f"restored {', '.join(ids)}: whole again from your next step")
    refusals = ["not done:", *call.refusals] if call.refusals else []
    return "\n".join([*(lines or ["nothing forgotten"]), *refusals])
