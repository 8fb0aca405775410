"""What a worker tells its front ends. As JSON, an event is its fields plus `type`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True)
class Event:
    """The base of all events. Their fields hold JSON values only.

    Later releases may add fields and kinds of event. Subclasses behave like frozen dataclasses, but
    aren't: creating that many dataclasses would add a tenth to a worker's start-up time.
    """

    type: ClassVar[str]
    __match_args__: ClassVar[tuple[str, ...]]
    _kinds: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, name: str) -> None:
        cls.type, Event._kinds[name] = name, cls
        cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[misc]

    def __init__(self, *values: Any, **named: Any) -> None:
        names, defaults = self.__match_args__, vars(self.__class__)
        given = dict(zip(names[: len(values)], values, strict=True), **named)
        try:
            for name in names:
                vars(self)[name] = given.pop(name) if name in given else defaults[name]
        except KeyError as missing:
            raise TypeError(f"{self.type} needs {missing}") from None
        if given:
            raise TypeError(f"{self.type} has no {', '.join(given)}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an event can't be changed")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{self.__class__.__name__}({fields})"

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type, **vars(self)}


EventSink = Callable[[Event], None]


def from_json(data: Mapping[str, Any]) -> Event | None:
    """The event in `data`, or None for a kind that this version doesn't know."""
    kind = Event._kinds.get(data.get("type", ""))
    if kind is None:
        return None
    event: Event = kind(**{name: data[name] for name in kind.__match_args__ if name in data})
    return event


class Attached(Event, name="attached"):
    """The first event of every stream. The running turn's events so far follow it."""

    session_id: str
    cwd: str
    running: bool
    # Everything that `StatusChanged` has set.
    status: Mapping[str, Any]
    # Each session command's name (with its slash), usage and description.
    commands: Sequence[Mapping[str, str]]
    # The last exchanges before the running turn, as role and text.
    recent: Sequence[Mapping[str, str]]
    # Pass this as `before` in a history request to get the messages that precede this stream.
    history_end: int | None = None
    # The ids of the messages and commands that wait or run, with "*" if a turn is running.
    unfinished: Sequence[str] = ()


class StatusChanged(Event, name="status_changed"):
    """New values for the status line; null removes one. See docs/scripting.md for the keys."""

    values: Mapping[str, Any]


class TurnStarted(Event, name="turn_started"):
    turn_id: str
    # The prompt is empty when the turn continues past the step limit.
    prompt: str
    # Who started the turn: client, reminder, delegate, delegate_report or context.
    origin: str = "client"
    input_id: str | None = None
    # The message's images, in the session file's format.
    images: Sequence[Mapping[str, Any]] = ()


class InputMerged(Event, name="input_merged"):
    """A message joined the running turn."""

    text: str
    source: str | None = None
    input_id: str | None = None
    # The message's images, in the session file's format.
    images: Sequence[Mapping[str, Any]] = ()


class InputWithdrawn(Event, name="input_withdrawn"):
    """A waiting message or a queued command was taken back, and will never run."""

    input_id: str


class NoteAdded(Event, name="note_added"):
    """A note joined the history. `text` is as the model reads it."""

    text: str
    source: str | None = None


class HistoryChanged(Event, name="history_changed"):
    """Turns were taken out of the history, or put back. Whoever shows it must read it again."""


class GenerationStarted(Event, name="generation_started"):
    step: int


class TextDelta(Event, name="text_delta"):
    text: str


class ThinkingDelta(Event, name="thinking_delta"):
    text: str


class TextDiscarded(Event, name="text_discarded"):
    """The text streamed since `generation_started` is not part of the answer."""

    # Why: retry (the stream broke), thinking (the text proved to be reasoning) or cut (the reply
    # was interrupted).
    reason: str


class Waiting(Event, name="waiting"):
    """A model call is held back. `seconds` is null when it waits for a free slot."""

    # Why: queued (the host is rate-limited or full), retrying or loading.
    reason: str
    seconds: float | None = None
    detail: str = ""


