"""`chi note`."""

from __future__ import annotations

from functools import partial

import click

from chi.cli.options import session_argument
from chi.cli.piped import read_note
from chi.cli.targets import for_each_session
from chi.client.session import SessionClient
from chi.core.errors import SessionBusyError, SessionError, UsageError
from chi.core.paths import in_test_run
from chi.core.text import one_line, plural
from chi.sessions.inbox import MAX_NOTE_BYTES, Note, note_files
from chi.sessions.sidecar import Sidecar


@click.command("note", epilog='Example: chi note --source ci -m "main is green again" 3f2a')
@session_argument("ids", "[ID]...", nargs=-1)
@click.option("-m", "--message", metavar="TEXT", help="The note; else it is read from stdin.")
@click.option("--source", default="cli", metavar="NAME", help="Who it is from.")
@click.option("--all", "everyone", is_flag=True, help="Every live worker, in any project.")
def command(ids: tuple[str, ...], message: str | None, source: str, everyone: bool) -> int:
    """Give sessions a note to read with their next turn. It starts no turn and no worker."""
    if bool(ids) == everyone:
        raise UsageError("give session ids, or --all")
    source = one_line(source, 80)
    if source.lower() in ("", "broadcast"):
        raise UsageError(f"--source can't be {source!r}")
    text = read_note("chi note", message, MAX_NOTE_BYTES)
    act, ids = partial(_leave, note=Note(text, source)), ids or tuple(_live_sessions())
    return for_each_session("chi note", ids, act, SessionBusyError)


def _live_sessions() -> list[str]:
    from chi.client.listing import Query, select

    query = Query(live=True, archived=True, tests=in_test_run())
    live = [one.id for one in select(query)[0]]
    if not live:
        raise SessionError("no session has a live worker; name one by its id")
    return live


def _leave(sidecar: Sidecar, note: Note) -> str:
    if SessionClient(sidecar).leave_note(note):
        return f"{sidecar.short_id}  queued: its worker adds it within a few seconds"
    queued = plural(len(note_files(sidecar)), "note")
    return f"{sidecar.short_id}  waits for the session's next start ({queued} queued)"
