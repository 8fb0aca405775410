"""`returned.json`: the messages of rolled-back turns, kept until they are sent again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from chi.core.files import read_json_object, storing, write_json
from chi.core.ids import new_id
from chi.sessions.inbox import MAX_MESSAGE_BYTES, Input
from chi.sessions.sidecar import Sidecar


def messages(sidecar: Sidecar) -> list[Input]:
    """Return a message for each rolled-back turn, oldest first, ready to be sent again."""
    stored, found = read_json_object(sidecar.returned).get("inputs"), []
    for data in stored if isinstance(stored, list) else ():
        with suppress(ValueError, AttributeError):
            found.append(Input.from_json(data, new_id()))
    return found


def keep(sidecar: Sidecar, inputs: Sequence[Input]) -> None:
    """A turn's inputs become one message, if they fit. It has the first one's id and schema."""
    text = "\n\n".join(one.prompt for one in inputs)
    typed = "\n\n".join(one.typed or one.prompt for one in inputs)
    images = [image for one in inputs for image in one.images]
    joined = inputs[0].with_changes(
        prompt=text, typed=None if typed == text else typed, images=images or ()
    )
    parts = [joined] if len(text.encode()) <= MAX_MESSAGE_BYTES else inputs
    fresh = [one.with_changes(key=None, queue=True) for one in parts]
    _write(sidecar, [*messages(sidecar), *fresh])


def forget(sidecar: Sidecar, taken: Input) -> None:
    """Drop the message that `taken` corrects or repeats, whether by `/retry` or typed again."""
    before, said = messages(sidecar), (taken.prompt, taken.images)
    rest = [one for one in before if one.id != taken.corrects and (one.prompt, one.images) != said]
    if rest != before:
        _write(sidecar, rest)


def _write(sidecar: Sidecar, inputs: Sequence[Input]) -> None:
    if inputs:
        write_json(sidecar.returned, {"inputs": [one.to_json() for one in inputs]})
    else:
        with storing(sidecar.returned, "remove"):
            sidecar.returned.unlink(missing_ok=True)