class PromptRead(Event, name="prompt_read"):
    """The server has read `tokens` of the `total` that its cache didn't hold."""

    tokens: int
    total: int


class GenerationFinished(Event, name="generation_finished"):
    """A model call returned. `step` is null for side calls: summaries, plugins, sub-calls."""

    step: int | None
    model: str
    seconds: float
    text: str = ""
    finish: str = "stop"
    # The fields of `chi.models.types.Usage` that the server reported.
    usage: Mapping[str, Any] = {}


class ToolStarted(Event, name="tool_started"):
    call_id: str
    name: str
    # The call in one line for a person: the command, the path.
    label: str
    arguments: Mapping[str, Any] | str
    step: int = 0


class OutputDelta(Event, name="output_delta"):
    """More of a running command's stdout and stderr. Very fast output is sent only in part."""

    text: str
    # The model's call that runs the command, or else the `!command` line that the user typed.
    call_id: str | None = None
    line: str | None = None


class ToolFinished(Event, name="tool_finished"):
    call_id: str
    name: str
    # ok, error, blocked or stopped
    status: str
    seconds: float
    output: str
    # A unified diff, from `write` and `edit`.
    diff: str | None = None
    # Set for a command that ran. The status is ok whatever this code is.
    exit_code: int | None = None
    # True if `output` was cut short.
    cut: bool = False
    images: Sequence[Mapping[str, Any]] = ()
    # How many lines a command wrote, and the files that hold what `output` leaves out.
    lines: int | None = None
    saved: Sequence[str] = ()


class QuestionAsked(Event, name="question_asked"):
    # The question as the session file's `pending_question` holds it. `Question.from_json` reads it.
    question: Mapping[str, Any]


class QuestionClosed(Event, name="question_closed"):
    question_id: str
    selected: Sequence[str] = ()
    text: str = ""


class Notice(Event, name="notice"):
    text: str
    # info, warning or error
    level: str = "info"
    # The bundle that sent the notice, if one did.
    source: str | None = None
    # Marks the notices that a program may want to recognize: recap, empty_answer or
    # guardrails_broken.
    kind: str | None = None


class Card(Event, name="card"):
    """A titled note with actions, each a label and a session command. An id can be reused."""

    id: str
    title: str
    body: str = ""
    actions: Sequence[Mapping[str, str]] = ()
    level: str = "info"
    source: str | None = None


class Progress(Event, name="progress"):
    """The newest state of one node in a live tree."""

    id: str
    parent: str | None
    label: str
    # running, done or error
    state: str = "running"
    # Short facts shown after the label: phase, model, tokens.
    detail: str = ""

    @property
    def is_plugin_init(self) -> bool:
        return self.id.startswith("init-")


class CommandFinished(Event, name="command_finished"):
    line: str
    text: str
    failed: bool = False
    # Set when front ends should move to another session, as after `/fork`.
    switch_to: str | None = None
    # Set when the command started a turn: its input's id, or `*`.
    follows: str | None = None
    # The message that `/rewind` removed, to go back into the input box of whoever ran it.
    draft: str | None = None
    # The id that the sender gave the command, if any.
    command_id: str | None = None


class TurnEnded(Event, name="turn_ended"):
    """A turn is over, and is saved on disk."""

    turn_id: str
    # answered, failed, canceled, no_answer, limit or not_continued
    status: str
    seconds: float
    text: str = ""
    # Why the turn failed or was canceled.
    reason: str = ""
    error_kind: str | None = None
    cancel_reason: str | None = None
    stopped_by: str | None = None
    kept_steps: int = 0
    # Messages of a rolled-back turn, handed back to their senders.
    returned: Sequence[str] = ()
    # The answer as a plugin presents it, if one does.
    display: str | None = None
    # What chi saw the turn do; `chi.core.work.Work.from_json` reads it.
    work: Mapping[str, Any] = {}


class WorkerLeft(Event, name="worker_left"):
    """The last event of a stream."""

    # Why: idle, stopped, terminated, restart, exit or error. Also behind, when this client stopped
    # reading, and gone, when the worker died without saying so.
    reason: str
    detail: str = ""
