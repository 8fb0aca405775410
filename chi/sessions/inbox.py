"""The folders `input/` and `notes/`, where any program can leave something for a session."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.errors import ChiError, UsageError
from chi.core.files import decode_text, to_json, write_atomic
from chi.core.ids import new_id
from chi.core.stamps import now, queue_stamp
from chi.core.text import well_formed
from chi.sessions.sidecar import Sidecar, names_in

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_NOTE_BYTES = 256 * 1024
# An input whose id starts so is taken only once, however long ago that was.
KEYED = "key-"
# Escapes can make JSON six times as large as its text.
_MAX_FILE_BYTES = 7 * MAX_MESSAGE_BYTES
_ORIGINS = ("client", "reminder", "delegate", "delegate_report", "context")
_NOT_HUMAN = ("delegate:", "child:", "context:", "plugin", "system:")


def keyed_id(key: str) -> str:
    """Derive a message's id from its `--key`. The worker runs no id twice."""
    from hashlib import sha256

    return KEYED + sha256(well_formed(key).encode()).hexdigest()[:32]


class Input:
    """A message for a session, or a command that waits for its turn.

    This is not a dataclass, because importing that module would add 5% to the time of `chi send`.
    """

    def __init__(
        self,
        prompt: str,
        client_id: str | None = None,
        source: str | None = None,
        origin: str = "client",
        queue: bool = False,
        images: Sequence[Mapping[str, Any]] = (),
        key: str | None = None,
        schema: Any = None,
        no_interrupt: bool = False,
        id: str | None = None,
        foreign: bool = False,
        typed: str | None = None,
        corrects: str | None = None,
        command_by: str | None = None,
    ) -> None:
        self.prompt, self.client_id = prompt, client_id
        # If the message joins a running turn, it is stored with this `source`.
        self.source, self.origin = source, origin
        # True if the message waits for a turn of its own, rather than joining a running one.
        self.queue = queue
        # References to the message's images, as JSON.
        self.images = images
        self.key, self.schema, self.no_interrupt = key, schema, no_interrupt
        self.id = keyed_id(key) if key is not None else id or new_id()
        # True if the message came from a file that another program wrote.
        self.foreign = foreign
        # What the sender typed, if a template or attached files made `prompt` differ from it.
        self.typed = typed
        # The id of the rolled-back message that this one replaces.
        self.corrects = corrects
        # Who gave the command, `person` or `program`. It is None for a message.
        self.command_by = command_by

    def with_changes(self, **changes: Any) -> Input:
        return Input(**vars(self) | changes)

    @property
    def human(self) -> bool:
        return self.origin == "client" and not (self.client_id or "").startswith(_NOT_HUMAN)

    @property
    def needs_own_turn(self) -> bool:
        """Whether the message can't join a running turn.

        samagotchi gives images a turn of their own, so a file in its format gets one too.
        """
        return self.queue or self.schema is not None or (self.foreign and bool(self.images))

    def to_json(self) -> dict[str, Any]:
        usual = vars(Input("", foreign=self.foreign))
        unusual = {name: value for name, value in vars(self).items() if value != usual[name]}
        return {"prompt": self.prompt} | unusual

    @classmethod
    def from_json(cls, data: Mapping[str, Any], fallback_id: str) -> Input:
        images = data.get("images") or ()
        if not isinstance(images, list | tuple) or not all(isinstance(i, dict) for i in images):
            raise ValueError("`images` must be a list of objects")
        return cls(
            _text(data, "prompt", MAX_MESSAGE_BYTES),
            _optional(data, "client_id"),
            _optional(data, "source"),
            data["origin"] if data.get("origin") in _ORIGINS else "client",
            bool(data.get("queue")),
            tuple(images),
            _optional(data, "key"),
            data.get("schema"),
            bool(data.get("no_interrupt")),
            _optional(data, "id") or _optional(data, "enqueued_id") or fallback_id,
            foreign="id" not in data,
            typed=_optional(data, "typed"),
            corrects=_optional(data, "corrects"),
            command_by=_optional(data, "command_by"),
        )


class Note(NamedTuple):
    text: str
    source: str = "cli"
    from_session: str | None = None
    from_cwd: str | None = None
    context_source: str | None = None
    created_at: str | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Note:
        source, *rest = (_optional(data, key) for key in cls._fields[1:])
        return cls(_text(data, "text", MAX_NOTE_BYTES), source or "cli", *rest)


