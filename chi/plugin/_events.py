"""What a hook is handed. Later releases may add fields and events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from chi.core.errors import UsageError
from chi.core.messages import Message, ToolCall
from chi.guardrails.verdicts import SCOPES, Targets

if TYPE_CHECKING:
    from chi.plugin._context import Context

EVENTS: dict[str, type[Event]] = {}
_SHORTCUTS = ("notify", "ask_user", "steer", "stop_turn", "stop_generation")


class Event:
    """Also has `notify`, `ask_user`, `steer`, `stop_turn` and `stop_generation`, as `ctx` does."""

    name: ClassVar[str]
    context: Context

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        EVENTS[name] = cls

    def __init__(self, context: Context, **fields: Any) -> None:
        vars(self).update(fields, context=context)

    @property
    def session_id(self) -> str | None:
        return self.context.session_id

    @property
    def messages(self) -> Sequence[Message]:
        return self.context.messages

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _SHORTCUTS:
                return getattr(self.context, name)
            raise AttributeError(f"the {self.name} event has no {name!r}")


class SessionStart(Event, name="session_start"):
    """Before the first turn that this process runs."""


class BeforeTurn(Event, name="before_turn"):
    prompt: str
    # client, reminder, delegate, delegate_report or context
    origin: str


class BeforeGeneration(Event, name="before_generation"):
    iteration: int


class GenerationProgress(Event, name="generation_progress"):
    """While a reply streams: after 2,000 new characters or a second, whichever comes first."""

    iteration: int
    # What is new since the last of these events.
    thinking: str
    text: str
    # Totals for this reply.
    thinking_chars: int
    text_chars: int
    elapsed_ms: int


class AfterGeneration(Event, name="after_generation"):
    iteration: int
    # The reply's text.
    response: str
    thinking: str
    tool_calls: Sequence[ToolCall]


class _ToolEvent(Event, name=""):
    iteration: int
    call: ToolCall

    @property
    def tool(self) -> str:
        return self.call.name

    @property
    def params(self) -> Mapping[str, Any]:
        """The call's arguments."""
        return {} if isinstance(self.call.arguments, str) else self.call.arguments


del EVENTS[""]


class BeforeToolCall(_ToolEvent, name="before_tool_call"):
    """Assign `call`, or use `rewrite`, to change what runs. The guardrails judge the result."""

    _targets: Callable[[ToolCall], Targets]
    _earlier: tuple[str, ...] = ()
    _votes: tuple[tuple[str, str, str, Sequence[str] | None], ...] = ()
    _max_chars: int | None = None
    _prefaces: tuple[str, ...] = ()

    @property
    def targets(self) -> Targets:
        return self._targets(self.call)

    @property
    def guardrail(self) -> str:
        """The strictest vote that hooks have cast so far: allow, ask or deny."""
        verdicts = {*self._earlier, *(vote[0] for vote in self._votes)}
        return next((verdict for verdict in ("deny", "ask") if verdict in verdicts), "allow")

    def deny(self, reason: str, advice: str = "") -> None:
        """Refuse the call. The model reads `reason`, then `advice`."""
        self._votes += (("deny", str(reason), str(advice), None),)

    def ask(self, reason: str, scopes: Sequence[str] | None = None) -> None:
        """Ask the user first. `scopes` limits the approvals on offer: once, session, repo, rule."""
        if not set(scopes or ()) <= set(SCOPES):
            raise UsageError(f"scopes must be a list out of {', '.join(SCOPES)}, not {scopes!r}")
        self._votes += (("ask", str(reason), "", scopes),)

    def rewrite(self, **arguments: Any) -> None:
        """Run the call with these arguments changed."""
        self.call = ToolCall(self.call.id, self.tool, {**self.params, **arguments})

    def preface(self, text: str) -> None:
        """Start this call's result with a line of `text`."""
        self._prefaces += (str(text),)

    def limit_output(self, chars: int) -> None:
        """Cut this call's result at `chars`, if that is below `max_tool_output_chars`."""
        self._max_chars = max(1, min(int(chars), self._max_chars or int(chars)))


class AfterToolCall(_ToolEvent, name="after_tool_call"):
    output: str
    # ok, error, blocked or stopped
    status: str
    # From a command that ran; its status is ok whatever the code.
    exit_code: int | None = None
    # `output` is less than the tool had to give.
    cut: bool = False


class AfterTurn(Event, name="after_turn"):
    """After a turn that completed or was canceled; not after one that failed."""

    # completed or canceled
    status: str
    # The answer as earlier hooks presented it; empty if the turn ended without one.
    display: str = ""
    _display: str | None = None

    def present(self, text: str) -> None:
        """Save `text` beside the answer as its `display`. The model never sees it."""
        self.display = self._display = str(text)


class SessionEnd(Event, name="session_end"):
    """After every `after_turn`, since a session may be left at any of them."""
