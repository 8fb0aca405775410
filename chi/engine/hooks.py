"""The points in a turn at which features and plugins can observe or intervene.

Plugins receive the `Hookable` points, so those must match docs/plugins.md.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from chi.core.errors import UsageError
from chi.core.messages import Message, ToolCall
from chi.engine.tool import Tool, ToolResult
from chi.guardrails.verdicts import ASK, DENY, SCOPES, Targets, Vote
from chi.models.types import ModelInfo, Reply, Request
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult

_FROM_CONTEXT = (
    *("session_id", "messages", "notify", "ask_user"),
    *("steer", "stop_turn", "stop_generation"),
)


@dataclass_transform()
class Hookable:
    """Exported as `chi.plugin.Event`. Each plugin's hook gets a copy with its own `context`."""

    name: ClassVar[str]
    context: Any
    session_id: str | None
    messages: Sequence[Message]

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name

    def __init__(self, *values: Any, **fields: Any) -> None:
        """Fields are optional, so that a plugin's test can leave out those it doesn't need."""
        vars(self).update(zip(type(self).__annotations__, values, strict=False), **fields)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _FROM_CONTEXT:
                return getattr(self.context, name)
            raise AttributeError(f"the {self.name} event has no {name!r}")


class BeforeTurn(Hookable, name="before_turn"):
    """The prompt is in the history, and no request has been made."""

    prompt: str
    # client, reminder, delegate, delegate_report or context
    origin: str
    has_images: bool = False
    # The JSON Schema that the answer must fit.
    schema: Any = None


class BeforeGeneration(Hookable, name="before_generation"):
    iteration: int


@dataclass
class LeadStep:
    """A handler may set `reply` to its own calls or answer, and the model is then not asked."""

    step: int
    reply: Reply | None = None


@dataclass
class AdaptToModel:
    """Fired before a request is built, so handlers can adapt tools and prompt to the model."""

    info: ModelInfo


@dataclass
class BeforeRequest:
    """A handler may replace `request`, without making it larger."""

    step: int
    request: Request


class AfterGeneration(Hookable, name="after_generation"):
    iteration: int
    reply: Reply
    # The parts of the reply that plugins may rely on.
    response: str
    thinking: str
    tool_calls: Sequence[ToolCall]


class ReviewReply(NamedTuple):
    """Fired when a step made no call. The first `Verdict` wins, or else `text` is the answer."""

    step: int
    # This is empty if the model said nothing, or was cut for `cut_reason`.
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


class _AboutCall:
    call: ToolCall

    @property
    def tool(self) -> str:
        return self.call.name

    @property
    def params(self) -> Mapping[str, Any]:
        """The call's arguments."""
        return {} if isinstance(self.call.arguments, str) else self.call.arguments


class BeforeToolCall(Hookable, _AboutCall, name="before_tool_call"):
    """Assign `call` or use `rewrite` to change the call. Guardrails check the changed call."""

    iteration: int
    call: ToolCall
    definition: Tool
    find_targets: Callable[[ToolCall], Targets]
    max_chars: int
    votes: list[Vote]
    prefaces: list[str]

    @property
    def targets(self) -> Targets:
        return self.find_targets(self.call)

    @property
    def guardrail(self) -> str:
        """The strictest vote that hooks have cast so far: allow, ask or deny."""
        verdicts = {vote.verdict for vote in self.votes}
        return next((verdict for verdict in (DENY, ASK) if verdict in verdicts), "allow")

    def deny(self, reason: str, advice: str = "") -> None:
        """Refuse the call. The model reads `reason`, then `advice`."""
        self.votes.append(Vote(DENY, str(reason), str(advice), source=f"hook {self.context.name}"))

    def ask(self, reason: str, scopes: Sequence[str] | None = None) -> None:
        """Ask the user before the call runs. `scopes` limits the kinds of approval offered."""
        if not set(scopes or ()) <= set(SCOPES):
            raise UsageError(f"scopes must be a list out of {', '.join(SCOPES)}, not {scopes!r}")
        self.votes.append(Vote(ASK, str(reason), "", scopes or SCOPES, f"hook {self.context.name}"))

    def rewrite(self, **arguments: Any) -> None:
        """Run the call with these arguments changed."""
        self.call = ToolCall(self.call.id, self.tool, {**self.params, **arguments})

    def preface(self, text: str) -> None:
        """Start this call's result with a line of `text`."""
        self.prefaces.append(str(text))

    def limit_output(self, chars: int) -> None:
        """Cut this call's result at `chars`, if that is below `max_tool_output_chars`."""
        self.max_chars = max(1, min(int(chars), self.max_chars))


@dataclass
class BeforeChange:
    """A call that may change files has been allowed, and runs next."""

    call: ToolCall
    # A handler may set this to stop the call and use it as the result.
    refusal: ToolResult | None = None


@dataclass
class BeforeResult:
    """A call has run, and its result is stored next."""

    call: ToolCall
    definition: Tool
    result: ToolResult
    # A handler may add texts, which the model reads after the result.
    notes: list[str] = field(default_factory=list)


class AfterToolCall(Hookable, _AboutCall, name="after_tool_call"):
    iteration: int
    call: ToolCall
    result: ToolResult
    # The parts of the result that plugins may rely on; see `ToolResult`.
    output: str
    status: str
    exit_code: int | None = None
    cut: bool = False


@dataclass
class TurnEnding:
    """Fired just before the final save, so changes to the session are saved with the turn."""

    turn_id: str
    status: str
    rolled_back: bool
    # A handler sets this to the turn's work record, as JSON.
    work: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class TurnSaved:
    """Fired after the turn is saved and clients are told. A waiting client gets `outcome`."""

    turn_id: str
    origin: str
    # Whether a person sent its prompt.
    human: bool
    rolled_back: bool
    outcome: Mapping[str, Any]


class PersonArrived:
    """Fired when a front end that a person is using has attached."""


@dataclass
class SettingsOverridden:
    """A front end overrides a bundle's settings for this worker only. They may hold secrets.

    Empty `settings` reload the bundle from the current config.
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
        """Run `handler` at `point`, lowest priority first. Returns a function that removes it."""
        handlers = self._handlers.setdefault(point, [])
        entry = (priority, handler)
        handlers.append(entry)
        handlers.sort(key=lambda pair: pair[0])
        return lambda: handlers.remove(entry)

    async def fire(self, point: object) -> None:
        """Run the handlers.

        An exception fails the turn, except in a plugin, which catches its own.
        """
        for _, handler in tuple(self._handlers.get(type(point), ())):
            await handler(point)

    async def decide(self, point: ReviewReply) -> Verdict | None:
        for _, handler in tuple(self._handlers.get(ReviewReply, ())):
            verdict: Verdict | None = await handler(point)
            if verdict:
                return verdict
        return None