def checked_text(text: str) -> str:
    """Strip a message's text, and refuse it if it is empty or too large."""
    check_size(text, MAX_MESSAGE_BYTES, "message")
    if not (text := text.strip()):
        raise UsageError("the message is empty")
    return text


def check_size(text: str, limit: int, noun: str) -> None:
    if len(text) > limit or len(text.encode(errors="replace")) > limit:
        raise too_large(limit, noun)


def too_large(limit: int, noun: str) -> ChiError:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return ChiError(
        f"the {noun} is over the limit of {size}; to ask about a large input, "
        "use chi rlm -m QUESTION FILE"
    )


def put_input(sidecar: Sidecar, message: Input) -> Path:
    """Queue a message. Once this returns, it is on disk and counts as accepted."""
    check_size(message.prompt, MAX_MESSAGE_BYTES, "message")
    while True:
        path = sidecar.input / f"{_next_stamp(sidecar.input)}.json"
        # With a coarse clock two senders can pick the same name, so try again if it is taken.
        if write_atomic(path, to_json(message.to_json()), replace=False):
            return path


def _next_stamp(queue: Path) -> str:
    """A name that sorts after all that wait in `queue`, even if the clock has gone back."""
    stamp = queue_stamp()
    waiting = (name[: len(stamp)] for name in names_in(queue))
    last = max((name for name in waiting if name.isascii() and name.isdigit()), default="")
    return stamp if stamp > last else str(int(last) + 1)


def put_first_input(sidecar: Sidecar, message: Input) -> None:
    """Queue a message ahead of all others. A second call replaces the first message."""
    write_atomic(sidecar.input / "0.json", to_json(message.to_json()))


def put_note(sidecar: Sidecar, note: Note) -> Path:
    check_size(note.text, MAX_NOTE_BYTES, "note")
    data = note._replace(created_at=note.created_at or now())._asdict()
    path = sidecar.notes / f"{_next_stamp(sidecar.notes)}-{os.urandom(3).hex()}.json"
    write_atomic(path, to_json({key: value for key, value in data.items() if value is not None}))
    return path


def input_files(sidecar: Sidecar) -> list[Path]:
    return [sidecar.input / name for name in names_in(sidecar.input) if name.endswith(".json")]


def waiting_inputs(sidecar: Sidecar) -> list[Input]:
    """For a reader. The worker has its own mailbox, which also reports files that it can't use."""
    found = []
    for path in input_files(sidecar):
        with suppress(OSError, ValueError):
            found.append(read_input(path))
    return found


def remove_input(sidecar: Sidecar, input_id: str) -> Input | None:
    """Delete a waiting input and return it. Call this only while no worker can start."""
    for path in input_files(sidecar):
        with suppress(OSError, ValueError):
            if (found := read_input(path)).id == input_id:
                path.unlink()
                return found
    return None


def note_files(sidecar: Sidecar) -> list[Path]:
    """List the waiting notes, including any that a samagotchi worker claimed and never finished."""
    names = names_in(sidecar.notes)
    return [sidecar.notes / name for name in names if name.endswith((".json", ".processing"))]


def read_input(path: Path) -> Input:
    """Read a message file.

    Raises `ValueError` or `OSError` if it is bad, or still being written.
    """
    stat = path.stat()
    # The default id includes the file's time, as a program may reuse a name for a new message.
    return Input.from_json(_read(path), f"{path.stem}-{stat.st_mtime_ns}")


def read_note(path: Path) -> Note:
    return Note.from_json(_read(path))


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_FILE_BYTES or not path.is_file():
        raise ValueError("it is too large, or not a regular file")
    try:
        data = json.loads(decode_text(path.read_bytes()))
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(data, dict):
        raise ValueError("it is not a JSON object")
    return data


def _text(data: Mapping[str, Any], key: str, limit: int) -> str:
    text = _optional(data, key) or ""
    if not text.strip():
        raise ValueError(f"it has no `{key}` text")
    if len(text.encode()) > limit:
        raise ValueError(f"its `{key}` is over {limit} bytes")
    return text


def _optional(data: Mapping[str, Any], key: str) -> str | None:
    value = data.get(key)
    return well_formed(value) if isinstance(value, str) else None
