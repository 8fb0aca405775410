"""`Tool`, a typed function with a docstring plus options that describe its calls."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

from chi.core.files import to_json
from chi.core.messages import ImageRef
from chi.core.text import one_line
from chi.core.threads import in_thread
from chi.engine.schema import CONTEXT_PARAMETER, Schema, check_arguments, describe_function
from chi.guardrails.verdicts import Targets
from chi.models.types import ToolSpec
from chi.runtime import Runtime

Arguments = Mapping[str, Any]

_LABEL_WIDTH = 200


@dataclass(frozen=True)
class ToolResult:
    # What the model reads.
    text: str
    # ok, error, blocked or stopped
    status: str = "ok"
    images: tuple[ImageRef, ...] = ()
    # A unified diff to show to the user.
    diff: str | None = None
    # If set, the turn ends with this answer.
    final_answer: str | None = None
    exit_code: int | None = None
    # True if some of the output was left out.
    cut: bool = False
    # How many lines a command wrote, and the files that hold what was left out.
    lines: int | None = None
    saved: tuple[str, ...] = ()
    # Which parts of which files the text shows. `tools/files/seen.py` writes and reads this.
    seen: Mapping[str, Any] | None = None

    @classmethod
    def failure(cls, problem: object, status: str = "error") -> ToolResult:
        return cls(f"Error: {problem}", status)


class ToolContext(NamedTuple):
    runtime: Runtime
    call_id: str
    # The result is cut at this length. A tool can use it to choose what to leave out.
    max_chars: int


class ToolOptions(TypedDict, total=False):
    # These three default to what the function's name, docstring and signature say.
    name: str
    description: str
    parameters: Schema
    # Maps wrong argument names that models use to the right ones.
    aliases: Mapping[str, str]
    # A rare tool is offered through the dispatcher, where it costs only one line of the prompt.
    rare: bool
    # Called before each request to decide whether to offer the tool. A feature's method gets
    # `self`.
    offered: Callable[..., bool]
    # The call changes nothing, so it may run beside others like it, and in read-only mode.
    reads_only: bool | Callable[[Arguments], bool]
    # It changes nothing but chi's own state, so read-only mode lets it run.
    harmless: bool
    # Describes a call in one line. The default is its first text argument.
    label: Callable[[Arguments], str]
    # Returns the paths and command that guardrails check, given the session's folder.
    targets: Callable[[Arguments, Path], Targets]
    # Returns what an approval shows beneath the call, given the session's folder. A plain function
    # runs in a thread, and a feature's coroutine method also gets `self`.
    preview: Callable[..., str | Awaitable[str]]


class Tool:
    """A function that a model can call.

    It returns text or a `ToolResult`, and raises `ToolError` for what the model can correct.
    A parameter named `ctx` gets the `ToolContext`. A plain function runs in a thread.
    """

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if "parameters" in options:
            description, parameters = inspect.getdoc(function) or "", options["parameters"]
        else:
            description, parameters = describe_function(function)
        self._parameters = parameters
        if "parameters" not in options:
            # `check` refuses unknown arguments; saying so would cost tokens in every request.
            parameters = {key: parameters[key] for key in ("type", "properties", "required")}
        self.name: str = options.get("name") or function.__name__
        self.spec = ToolSpec(self.name, options.get("description") or description, parameters)
        self.rare = options.get("rare", False)
        self.harmless = options.get("harmless", False)
        self._function = function
        self._options = options
        self._offered = options.get("offered")
        self._preview: Callable[..., Any] | None = options.get("preview")

    def bound_to(self, feature: object) -> Tool:
        """Return a copy of a method's tool that is bound to one instance."""
        bound = copy(self)
        bound._function = self._function.__get__(feature)
        bound._offered = self._offered and self._offered.__get__(feature)
        if self._preview and inspect.iscoroutinefunction(self._preview):
            bound._preview = self._preview.__get__(feature)
        return bound

    @property
    def conditional(self) -> bool:
        return self._offered is not None

    @property
    def offered(self) -> bool:
        return self._offered is None or self._offered()

    @cached_property
    def _takes_context(self) -> bool:
        return CONTEXT_PARAMETER in inspect.signature(self._function).parameters

    def check(self, arguments: Arguments) -> dict[str, Any]:
        """Return the arguments converted to their declared types, or raise `ToolError`."""
        if aliases := self._options.get("aliases"):
            arguments = {aliases.get(name, name): value for name, value in arguments.items()}
        return check_arguments(self.name, self._parameters, arguments)

    async def run(self, ctx: ToolContext, arguments: Arguments) -> ToolResult:
        keywords = self.check(arguments)
        if self._takes_context:
            keywords[CONTEXT_PARAMETER] = ctx
        if inspect.iscoroutinefunction(self._function):
            result = await self._function(**keywords)
        else:
            result = await in_thread(lambda: self._function(**keywords))
        if isinstance(result, ToolResult):
            return result
        return ToolResult(result if isinstance(result, str) else to_json(result))

    def label(self, arguments: Arguments) -> str:
        if "label" in self._options:
            return one_line(self._options["label"](arguments), _LABEL_WIDTH)
        values = (arguments.get(name) for name in self.spec.parameters.get("properties", ()))
        return one_line(next((each for each in values if isinstance(each, str)), ""), _LABEL_WIDTH)

    def reads_only(self, arguments: Arguments) -> bool:
        answer = self._options.get("reads_only", False)
        return answer if isinstance(answer, bool) else answer(arguments)

    def targets(self, arguments: Arguments, cwd: Path) -> Targets:
        describe = self._options.get("targets")
        return describe(arguments, cwd) if describe else Targets()

    async def preview(self, arguments: Arguments, cwd: Path) -> str:
        if (show := self._preview) is None:
            return ""
        if inspect.iscoroutinefunction(show):
            return str(await show(arguments, cwd))
        return str(await in_thread(lambda: show(arguments, cwd)))


def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]:
    """`@tool(reads_only=True)` above a function or a feature's method makes it a `Tool`."""
    return lambda function: Tool(function, **options)
