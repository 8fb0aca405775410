"""What an export holds, whichever its format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chi.client.mentions import split_files
from chi.client.view import items
from chi.client.view.outputs import output_lines

USER, MODEL = "User", "chi"


class TextPart(NamedTuple):
    speaker: str
    text: str
    # The names of the attached files, without their text.
    attached: tuple[str, ...] = ()
    images: tuple[items.Json, ...] = ()


class CallPart(NamedTuple):
    speaker: str
    name: str
    label: str
    # The exit code or status of a call that failed, or "" if it succeeded.
    outcome: str
    output: str
    is_diff: bool = False


def parts_of(transcript: Iterable[items.Item], *, calls: bool) -> Iterator[TextPart | CallPart]:
    """Yield an export's parts, without thinking, notes or anything else meant for the model."""
    for item in transcript:
        match item:
            case items.Prompt():
                typed, files = split_files(item.text)
                speaker = item.sender.replace("_", " ").capitalize() if item.sender else USER
                yield TextPart(speaker, typed, tuple(files), item.images)
            case items.Answer():
                yield TextPart(MODEL, item.text)
            case items.Command() if calls:
                yield CallPart(USER, "shell", item.line[1:], "", item.text)
            case items.Call() if calls:
                outcome = f"exit {item.exit_code}" if item.exit_code else item.status
                output = item.diff or "\n".join(output_lines(item))
                given = item.arguments if isinstance(item.arguments, dict) else {}
                # Prefer the whole command, as a label may be cut.
                label = str(given.get("command") or item.label)
                outcome = "" if outcome == "ok" else outcome
                yield CallPart(MODEL, item.name, label, outcome, output.rstrip(), bool(item.diff))
