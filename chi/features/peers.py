"""The tools with which a session sees other sessions and leaves them notes."""

from __future__ import annotations

import os
from pathlib import Path

from chi.core import paths
from chi.core.errors import ToolError
from chi.core.text import one_line
from chi.core.threads import in_thread
from chi.engine.tool import ToolContext, tool
from chi.sessions.inbox import Note, put_note
from chi.sessions.sidecar import Sidecar, resolve

_LISTED = 20


@tool(rare=True, reads_only=True)
async def list_sessions(ctx: ToolContext, cwd: str = "") -> str:
    """Of this project; "/" for all."""
    folder = Path(os.path.realpath(ctx.runtime.cwd / os.path.expanduser(cwd)))
    own_id = ctx.runtime.session.id
    return await in_thread(lambda: _listing(folder, own_id))


@tool(rare=True, harmless=True)
async def send_note(ctx: ToolContext, session: str, text: str) -> str:
    """Starts no turn."""
    own, other = ctx.runtime.session, resolve(session.strip())
    if other.id == own.id:
        raise ToolError("that is this session; list_sessions shows the others")
    if not text.strip():
        raise ToolError("the note is empty")
    put_note(other, Note(text.strip(), "session", own.id, str(ctx.runtime.cwd)))
    return f"Note queued for session {other.short_id}. It starts no turn."


def _listing(folder: Path, own_id: str) -> str:
    from chi.sessions.listing import scan

    root = paths.project_root(folder)
    lines = []
    for each in scan().summaries:
        near = each.project == str(root) if root else Path(each.cwd).is_relative_to(folder)
        sidecar = Sidecar(each.id)
        if near and each.id != own_id and not (each.scratch or sidecar.archived):
            state = "live" if sidecar.owner() else "idle"
            about = one_line(each.last_prompt or each.preview, 80)
            where = paths.abbreviate(each.cwd)
            lines.append(f"{each.id}  {state}  {each.updated_at[:16]}  {where}  {about}")
            if len(lines) == _LISTED:
                break
    return "\n".join(lines) or "No other sessions."
