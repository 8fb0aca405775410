"""The `chi` that a plugin's `register` receives. It only records; `_plugin.py` applies."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, overload

from chi.core.errors import UsageError
from chi.core.text import nearest
from chi.guardrails.verdicts import Targets
from chi.plugin._calling import accepted_args
from chi.plugin._context import Context
from chi.plugin._events import EVENTS
from chi.plugin._services import Service

Function = TypeVar("Function", bound=Callable[..., Any])
Resource = TypeVar("Resource")
Arguments = Mapping[str, Any]
Section = str | Callable[..., str | None]
ON_ERROR = ("drop", "fail_closed", "log", "skip")


class ToolEntry(NamedTuple):
    function: Callable[..., Any]
    name: str
    description: str | None = None
    schema: Mapping[str, Any] | None = None
    label: str | None = None
    preview: Callable[[Arguments], str] | None = None
    targets: Callable[[Arguments], Targets] | None = None
    reads_only: bool = False


class CommandEntry(NamedTuple):
    function: Callable[..., Any]
    description: str
    usage: str
    anytime: bool
    sends: bool = False
    wraps: bool = False


class HookEntry(NamedTuple):
    function: Callable[..., Any]
    event: str
    priority: int
    on_error: str


class InitEntry(NamedTuple):
    function: Callable[..., Any]
    label: str
    provides_tools: bool
    quiet: bool
    timeout: float | None
    failed: str | None


class Chi:
    """A plugin's registry. Its methods may also be called later, from a command, hook or `init`."""

    def __init__(self, context: Context, started: list[Service[Any]]) -> None:
        self.ctx = context
        self._started = started
        self._tools: dict[str, ToolEntry] = {}
        self._commands: dict[str, CommandEntry] = {}
        self._mentions: dict[str, str] = {}
        self._hooks: list[HookEntry] = []
        self._sections: dict[str, Section] = {}
        self._inits: list[InitEntry] = []
        self._on_change: Callable[[], None] = lambda: None

    @property
    def settings(self) -> Mapping[str, Any]:
        """`bundles.<name>` of config.yml."""
        return self.ctx.settings

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(
        self,
        /,
        name: str | None = None,
        description: str | None = None,
        *,
        schema: Mapping[str, Any] | None = None,
        label: str | None = None,
        preview: Callable[[Arguments], str] | None = None,
        targets: Callable[[Arguments], Targets] | None = None,
        reads_only: bool = False,
    ) -> Callable[[Function], Function]: ...

    def tool(self, /, name: Any = None, description: str | None = None, **options: Any) -> Any:
        """Make a tool of a typed function and its docstring. A `ctx` parameter gets the context."""
        if unknown := options.keys() - ToolEntry._fields[2:]:
            raise UsageError(f"chi.tool has no option {min(unknown)!r}")

        def add(function: Function) -> Function:
            called = name if isinstance(name, str) else function.__name__
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,47}", called):
                raise UsageError(
                    f"the tool name {called!r} must start with a-z, go on with a-z, 0-9 or _, "
                    "and have at most 48 characters"
                )
            self._tools[called] = ToolEntry(function, called, description, **options)
            self._changed()
            return function

        return add(name) if callable(name) else add

    def replace_tools(self, functions: Iterable[Callable[..., Any]] = ()) -> None:
        """Replace all of this plugin's tools with `functions`."""
        self._tools = {}
        for function in functions:
            self.tool(function)
        self._changed()

    def tools_changed(self) -> None:
        """Rebuild the system prompt, including this plugin's sections."""
        self._sections = dict(self._sections)
        self._changed()

    def command(
        self,
        name: str,
        description: str | None = None,
        *,
        usage: str = "",
        anytime: bool = False,
        sends: bool = False,
        wraps: bool = False,
    ) -> Callable[[Function], Function]:
        """Add `/name`, handled by `(args: str, ctx)`. Only `anytime` ones run during a turn.

        With `sends`, what it returns is sent to the model as the user's message. With `wraps`,
        it takes the place of chi's own command, which it gets as a third argument.
        """
        if not isinstance(name, str) or not re.fullmatch(
            r"/?[a-z][a-z0-9_-]{0,47}(:[a-z0-9_.-]{1,64})?", name
        ):
            raise UsageError('a command needs a name of a-z, 0-9, - and _: @chi.command("name")')

        def add(function: Function) -> Function:
            text = description or (function.__doc__ or "").strip().partition("\n")[0]
            self._commands["/" + name.lstrip("/")] = CommandEntry(
                function, text, usage, anytime, sends, wraps
            )
            self._changed()
            return function

        return add

    def mentions(self, names: Mapping[str, str]) -> None:
        """Set what `@` completes to besides files, each with a few words about it."""
        self._mentions = dict(names)
        self._changed()

    def on(
        self, event: str, priority: int = 100, *, on_error: str | None = None
    ) -> Callable[[Function], Function]:
        """Add a hook, `(event, ctx)`. The lowest priority runs first.

        When a `before_tool_call` hook raises, the call is denied (`fail_closed`); when another
        does, the plugin is dropped (`drop`). With `log` or `skip`, chi warns or only logs.
        """
        if not isinstance(event, str) or event not in EVENTS:
            guess = nearest(str(event), list(EVENTS))
            hint = f"did you mean {guess!r}?" if guess else f"the events are {', '.join(EVENTS)}"
            raise UsageError(f"there is no event {event!r}; {hint}")
        if on_error is not None and on_error not in ON_ERROR:
            raise UsageError(f"on_error must be one of {', '.join(ON_ERROR)}, not {on_error!r}")
        policy = on_error or ("fail_closed" if event == "before_tool_call" else "drop")

        def add(function: Function) -> Function:
            self._hooks.append(HookEntry(function, event, int(priority), policy))
            self._changed()
            return function

        return add

    def section(self, name: str, text: Section | None) -> None:
        """Set a section of the system prompt; None removes it.

        A function is asked whenever the prompt is built, so it must be plain and quick.
        """
        others = {key: value for key, value in self._sections.items() if key != name}
        self._sections = others if text is None else {**self._sections, name: text}
        self._changed()

    def init(
        self,
        label: str,
        *,
        provides_tools: bool = False,
        quiet: bool = False,
        timeout: float | None = None,
        failed: str | None = None,
    ) -> Callable[[Function], Function]:
        """Run `(ctx)` in the background. With `provides_tools`, a turn waits up to 60 s for it."""
        if not isinstance(label, str):
            raise UsageError('an init needs a label: @chi.init("loading the index")')

        def add(function: Function) -> Function:
            self._inits.append(InitEntry(function, label, provides_tools, quiet, timeout, failed))
            self._changed()
            return function

        return add

    @overload
    def service(
        self, function: Callable[..., AsyncIterator[Resource] | Iterator[Resource]], /
    ) -> Service[Resource]: ...

    @overload
    def service(self, function: Callable[..., Awaitable[Resource]], /) -> Service[Resource]: ...

    @overload
    def service(self, /, *, eager: bool) -> Callable[[Callable[..., Any]], Service[Any]]: ...

    def service(self, function: Any = None, /, *, eager: bool = False) -> Any:
        """Make a service of `(ctx)`, which returns a resource, or yields it and then cleans up."""

        def add(function: Callable[..., Any]) -> Service[Any]:
            service: Service[Any] = Service(function, self.ctx, self._started)

            async def start() -> None:
                await service.get()

            if eager:
                self.init(f"starting {function.__name__}", quiet=True)(start)
            return service

        return add(function) if callable(function) else add

    def _render(self, text: Section) -> str:
        return str((text(*accepted_args(text, self.ctx)) if callable(text) else text) or "")

    def _changed(self) -> None:
        self.ctx._post(self._on_change)
