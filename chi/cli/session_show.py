"""`chi sessions show`."""

from __future__ import annotations

import re
from collections.abc import Iterator

import click

from chi.cli.options import format_option, session_argument
from chi.cli.output import say, say_json
from chi.core.files import to_json
from chi.core.messages import MODEL, TOOL_RESPONSE, USER
from chi.sessions import store
from chi.sessions.notes import noted_failure
from chi.sessions.record import Record

_SPEAKERS = {USER: "User", MODEL: "Model", TOOL_RESPONSE: "Tool result"}


@click.command("show", epilog="Example: chi sessions show 3f2a --format markdown > chat.md")
@session_argument()
@format_option("text", "markdown", "json")
def show(session_id: str, style: str) -> None:
    """Print a session's conversation, a running turn included."""
    record = store.load(store.resolve(session_id))
    if style == "json":
        say_json(record.to_json())
        return
    facts = f"{record.id} · {record.model_name} · {record.working_directory} · {record.updated_at}"
    parts = [facts] if style == "text" else [f"# {record.first_preview or 'Session'}", facts]
    for speaker, text, verbatim in _entries(record):
        if style == "text":
            parts.append(f"{speaker}:\n{text}")
        else:
            parts.append(f"## {speaker}\n\n{_fenced(text) if verbatim else text}")
    say("\n\n".join(parts))


def _entries(record: Record) -> Iterator[tuple[str, str, bool]]:
    """Who speaks, what they say, and whether that is program text."""
    for message in record.messages:
        speaker = "Note" if message.kind == "note" else _SPEAKERS.get(message.role)
        images = [f"[image {image.name or image.file}]" for image in message.images]
        if speaker and (text := "\n".join([message.content.rstrip(), *images]).strip("\n")):
            yield speaker, text, message.role == TOOL_RESPONSE
        for call in message.tool_calls:
            yield "Tool call", f"{call.name} {to_json(call.arguments)}", True
    outcome = (record.last_turn or {}).get("outcome")
    if outcome in ("failed", "canceled") and record.status != "running":
        why = record.chi.get("last_receipt", {}).get("reason") or noted_failure(record.messages)
        yield "Last turn", f"{outcome}: {why}" if why else outcome, False


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
