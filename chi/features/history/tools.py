"""The tools through which the model manages its own history. The window offers them."""

from __future__ import annotations

from functools import cache

from chi.core import paths
from chi.core.errors import ToolError
from chi.core.files import read_text
from chi.engine.tool import Tool, ToolContext, tool
from chi.window import batches
from chi.window.edits import FORGET_TOOL, edit_of
from chi.window.forget import Forgetting, read_ids, read_keep
from chi.window.recall import recall
from chi.window.window import Window
from chi.window.wording import RECALL_TOOL

_POLICY = "Tidy up between subtasks, and keep what you will still edit."


@tool(name=RECALL_TOOL, reads_only=True)
async def recall_history(ctx: ToolContext, id: str = "", query: str = "", offset: int = 0) -> str:
    """Get back what was dropped from this conversation: by id (t7, m12), or search by query."""
    entries = ctx.host.part(Window).transcript().entries
    return recall(entries, id, query, offset, ctx.max_chars)


@cache
def forget_tool(policy: str) -> Tool:
    description = read_text(paths.bundled("share") / "prompts" / "forget_outputs.md")
    listed = {"type": "array", "items": {"type": "string"}}
    properties = {
        "ids": listed | {"description": "Outputs to forget, such as t41"},
        "note": {"type": "string", "description": "Needed to forget"},
        "keep": listed | {"description": "Lines to keep of a forgotten output: t42:12-40"},
        "restore": listed | {"description": "Forgotten outputs to bring back"},
    }
    return Tool(
        _forget_outputs,
        name=FORGET_TOOL,
        description=description.strip().replace("{policy}", policy or _POLICY),
        parameters={"type": "object", "properties": properties, "additionalProperties": False},
        harmless=True,
        label=lambda arguments: " ".join(read_ids(arguments.get("ids"))),
    )


async def _forget_outputs(
    ctx: ToolContext,
    ids: object = None,
    note: str = "",
    keep: object = None,
    restore: object = None,
) -> str:
    spans, to_restore = read_keep(keep), read_ids(restore)
    to_forget = list(dict.fromkeys([*read_ids(ids), *spans]))
    if not (to_forget or to_restore):
        raise ToolError("forget_outputs needs ids to forget (such as t41) or to restore")
    if to_forget and not note.strip():
        raise ToolError("forget_outputs needs a note of what to carry forward")
    window = ctx.host.part(Window)
    window.sync()
    call = Forgetting(
        window.view.transcript, window.strategy.settings.protect_steps, str(ctx.host.cwd)
    )
    for output_id in to_forget:
        call.forget(output_id, note.strip(), spans.get(output_id, ()))
    for output_id in to_restore:
        call.restore(output_id)
    freed = window.gauge.tokens(max(batches.freed(window.view, call.forgotten, tagged=True), 0))
    window.strategy.edit([*call.forgotten, *call.restored])
    window.strategy.apply_due_edits()
    return _report(call, window, freed)


def _report(call: Forgetting, window: Window, freed: int) -> str:
    lines = []
    if ids := [output.id for output, _ in call.forgotten]:
        edit = edit_of(window.view.transcript.outputs[ids[0]])
        state = "applied" if edit and edit.applied_at else "staged until the turn ends"
        lines.append(f"forgot {', '.join(ids)}: {state}, freeing about {freed} tokens")
    if ids := [output.id for output, _ in call.restored]:
        lines.append(f"restored {', '.join(ids)}: whole again from your next step")
    refusals = ["not done:", *call.refusals] if call.refusals else []
    return "\n".join([*(lines or ["nothing forgotten"]), *refusals])
