"""What an export holds, whichever its format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chi.client.mentions import split_files
from chi.client.view import items
from chi.client.view.outputs import output_lines

USER, MODEL = "User", "chi"


class Said(NamedTuple):
    speaker: str
    text: str
    # Files' names, without their text.
    attached: tuple[str, ...] = ()
    images: tuple[items.Json, ...] = ()


class Ran(NamedTuple):
    speaker: str
    name: str
    label: str
    # Empty if all went well.
    outcome: str
    output: str
    is_diff: bool = False


def parts_of(transcript: Iterable[items.Item], *, calls: bool) -> Iterator[Said | Ran]:
    """Thinking, notes and whatever else was meant for the model alone are left out."""
    for item in transcript:
        match item:
            case items.Prompt():
                typed, files = split_files(item.text)
                speaker = item.sender.replace("_", " ").capitalize() if item.sender else USER
                yield Said(speaker, typed, tuple(files), item.images)
            case items.Answer():
                yield Said(MODEL, item.text)
            case items.Command() if calls:
                yield Ran(USER, "shell", item.line[1:], "", item.text)
            case items.Call() if calls:
                outcome = f"exit {item.exit_code}" if item.exit_code else item.status
                output = item.diff or "\n".join(output_lines(item))
                given = item.arguments if isinstance(item.arguments, dict) else {}
                label = str(given.get("command") or item.label)  # A label may be cut.
                outcome = "" if outcome == "ok" else outcome
                yield Ran(MODEL, item.name, label, outcome, output.rstrip(), bool(item.diff))
