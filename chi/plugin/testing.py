"""Trying a plugin from a test, with no worker, model or user; see docs/plugins.md."""

from __future__ import annotations

import asyncio
import inspect
import logging
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chi.bundles.catalog import Bundle
from chi.bundles.manifest import Manifest, name_for
from chi.config.hosts import ModelRef, resolve_model
from chi.config.load import Config
from chi.core import events as stream
from chi.core.errors import ModelError, ToolError, UsageError
from chi.core.files import make_dir
from chi.core.messages import ToolCall
from chi.core.questions import Answer, Question
from chi.engine.hooks import BeforeToolCall, Hookable
from chi.features.catalogue import builtin_tools
from chi.guardrails.verdicts import Targets
from chi.models.types import ModelInfo, Reply, Request
from chi.plugin._calling import accepted_args, call
from chi.plugin._context import Context
from chi.plugin._dispatch import Dispatcher, LoadedHook
from chi.plugin._events import EVENTS
from chi.plugin._modules import register_bundle
from chi.plugin._registry import Chi
from chi.plugin._services import Service
from chi.plugin._tools import make_tool, run_tool
from chi.secrets.masking import Masker

__all__ = ["LoadedPlugin", "load"]


@contextmanager
def load(
    path: str | Path,
    *,
    settings: Mapping[str, Any] | None = None,
    replies: Sequence[str] = (),
    answers: Sequence[str] = (),
) -> Iterator[LoadedPlugin]:
    """Load a bundle's folder or a lone plugin file.

    `ask_model` takes `replies` in order, and `ask_user` and `approve` take `answers`.
    """
    path = Path(path).resolve()
    lone = {"name": name_for(path), "plugin": path.name}
    manifest = Manifest.read(path) if path.is_dir() else Manifest(lone, str(path))
    bundle = Bundle(manifest.name, path if path.is_dir() else path.parent, manifest, "linked")
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        plugin = LoadedPlugin(runner, _Script(Path(folder), replies, answers))
        try:
            runner.run(plugin._start(bundle, settings or {}))
            yield plugin
        finally:
            runner.run(plugin._stop())


class LoadedPlugin:
    """A plugin under test. Exceptions from its commands and hooks reach the test."""

    def __init__(self, runner: asyncio.Runner, script: _Script) -> None:
        self._runner, self._script = runner, script
        self._services: list[Service[Any]] = []
        self._chi: Chi

    @property
    def notices(self) -> list[str]:
        """The texts of `notify`, and the titles of cards."""
        return self._script.notices

    @property
    def actions(self) -> list[tuple[str, str]]:
        """Each `steer`, `stop_turn` and `stop_generation`, with its text."""
        return self._script.actions

    def call(self, tool: str, /, **arguments: Any) -> str:
        """Call a tool, between the plugin's tool hooks. One that they deny is a `ToolError`."""
        if (entry := self._chi._tools.get(tool)) is None:
            raise UsageError(f"the plugin has no tool {tool}")
        made = make_tool(entry, self._chi.ctx)
        event = self.fire("before_tool_call", tool=tool, params=made.check(arguments))
        assert isinstance(event, BeforeToolCall)
        if event.guardrail == "deny":
            raise ToolError(f"a hook denied {tool}")
        result = self._runner.run(run_tool(entry, self._chi.ctx, made.check(event.params)))
        status = "error" if result.failed else "ok"
        self.fire("after_tool_call", call=event.call, output=result.text, status=status)
        return result.text

    def command(self, line: str) -> str:
        name, _, arguments = line.partition(" ")
        if (entry := self._chi._commands.get(name)) is None:
            raise UsageError(f"the plugin has no command {name}")
        args = accepted_args(entry.function, arguments.strip(), self._chi.ctx)
        text = self._runner.run(call(entry.function, *args))
        return "" if text is None else str(text)

    def fire(self, name: str, /, **fields: Any) -> Any:
        """Run the hooks of an event with these fields. Returns the event as they left it."""
        if name not in EVENTS:
            raise UsageError(f"there is no event {name!r}; the events are {', '.join(EVENTS)}")
        if "tool" in fields:
            fields["call"] = ToolCall("call", fields.pop("tool"), fields.pop("params", {}))
        defaults = {"iteration": 1, "votes": [], "prefaces": [], "max_chars": sys.maxsize}
        event = EVENTS[name](context=self._chi.ctx, find_targets=self._targets, **defaults | fields)
        self._runner.run(self._deliver(event))
        return event

    async def _deliver(self, event: Hookable) -> None:
        context, dispatcher = self._chi.ctx, Dispatcher()
        hooks = [LoadedHook(entry, context, False, lambda _: None) for entry in self._chi._hooks]
        dispatcher.replace(context, hooks)
        async for _, handled, error in dispatcher.deliver(event):
            if error:
                raise error
            vars(event).update(vars(handled))

    def _targets(self, tool_call: ToolCall) -> Targets:
        tools = builtin_tools(self._script.config)
        for entry in self._chi._tools.values():
            tools.add(make_tool(entry, self._chi.ctx))
        if tool_call.name not in tools or isinstance(tool_call.arguments, str):
            return Targets()
        return tools.targets(tool_call, self._script.cwd)

    async def _start(self, bundle: Bundle, settings: Mapping[str, Any]) -> None:
        context = _ScriptedContext(bundle.name, self._script, settings=settings)
        self._chi = Chi(context, self._services)
        if inspect.isawaitable(outcome := register_bundle(bundle, self._chi)):
            await outcome
        for init in self._chi._inits:
            await call(init.function, *accepted_args(init.function, context))

    async def _stop(self) -> None:
        for service in reversed(self._services[:]):
            await service.stop()


