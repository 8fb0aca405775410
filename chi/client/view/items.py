"""The items of a transcript, and changes to them. In JSON, an item is its fields plus `type`.

The text is raw, as users, models and tools wrote it, so a front end must escape it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chi.core.text import one_line

Json = Mapping[str, Any]

_LABEL_WIDTH = 200
_LABEL_ARGUMENTS = ("command", "pattern", "path", "url", "query")
_CALL_KINDS = {
    "read": ("read", "memory_read", "context_read"),
    "edit": ("write", "edit"),
    "search": ("grep", "glob", "memory_search", "recall_history"),
    "execute": ("execute", "task_create"),
    "fetch": ("web_fetch",),
}


@dataclass(frozen=True)
class _Item:
    # The id is unique in the session. Prompts, answers and calls keep it when read from disk.
    id: str

    def to_json(self) -> dict[str, Any]:
        return {"type": type(self).__name__.lower(), **vars(self)}


@dataclass(frozen=True)
class Prompt(_Item):
    text: str
    # None means the user. Other senders are `reminder`, `delegate_report` or a plugin's name.
    sender: str | None = None
    # True if the prompt joined a turn that was already running.
    joined: bool = False
    # Each image has `file`, relative to the session's folder, and may have `name` and `mime`.
    images: tuple[Json, ...] = ()
    # The id that the sender gave the input. It is not stored.
    input_id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Thinking(_Item):
    text: str
    streaming: bool = False


@dataclass(frozen=True)
class Answer(_Item):
    """The text that the model wrote in one step. The turn's answer is the last of these."""

    text: str
    streaming: bool = False
    # Why the text was discarded: retry, thinking or cut. It is then removed from the transcript,
    # and its id may be used again.
    dropped: str | None = None
    # Text that a plugin wants the web page to show instead, such as the answer with links.
    display: str | None = None


@dataclass(frozen=True)
class Call(_Item):
    name: str
    # read, edit, search, execute, fetch or other
    kind: str = "other"
    label: str = ""
    # The paths as the model gave them, absolute or relative to the session's folder.
    paths: tuple[str, ...] = ()
    # This is a string if the model sent no JSON object, and None if only the result is known.
    arguments: Json | str | None = None
    # Calls that the model made together share a step number.
    step: int = 0
    # running, ok, error, blocked or stopped
    status: str = "running"
    exit_code: int | None = None
    seconds: float | None = None
    # This is None until the call has a result.
    output: str | None = None
    cut: bool = False
    diff: str | None = None
    images: tuple[Json, ...] = ()
    # How many lines a command wrote, and the files that hold what `output` leaves out.
    lines: int | None = None
    saved: tuple[str, ...] = ()
    # What a command has printed so far. The result replaces it, unless the call was stopped.
    text: str = ""

    @classmethod
    def begun(
        cls, id: str, step: int, name: str, arguments: Json | str | None, label: str | None = None
    ) -> Call:
        """Create a running call. Without a `label`, the most telling argument is used."""
        given = arguments if isinstance(arguments, Mapping) else {}
        if label is None:
            values = (*map(given.get, _LABEL_ARGUMENTS), *given.values())
            label = one_line(next((v for v in values if isinstance(v, str)), ""), _LABEL_WIDTH)
        kind = next((kind for kind, names in _CALL_KINDS.items() if name in names), "other")
        paths = (path,) if isinstance(path := given.get("path"), str) and path else ()
        return cls(id, name, kind, label, paths, arguments, step)

    @property
    def failed(self) -> bool:
        """Whether to show the call as failed, which includes a non-zero exit code."""
        return self.status == "error" or bool(self.exit_code)


@dataclass(frozen=True)
class Question(_Item):
    # This is in the form that `chi.core.questions.Question.from_json` reads.
    question: Json = field(default_factory=dict)
    # open, closed, or interrupted when its worker left
    state: str = "open"
    selected: tuple[str, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class Notice(_Item):
    """A notice. Only notes that were given to the model are stored, so only they are reloaded."""

    text: str
    # info, warning or error
    level: str = "info"
    source: str | None = None
    # The `kind` of the `Notice` event.
    kind: str | None = None


@dataclass(frozen=True)
class Card(_Item):
    title: str
    body: str = ""
    # Each action has a `label` and a session `command`.
    actions: tuple[Mapping[str, str], ...] = ()
    level: str = "info"
    source: str | None = None


@dataclass(frozen=True)
class Progress(_Item):
    """One node of a tree; `chi.core.progress.ProgressTree` arranges them."""

    parent: str | None
    label: str
    # running, done, error, or interrupted when its worker left
    state: str = "running"
    detail: str = ""


@dataclass(frozen=True)
class Command(_Item):
    """A command and its output. Only `!commands` are stored, so only they are reloaded."""

    line: str
    text: str
    failed: bool = False
    # True while a `!command` runs. `text` is then its output so far.
    running: bool = False


@dataclass(frozen=True)
class Plan(_Item):
    """The session's list of steps. `steps` is empty while there is no plan."""

    # True in plan mode, where the model may only read until the user lets it start.
    planning: bool = False
    steps: tuple[str, ...] = ()
    # How many of the steps are finished.
    done: int = 0


@dataclass(frozen=True)
class Ending(_Item):
    """How a turn ended. In a stored session, only the last turn has this item."""

    # answered, failed, canceled, no_answer, limit or not_continued
    status: str
    seconds: float = 0
    reason: str = ""
    error_kind: str | None = None
    cancel_reason: str | None = None
    stopped_by: str | None = None
    kept_steps: int = 0
    # True if the turn was removed from the history, and its messages returned to their senders.
    rolled_back: bool = False
    # A one-line summary of the turn's work, and the files that it changed.
    work: str = ""
    changed: tuple[str, ...] = ()
    # The `command` of the turn's last check, and whether it `passed`.
    check: Json | None = None


_Dialogue = Prompt | Thinking | Answer | Call | Question
Item = _Dialogue | Notice | Card | Progress | Command | Plan | Ending


class Grew(NamedTuple):
    """Text was appended to a streaming `Thinking` or `Answer`, or a running `Call` or `Command`."""

    id: str
    text: str
    # The call or command, with its output so far.
    running: Call | Command | None = None


# An item replaces the one with its id, or is the new last one. A dropped `Answer` only removes.
ItemChange = Item | Grew
