"""The tools of one session, and how they are offered to the model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from chi.core.errors import ToolError
from chi.core.messages import ToolCall
from chi.core.text import nearest, one_line
from chi.engine.schema import check_arguments, synopsis
from chi.engine.tool import Tool
from chi.guardrails.verdicts import Targets
from chi.models.types import ToolSpec

DISPATCHER = "more_tools"
_DISPATCHER_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
    "required": ["name"],
}


class ToolNotAllowedError(ToolError):
    """The tool exists, but not for this session."""


class Toolbox:
    def __init__(self, tools: Iterable[Tool] = (), allowed: Sequence[str] | None = None) -> None:
        """Only tools that match a name or pattern in `allowed` are offered or run."""
        self._allowed, self.any_allowed = allowed, allowed is None or bool(allowed)
        self._tools = {tool.name: tool for tool in tools}
        self._conditional = [tool for tool in self._tools.values() if tool.conditional]
        self._changes = 0
        self._host_only: frozenset[Tool] = frozenset()
        self._unlisted: set[str] = set()
        self._specs: tuple[object, tuple[ToolSpec, ...]] = None, ()

    @property
    def version(self) -> object:
        """A value that changes whenever `specs` does."""
        return self._changes, [tool.offered for tool in self._conditional]

    def __contains__(self, name: str) -> bool:
        return name in self._tools or name == DISPATCHER

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def add(self, tool: Tool) -> None:
        """Add a tool, replacing any of the same name."""
        if self._tools.get(tool.name) is not tool:
            self._tools[tool.name] = tool
            self._changed()

    @property
    def host_leads(self) -> bool:
        """Whether chi makes the tool calls on the model's behalf, as it does for small models."""
        return bool(self._host_only)

    def keep_for_host(self, tools: frozenset[Tool]) -> None:
        """Hide these tools from requests. chi can still call them on the model's behalf."""
        if tools != self._host_only:
            self._host_only = tools
            self._changed()

    def set_listed(self, name: str, listed: bool) -> None:
        """An unlisted tool is left out of requests, but still runs if the model calls it."""
        if listed == (name in self._unlisted):
            self._unlisted ^= {name}
            self._changed()

    def remove(self, name: str) -> None:
        if self._tools.pop(name, None):
            self._changed()

    def _changed(self) -> None:
        self._conditional = [tool for tool in self if tool.conditional]
        self._changes += 1

    def specs(self) -> tuple[ToolSpec, ...]:
        """Return what a request offers: the common tools, then one dispatcher for the rare ones."""
        if self._specs[0] != (version := self.version):
            # Tools that come and go are listed last, so a change spoils less of the prompt cache.
            tools = sorted(self._shown(), key=lambda tool: tool.conditional)
            named = self._allowed or ()
            common = [tool.spec for tool in tools if not tool.rare or tool.name in named]
            rare = [tool.spec for tool in tools if tool.rare and tool.name not in named]
            self._specs = version, (*common, _dispatcher(rare)) if rare else tuple(common)
        return self._specs[1]

    def withheld(self, name: str) -> list[ToolSpec]:
        """Return the named tool's spec if it exists but isn't currently offered."""
        return [tool.spec for tool in self._conditional if tool.name == name and not tool.offered]

    def _shown(self) -> list[Tool]:
        return [tool for tool in self._listed().values() if tool not in self._host_only]

    def _listed(self) -> dict[str, Tool]:
        offered = filter(self._offers, self)
        return {tool.name: tool for tool in offered if tool.name not in self._unlisted}

    def _offers(self, tool: Tool) -> bool:
        return tool.offered and self.allows(tool.name)

    def allows(self, name: str) -> bool:
        return self._allowed is None or any(fnmatchcase(name, one) for one in self._allowed)

    def unmatched(self) -> list[str]:
        """Return the entries of `allowed` that match no tool."""
        allowed = self._allowed or ()
        return [one for one in allowed if not any(fnmatchcase(name, one) for name in self._tools)]

    def resolve(self, call: ToolCall) -> tuple[Tool, ToolCall]:
        """The tool that a call means, and the call with its real name and checked arguments."""
        name, arguments = call.name, call.arguments
        if isinstance(arguments, str):
            shown = one_line(arguments, 200)
            raise ToolError(f"the arguments are not a JSON object: {shown}\nCall {name} again")
        if name == DISPATCHER:
            beside = check_arguments(name, _DISPATCHER_PARAMETERS, arguments)
            name, inner = beside.pop("name"), beside.pop("arguments", {})
            # Small models put the arguments beside the name.
            arguments = beside | inner
        if not ((tool := self._tools.get(name)) and self._offers(tool)):
            raise self._not_offered(name)
        return tool, replace(call, name=name, arguments=tool.check(arguments))

    def targets(self, call: ToolCall, cwd: Path) -> Targets:
        """The paths and the command that a call would act on."""
        tool, resolved = self.resolve(call)
        assert not isinstance(resolved.arguments, str)
        return tool.targets(resolved.arguments, cwd)

    def _not_offered(self, name: str) -> ToolError:
        tools = self._listed()
        if name in self._tools and not self.allows(name):
            others = f"use only {', '.join(tools)}" if tools else "answer without tools"
            return ToolNotAllowedError(f"{name} is not allowed in this session; {others}")
        guess = nearest(name.lower(), list(tools))
        hint = f"did you mean {guess}?" if guess else "the tools are " + ", ".join(tools)
        return ToolError(f"unknown tool '{one_line(name, 60)}'; {hint}")


def _dispatcher(specs: Iterable[ToolSpec]) -> ToolSpec:
    lines = ["Call one of these (? = optional):"]
    for spec in specs:
        summary = spec.description.partition("\n")[0].removesuffix(".")
        lines.append(f"{synopsis(spec.name, spec.parameters)} {summary}".rstrip())
    return ToolSpec(DISPATCHER, "\n".join(lines), _DISPATCHER_PARAMETERS)
