"""Applies what plugins have registered to their session."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from chi.core.errors import ChiError
from chi.engine.agent import Agent
from chi.engine.commands import Command, CommandResult
from chi.engine.hooks import BeforeTurn, WorkerLeaving
from chi.plugin._backend import SessionBackend
from chi.plugin._calling import (
    INIT_WAIT_SECONDS,
    OnLoop,
    accepted_args,
    call,
    finish_registering,
    register_limit,
    waits,
)
from chi.plugin._context import Context
from chi.plugin._dispatch import LoadedHook
from chi.plugin._modules import explain
from chi.plugin._progress import Progress
from chi.plugin._registry import Chi, CommandEntry, InitEntry, Section, ToolEntry
from chi.plugin._services import Service
from chi.plugin._turn_events import TurnEvents
from chi.sessions.inbox import Input, checked_text

# A terminal handles these commands itself, so a plugin's version would never run.
_TERMINAL_COMMANDS = ("/queue", "/new", "/sessions", "/archive", "/detach", "/exit", "/quit")


class Plugins:
    """What all of a session's plugins share."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.loaded: list[Plugin] = []
        self.services: list[Service[Any]] = []
        # Background set-up tasks that the next turn waits for.
        self.pending: list[asyncio.Task[None]] = []
        self.turn_events = TurnEvents(agent)
        agent.hooks.on(BeforeTurn, self._before_turn)
        agent.hooks.on(WorkerLeaving, self._stop_services)

    async def _before_turn(self, point: BeforeTurn) -> None:
        if pending := [task for task in self.pending if not task.done()]:
            await asyncio.wait(pending, timeout=INIT_WAIT_SECONDS)
        self.pending = [task for task in self.pending if not task.done() and task not in pending]
        await self.turn_events.before_turn(point)
        for plugin in self.loaded:
            plugin.update(turn_begins=True)

    async def _stop_services(self, _: WorkerLeaving) -> None:
        for service in reversed(self.services[:]):
            try:
                await service.stop()
            except Exception as error:
                service._context._log_failure(error)


class _Wrapped(OnLoop):
    """Wraps one of chi's commands as a function from its arguments to its output."""

    def __init__(self, command: Command) -> None:
        super().__init__(asyncio.get_running_loop())
        self._command, self.result = command, CommandResult()

    @waits
    async def __call__(self, arguments: str) -> str:
        result = await self._command.handler(arguments)
        self.result = CommandResult(result) if isinstance(result, str) else result
        return self.result.text


