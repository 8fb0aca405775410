"""The points in a turn at which features and plugins may look, wait or interfere."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from chi.core.messages import Message, ToolCall
from chi.engine.tool import Tool, ToolResult
from chi.guardrails.verdicts import Vote
from chi.models.types import ModelInfo, Reply, Request
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult


@dataclass
class BeforeTurn:
    """The prompt is in the history, and no request has been made."""

    prompt: str
    origin: str
    has_images: bool = False
    # The JSON Schema that the answer must fit.
    schema: Any = None


@dataclass
class BeforeGeneration:
    step: int


@dataclass
class LeadStep:
    """A handler may set `reply` to calls or an answer of its own. The model is then not asked."""

    step: int
    reply: Reply | None = None


@dataclass
class FitModel:
    """A request is about to be built. A handler may suit the tools and the prompt to its model."""

    info: ModelInfo


@dataclass
class BeforeRequest:
    """A handler may replace `request`, without making it larger."""

    step: int
    request: Request


@dataclass
class AfterGeneration:
    step: int
    reply: Reply


class ReviewReply(NamedTuple):
    """A step made no call. The first `Verdict` stands; with none, `text` is the answer."""

    step: int
    # Empty if the model said nothing, or was cut for `cut_reason`.
    text: str
    # Whether the limit on output tokens cut the reply short.
    truncated: bool
    cut_reason: str


class AskAgain(NamedTuple):
    note: Message

    @classmethod
    def saying(cls, text: str) -> AskAgain:
        return cls(turn_note(text, retry_nudge=True))


Verdict = TurnResult | AskAgain


@dataclass
class BeforeToolCall:
    """A handler may replace `call` or add a vote. The guardrails see the result."""

    step: int
    call: ToolCall
    tool: Tool
    votes: list[Vote] = field(default_factory=list)
    # A lower cap on this call's output.
    max_chars: int | None = None
    # Changes the tool's result before it is stored.
    reword: Callable[[ToolResult], ToolResult] | None = None


@dataclass
class BeforeChange:
    """A call that may change files has been allowed, and runs next."""

    call: ToolCall
    # A handler may stop the call after all, and answer it with this.
    refusal: ToolResult | None = None


@dataclass
class BeforeResult:
    """A call has run, and its result is stored next."""

    call: ToolCall
    result: ToolResult
    # A handler may add texts, which the model reads after the result.
    notes: list[str] = field(default_factory=list)


@dataclass
class AfterToolCall:
    step: int
    call: ToolCall
    result: ToolResult


@dataclass
class TurnEnding:
    """Just before the final save, so changes to the session are saved with the turn."""

    turn_id: str
    status: str
    rolled_back: bool
    # A handler sets this to the turn's work record, as JSON.
    work: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class AfterTurn:
    """The turn is saved and its clients have heard; `outcome` is what a waiter gets."""

    turn_id: str
    origin: str
    # Whether a person sent its prompt.
    human: bool
    rolled_back: bool
    outcome: Mapping[str, Any]


class PersonArrived:
    """A front end with a person at it has attached."""


@dataclass
class SettingsLent:
    """A front end adds to a bundle's settings, for this worker alone. They may hold secrets.

    With none to add, the bundle is loaded anew from the settings as they now are.
    """

    bundle: str
    settings: dict[str, Any]


@dataclass
class WorkerLeaving:
    reason: str


Point = TypeVar("Point")
Method = Callable[[Any, Point], Awaitable[Any]]


class Hook(NamedTuple):
    point: type
    method: Method[Any]
    priority: int


def on(point: type[Point], priority: int = 100) -> Callable[[Method[Point]], Hook]:
    """`@on(BeforeTurn)` above a feature's method runs it at that point."""
    return lambda method: Hook(point, method, priority)


class Hooks:
    def __init__(self) -> None:
        self._handlers: dict[type, list[tuple[int, Callable[[Any], Awaitable[Any]]]]] = {}

    def on(
        self, point: type[Point], handler: Callable[[Point], Awaitable[Any]], priority: int = 100
    ) -> Callable[[], None]:
        """Run `handler` at `point`, lowest priority first. Returns what removes it."""
        handlers = self._handlers.setdefault(point, [])
        entry = (priority, handler)
        handlers.append(entry)
        handlers.sort(key=lambda pair: pair[0])
        return lambda: handlers.remove(entry)

    async def fire(self, point: object) -> None:
        """A handler's exception fails the turn, so the plugin loader catches those of plugins."""
        for _, handler in tuple(self._handlers.get(type(point), ())):
            await handler(point)

    async def decide(self, point: ReviewReply) -> Verdict | None:
        for _, handler in tuple(self._handlers.get(ReviewReply, ())):
            verdict: Verdict | None = await handler(point)
            if verdict:
                return verdict
        return None
