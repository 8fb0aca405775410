"""`chi sessions show` and `export`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import click

from chi.cli.options import format_option, session_argument
from chi.cli.output import say, say_json
from chi.client.view import items
from chi.client.view.stored import all_items
from chi.core.files import to_json
from chi.core.markdown import fenced
from chi.services.export.document import exported, save_export
from chi.sessions import store
from chi.sessions.tree import numbered_turns

# The speaker, the text, and whether the text is shown verbatim as code.
_Entry = tuple[str, str, bool]


@click.command("show", epilog="Example: chi sessions show 3f2a --format markdown > chat.md")
@session_argument()
@format_option("text", "markdown", "json")
def show(session_id: str, output_format: str) -> None:
    """Print a session's conversation, a running turn included."""
    record = store.load(store.resolve(session_id))
    if output_format == "json":
        say_json(record.to_json())
        return
    facts = f"{record.id} · {record.model_name} · {record.working_directory} · {record.updated_at}"
    parts = (
        [facts] if output_format == "text" else [f"# {record.first_preview or 'Session'}", facts]
    )
    for speaker, text, verbatim in _entries(all_items(record)):
        if output_format == "text":
            parts.append(f"{speaker}:\n{text}")
        else:
            parts.append(f"## {speaker}\n\n{fenced(text) if verbatim else text}")
    if output_format == "text" and len(turns := numbered_turns(record.messages)) > 1:
        parts.insert(1, "\n".join(turns))
    say("\n\n".join(parts))


def _entries(transcript: Iterable[items.Item]) -> Iterator[_Entry]:
    """Yield a transcript's entries, with each step's calls before their results."""
    for _, group in groupby(transcript, lambda item: isinstance(item, items.Call) and [item.step]):
        together = list(group)
        yield from filter(None, map(_entry, together))
        for call in together:
            if isinstance(call, items.Call) and call.output is not None:
                text = f"[{call.name}]\n{call.output}" if call.name else call.output
                yield "Tool result", _with_images(text, call.images), True


def _entry(item: items.Item) -> _Entry | None:
    match item:
        case items.Prompt() if item.joined or item.sender != "reminder":
            return "User", _with_images(item.text, item.images), False
        case items.Command():
            return "User", f"!({item.line[1:]})\n{item.text}".rstrip(), False
        case items.Answer():
            return "Model", item.text, False
        case items.Call() if item.arguments is not None:
            return "Tool call", f"{item.name} {to_json(item.arguments)}", True
        case items.Notice():
            return "Note", item.text, False
        case items.Ending(status="failed" | "canceled"):
            return "Last turn", ": ".join(filter(None, [item.status, item.reason])), False
    return None


def _with_images(text: str, images: Iterable[items.Json]) -> str:
    names = (f"[image {image.get('name') or image.get('file')}]" for image in images)
    return "\n".join([text.rstrip(), *names]).strip("\n")


@click.command("export", epilog="Example: chi sessions export 3f2a --tools -o chat.html")
@session_argument()
@click.option("-o", "--output", metavar="FILE", help="Write this new file, and not to stdout.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(("markdown", "html")),
    help="By default HTML for a FILE that ends in .html, else Markdown.",
)
@click.option("--tools/--no-tools", help="Include tool calls and their output.")
def export(session_id: str, output: str | None, output_format: str | None, tools: bool) -> None:
    """Write a conversation for others to read: Markdown, or one HTML file."""
    record = store.load(store.resolve(session_id))
    if output is None:
        say(exported(record, html=output_format == "html", calls=tools).removesuffix("\n"))
    else:
        path = Path(os.path.expanduser(output))
        save_export(
            record, path, html=output_format == "html" if output_format else None, calls=tools
        )
        say(f"exported to {output}")