class Plugin:
    """One loaded plugin, from a `register` function or a hook file."""

    def __init__(
        self,
        name: str,
        shared: Plugins,
        *,
        settings: Mapping[str, Any] | None = None,
        from_config: bool = False,
        on_failure: Callable[[str], None] | None = None,
    ) -> None:
        self.name, self.settings = name, settings
        # The reason why the plugin was dropped, if it was.
        self.problem: str | None = None
        self._agent, self._runtime = shared.agent, shared.agent.runtime
        self._from_config = from_config
        self._on_failure = on_failure
        self._shared = shared
        self._context = Context(name, SessionBackend(self._agent), self._runtime, settings)
        self._chi = Chi(self._context, self._shared.services)
        self._tools: dict[str, ToolEntry] = {}
        self._commands: dict[str, CommandEntry] = {}
        self._wrapped: dict[str, Command] = {}
        self._sections: object = self._chi._sections
        self._section_removers: list[Callable[[], None]] = []

    def load(self, register: Callable[[Chi], object]) -> asyncio.Task[None] | None:
        """Run `register`, and apply all of it or none. Returns a task if `register` is async."""
        try:
            with register_limit(self.name):
                outcome = register(self._chi)
            if inspect.isawaitable(outcome):
                task = self._runtime.jobs.background(self._finish_loading(outcome))
                self._shared.pending.append(task)
                return task
            self._activate()
        except (Exception, SystemExit) as error:
            self._fail_to_load(error)
        return None

    async def _finish_loading(self, registering: Awaitable[object]) -> None:
        try:
            await finish_registering(registering)
            self._activate()
        except Exception as error:
            self._fail_to_load(error)

    def _activate(self) -> None:
        self._apply(prompt_may_change=True)
        self._chi._on_change = self.update
        self._shared.loaded.append(self)

    def _fail_to_load(self, error: BaseException) -> None:
        self._chi._hooks.clear()
        self.drop(error, "is not loaded")
        if self._on_failure:
            self._on_failure(f"{self.name} is required, and is not loaded: {explain(error)}")

    def update(self, turn_begins: bool = False) -> None:
        """Apply later registrations.

        A running turn keeps the tools and prompt that it began with.
        """
        if self.problem is None:
            try:
                self._apply(prompt_may_change=turn_begins or self._runtime.turns.id is None)
            except Exception as error:
                self.drop(error)

    async def unload(self) -> None:
        """Remove all that the plugin registered, and stop its services."""
        self._chi._hooks.clear()
        self._clear()
        self._shared.loaded.remove(self)
        for service in reversed(self._shared.services[:]):
            if service._context is self._context:
                await service.stop()

    def drop(self, error: BaseException, fate: str = "was dropped") -> None:
        """Disable a failed plugin.

        Its `fail_closed` hooks stay, so what they refuse stays refused.
        """
        if self.problem is not None:
            return
        self.problem = explain(error)
        if not isinstance(error, ChiError):
            self._context._log_failure(error)
        self._runtime.bus.warn(f"plugin {self.name} {fate}: {self.problem}")
        self._clear()

    def _clear(self) -> None:
        chi = self._chi
        chi._tools, chi._commands, chi._sections, chi._inits = {}, {}, {}, []
        chi._hooks = [hook for hook in chi._hooks if hook.on_error == "fail_closed"]
        self._apply(prompt_may_change=True)

    def _apply(self, prompt_may_change: bool) -> None:
        self._apply_commands()
        self._tell_front_ends()
        if prompt_may_change:
            self._apply_tools()
            self._apply_sections()
        hooks = [
            LoadedHook(entry, self._context, self._from_config, self.drop)
            for entry in self._chi._hooks
        ]
        self._shared.turn_events.dispatcher.replace(self._context, hooks)
        while self._chi._inits:
            init = self._chi._inits.pop(0)
            task = self._runtime.jobs.background(self._run_init(init))
            if init.provides_tools:
                self._shared.pending.append(task)

    def _apply_commands(self) -> None:
        commands, wanted = self._agent.commands, dict(self._chi._commands)
        for name in self._commands.keys() - wanted.keys():
            del commands[name], self._commands[name]
            if name in self._wrapped:
                commands[name] = self._wrapped.pop(name)
        for name, entry in wanted.items():
            if entry.wraps and name not in self._wrapped:
                if name not in commands or commands[name].bundle:
                    raise ChiError(f"{name} can't be wrapped: it is not one of chi's own commands")
                self._wrapped[name] = commands.pop(name)
            if name in _TERMINAL_COMMANDS or (
                name in commands and commands[name].bundle != self.name
            ):
                raise ChiError(f"there already is a command {name}")
            handler = partial(self._run_command, entry, self._wrapped.get(name))
            commands[name] = Command(
                name, entry.description, handler, entry.usage, entry.anytime, self.name
            )
            self._commands[name] = entry

    def _tell_front_ends(self) -> None:
        """Publish the plugin's commands and mentions, which may appear after a front end
        attaches.
        """
        names = {name: entry.description for name, entry in self._commands.items() if entry.sends}
        names |= {f"@{name}": about for name, about in self._chi._mentions.items()}
        self._runtime.bus.set_status(**{f"offers:{self.name}": names or None})

    def _apply_tools(self) -> None:
        toolbox, wanted = self._agent.tools, dict(self._chi._tools)
        for name in self._tools.keys() - wanted.keys():
            toolbox.remove(name)
            del self._tools[name]
        for name, entry in wanted.items():
            if self._tools.get(name) != entry:
                from chi.plugin._tools import make_tool

                if name in toolbox and name not in self._tools:
                    raise ChiError(f"there already is a tool {name}")
                toolbox.add(make_tool(entry, self._context))
                self._tools[name] = entry

    def _apply_sections(self) -> None:
        wanted = self._chi._sections
        if wanted is self._sections:
            return
        self._sections = wanted
        while self._section_removers:
            self._section_removers.pop()()
        prompt = self._agent.prompt
        for name, text in wanted.items():
            source = partial(self._section_text, text)
            self._section_removers.append(prompt.add_section(f"{self.name}: {name}", source))

    def _section_text(self, text: Section) -> str:
        try:
            return self._chi._render(text)
        except (Exception, SystemExit) as error:
            # Drop it later, because the prompt is iterating over its sections now.
            asyncio.get_running_loop().call_soon(self.drop, error)
            return ""

    async def _run_command(
        self, entry: CommandEntry, wrapped: Command | None, arguments: str
    ) -> str | CommandResult:
        inner = [_Wrapped(wrapped)] if wrapped else []
        try:
            args = accepted_args(entry.function, arguments, self._context, *inner)
            text = await call(entry.function, *args, is_command=True)
        except ChiError:
            raise
        except Exception as error:
            self._context._log_failure(error)
            raise ChiError(f"plugin {self.name} failed: {explain(error)}") from error
        if entry.sends and text:
            self._runtime.turns.submit(message := Input(checked_text(str(text)), "plugin"))
            return CommandResult(follows=message.id)
        shown = "" if text is None else str(text)
        return inner[0].result._replace(text=shown) if inner else shown

    async def _run_init(self, init: InitEntry) -> None:
        function, context = init.function, self._context
        try:
            with (
                nullcontext()
                if init.quiet
                else Progress(context._emit, init.label, "", None, "init")
            ):
                await call(function, *accepted_args(function, context), limit=init.timeout)
        except Exception as error:
            self._context._log_failure(error)
            context.notify(f"{init.failed or init.label + ' failed'}: {explain(error)}", "warning")
