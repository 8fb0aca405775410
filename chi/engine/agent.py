"""`Agent`, the parts of a session that the turn loop, features and plugins work with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from chi.engine.commands import Command
from chi.engine.guard import Guard
from chi.engine.hooks import Hook, Hooks
from chi.engine.prompt import SystemPrompt
from chi.engine.session_facts import SessionFacts
from chi.engine.tool import Tool
from chi.engine.toolbox import Toolbox
from chi.runtime import Runtime, report
from chi.window.window import Window

Member = TypeVar("Member", Tool, Command, Hook)


class Agent(NamedTuple):
    runtime: Runtime
    window: Window
    prompt: SystemPrompt
    session_facts: SessionFacts
    guard: Guard
    tools: Toolbox
    # Commands are keyed by name, including the slash.
    commands: dict[str, Command]
    hooks: Hooks

    @classmethod
    def of(cls, runtime: Runtime) -> Agent:
        """Create an agent that has no features yet."""
        tools = Toolbox(allowed=runtime.session.record.tools)
        window, prompt = Window(runtime, tools), SystemPrompt(runtime, tools)
        return cls(
            runtime, window, prompt, SessionFacts(runtime), Guard(runtime), tools, {}, Hooks()
        )

    def add(self, feature: object) -> None:
        """Register an object's `@tool`, `@command` and `@on` methods."""
        for tool in declared(type(feature), Tool):
            self.tools.add(tool.bound_to(feature))
        for command in declared(type(feature), Command):
            self.commands[command.name] = command.bound_to(feature)
        for hook in declared(type(feature), Hook):
            self.hooks.on(hook.point, hook.method.__get__(feature), hook.priority)

    async def notify(self, point: object) -> None:
        """Fire hooks and only report their errors, because the event has already happened."""
        try:
            await self.hooks.fire(point)
        except Exception as error:
            report(self.runtime.bus, error)


def declared(feature: type, kind: type[Member]) -> Iterator[Member]:
    """Yield a class's tools, commands or hooks in the order in which it defines them."""
    return (member for member in vars(feature).values() if isinstance(member, kind))