class _Script:
    """A scripted `PluginBackend`, which also acts as its own model."""

    def __init__(self, folder: Path, replies: Sequence[str], answers: Sequence[str]) -> None:
        self.folder = folder
        self.cwd = Path.cwd()
        self.config = Config()
        self.mask = Masker(lambda: self.config, self.cwd)
        self.notices: list[str] = []
        self.actions: list[tuple[str, str]] = []
        self._replies, self._answers = list(replies), list(answers)

    @property
    def ref(self) -> ModelRef:
        return resolve_model(self.config, "scripted")

    model_ref = ref

    def model(self, name: str | None = None) -> _Script:
        return self

    async def info(self) -> ModelInfo:
        return ModelInfo(32_000, "test")

    async def complete(self, request: Request, emit: stream.EventSink) -> Reply:
        if not self._replies:
            raise ModelError("the test has no more `replies`")
        return Reply(self._replies.pop(0))

    async def log_likelihood(self, prompt: str, text: str, emit: stream.EventSink) -> None:
        return None

    def emit(self, event: stream.Event) -> None:
        if isinstance(event, stream.Notice | stream.Card):
            self.notices.append(event.title if isinstance(event, stream.Card) else event.text)

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        logging.getLogger("chi.plugin").info("%s: %s", level, text, exc_info=error)

    async def ask(self, question: Question) -> Answer | None:
        if not self._answers:
            return None
        answer = self._answers.pop(0)
        return Answer((answer,)) if answer in question.options else Answer(text=answer)


class _ScriptedContext(Context):
    """A context that keeps its files in a temporary folder, and only records actions on a turn."""

    _backend: _Script

    @property
    def data_dir(self) -> Path:
        return make_dir(self._backend.folder / "data")

    @property
    def session_dir(self) -> Path:
        return make_dir(self._backend.folder / "session")

    @property
    def cache_dir(self) -> Path:
        return make_dir(self._backend.folder / "cache")

    def save_settings(self, values: Mapping[str, Any]) -> None:
        merged = {**self.settings, **values}
        self._settings = {key: value for key, value in merged.items() if value is not None}

    def steer(self, text: str) -> None:
        self._backend.actions.append(("steer", text))

    def stop_turn(self, reason: str = "") -> None:
        self._backend.actions.append(("stop_turn", reason))

    def stop_generation(self, reason: str) -> None:
        self._backend.actions.append(("stop_generation", reason))
