"""What a transcript is made of, and how it changes. As JSON, an item is its fields plus `type`.

Text here is as users, models and tools wrote it: a front end escapes what it shows.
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
    # Unique in its session. A prompt, an answer or a call has the same one live and from disk.
    id: str

    def to_json(self) -> dict[str, Any]:
        return {"type": type(self).__name__.lower(), **vars(self)}


@dataclass(frozen=True)
class Prompt(_Item):
    text: str
    # None for the user; else reminder, delegate_report, a plugin's name and the like.
    sender: str | None = None
    # It joined a turn that was running.
    joined: bool = False
    # Each has `file`, relative to the session's folder, and may have `name` and `mime`.
    images: tuple[Json, ...] = ()
    # The id that its sender knows it by. It is not stored.
    input_id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Thinking(_Item):
    text: str
    streaming: bool = False


@dataclass(frozen=True)
class Answer(_Item):
    """What the model wrote in one step. A turn's last one is its answer."""

    text: str
    streaming: bool = False
    # Why it was taken back: retry, thinking or cut. It has then left the transcript, and its id
    # may be added anew.
    dropped: str | None = None
    # What a plugin would have a page show instead, such as the text with links.
    display: str | None = None


@dataclass(frozen=True)
class Call(_Item):
    name: str
    # read, edit, search, execute, fetch or other
    kind: str = "other"
    label: str = ""
    # As the model gave them: absolute, or relative to the session's folder.
    paths: tuple[str, ...] = ()
    # Text if the model sent no JSON object; None if only the result is known.
    arguments: Json | str | None = None
    # Calls that the model made together have the same one.
    step: int = 0
    # running, ok, error, blocked or stopped
    status: str = "running"
    exit_code: int | None = None
    seconds: float | None = None
    # None while there is no result.
    output: str | None = None
    cut: bool = False
    diff: str | None = None
    images: tuple[Json, ...] = ()
    # How many lines a command wrote, and the files that hold what `output` leaves out.
    lines: int | None = None
    saved: tuple[str, ...] = ()
    # What a command has printed so far. A result takes its place, unless the call was stopped.
    text: str = ""

    @classmethod
    def begun(
        cls, id: str, step: int, name: str, arguments: Json | str | None, label: str | None = None
    ) -> Call:
        """Without a `label`, the argument that tells most stands in."""
        given = arguments if isinstance(arguments, Mapping) else {}
        if label is None:
            values = (*map(given.get, _LABEL_ARGUMENTS), *given.values())
            label = one_line(next((v for v in values if isinstance(v, str)), ""), _LABEL_WIDTH)
        kind = next((kind for kind, names in _CALL_KINDS.items() if name in names), "other")
        paths = (path,) if isinstance(path := given.get("path"), str) and path else ()
        return cls(id, name, kind, label, paths, arguments, step)

    @property
    def failed(self) -> bool:
        """To a person, a command that exits non-zero has failed."""
        return self.status == "error" or bool(self.exit_code)


@dataclass(frozen=True)
class Question(_Item):
    # `chi.core.questions.Question.from_json` reads it.
    question: Json = field(default_factory=dict)
    # open, closed, or interrupted when its worker left
    state: str = "open"
    selected: tuple[str, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class Notice(_Item):
    """From disk, only the notes that the model was given."""

    text: str
    # info, warning or error
    level: str = "info"
    source: str | None = None
    # As in the event.
    kind: str | None = None


@dataclass(frozen=True)
class Card(_Item):
    title: str
    body: str = ""
    # Each has a `label` and a session `command`.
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
    """From disk, only the `!commands`."""

    line: str
    text: str
    failed: bool = False
    # A `!command` that has printed `text` so far.
    running: bool = False


@dataclass(frozen=True)
class Plan(_Item):
    """The session's one list of steps. It has no steps before there is a list, and after."""

    # The model may only read, until the user lets it start.
    planning: bool = False
    steps: tuple[str, ...] = ()
    # How many of the steps are finished.
    done: int = 0


@dataclass(frozen=True)
class Ending(_Item):
    """How a turn ended. From disk, only the last turn has one."""

    # answered, failed, canceled, no_answer, limit or not_continued
    status: str
    seconds: float = 0
    reason: str = ""
    error_kind: str | None = None
    cancel_reason: str | None = None
    stopped_by: str | None = None
    kept_steps: int = 0
    # The turn is not in the history, and its messages went back to their senders.
    rolled_back: bool = False
    # The work record in one line, and the files that it counts.
    work: str = ""
    changed: tuple[str, ...] = ()
    # The `command` of the turn's last check, and whether it `passed`.
    check: Json | None = None


_Spoken = Prompt | Thinking | Answer | Call | Question
Item = _Spoken | Notice | Card | Progress | Command | Plan | Ending


class Added(NamedTuple):
    """A new last item."""

    item: Item


class Grew(NamedTuple):
    """More `text` for a streaming `Thinking` or `Answer`, or a running `Call` or `Command`."""

    id: str
    text: str


class Changed(NamedTuple):
    """Takes the place of the item with its id; a dropped `Answer` only removes that item."""

    item: Item


Change = Added | Grew | Changed
