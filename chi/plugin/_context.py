"""The `ctx` that tools, commands and hooks receive."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.config.load import Scalar, setting_value
from chi.core import events, paths
from chi.core.errors import UsageError
from chi.core.files import make_dir
from chi.core.ids import new_id
from chi.core.messages import SYSTEM, Message
from chi.core.questions import Answer, Question
from chi.features.scaffold.choice import choose_scaffold
from chi.guardrails.verdicts import ALLOW_ONCE, DENY_OPTION
from chi.plugin._calling import OnLoop, cancelled, if_left_behind, in_command, waits
from chi.plugin._progress import Progress
from chi.plugin._values import MemoryInfo, ModelInfo, ModelReply

if TYPE_CHECKING:
    from chi.memory.library import Library
    from chi.plugin._attached import AttachedContext
    from chi.plugin._models import Flag, Messages
    from chi.plugin._sessions import Sessions
    from chi.plugin._surroundings import Surroundings
    from chi.runtime import Runtime
    from chi.sessions.record import Record

SWITCHED_ON = "bundles_on"
_MAX_ACTIONS = 6
_LEVELS = {"info": "info", "warn": "warning", "warning": "warning", "error": "error"}


class Context(OnLoop):
    """A plugin's view of its session, usable from any thread.

    Async code awaits the `async` methods. A plain function just calls them, and they block.
    """

    def __init__(
        self,
        name: str,
        surroundings: Surroundings,
        runtime: Runtime | None = None,
        settings: Mapping[str, Any] | None = None,
        saved: Record | None = None,
    ) -> None:
        super().__init__(asyncio.get_running_loop())
        self.name = name
        self._surroundings = surroundings
        self._runtime = runtime
        self._settings = settings
        self._record = runtime.session.record if runtime else saved

    # The session

    @property
    def session_id(self) -> str | None:
        """None under a subcommand."""
        return self._record.id if self._record else None

    @property
    def cwd(self) -> Path:
        return self._surroundings.cwd

    @property
    def repo_root(self) -> Path | None:
        """The top of the checkout that holds `cwd`."""
        return paths.work_tree(self.cwd)

    @property
    def project_root(self) -> Path | None:
        """The repository's own folder, which all its worktrees share."""
        return paths.project_root(self.cwd)

    @property
    def model(self) -> str:
        return self._surroundings.model_ref.name

    @property
    def model_key(self) -> str | None:
        from chi.config.match import model_key

        return model_key(self._surroundings.model_ref.id)

    @property
    def scratch(self) -> bool:
        return self._record is not None and self._record.scratch

    @property
    def delegate(self) -> bool:
        return self._record is not None and self._record.is_delegate

    @property
    def read_only(self) -> bool:
        return self._runtime is not None and self._runtime.session.sidecar.read_only

    @property
    def cancelled(self) -> bool:
        """True once nobody waits for this function. A long plain function should look."""
        return cancelled()

    @property
    def messages(self) -> Sequence[Message]:
        """The history, without the system prompt."""
        stored = tuple(self._record.messages) if self._record else ()
        has_prompt = bool(stored) and stored[0].role == SYSTEM and stored[0].kind is None
        return stored[1:] if has_prompt else stored

    @property
    def messages_partial(self) -> bool:
        """A turn is running, so `messages` ends in the middle of it."""
        return self._runtime is not None and self._runtime.turns.id is not None

    @property
    def switched_on(self) -> bool:
        """Whether the session has this on-demand bundle on. It lasts across workers."""
        return self.name in switched_on(self._record)

    @waits
    async def switch(self, on: bool) -> None:
        runtime = self._session("switch")
        names = [name for name in switched_on(self._record) if name != self.name] + (
            [self.name] if on else []
        )
        runtime.session.keep(SWITCHED_ON, names or None)

    @waits
    async def new_session(self, messages: Sequence[Message]) -> tuple[str, Path]:
        """Save one with this folder, model and bundle. Gives its id and its `session_dir`."""
        from chi.client.creation import SessionOptions, create_session

        options = SessionOptions(self.cwd, self._surroundings.model_ref, bundles=[self.name])
        made = await asyncio.to_thread(create_session, options, messages=messages)
        return made.id, make_dir(self.data_dir / "sessions" / made.id)

    @property
    def sessions(self) -> Sessions:
        from chi.plugin._sessions import Sessions

        return Sessions(self._loop, self._session("sessions"))

    @property
    def context(self) -> AttachedContext:
        from chi.plugin._attached import AttachedContext

        return AttachedContext(self._loop, self._session("context"))

    # Settings and files

    @property
    def settings(self) -> Mapping[str, Any]:
        """`bundles.<name>` of config.yml, as it is now."""
        if self._settings is not None:
            return self._settings
        settings = self._surroundings.config.section("bundles").get(self.name)
        return settings if isinstance(settings, dict) else {}

    def setting(
        self, key: str, default: Scalar, *, least: float = 0, choices: Sequence[str] = ()
    ) -> Scalar:
        """One of `settings`, in the type of `default`. A bad value warns, and gives `default`."""
        if (given := self.settings.get(key)) is None:
            return default
        try:
            return setting_value(given, default, least=least, choices=choices)
        except ValueError as error:
            self.notify(f"bundles.{self.name}.{key} {error}; using {default}", "warning")
            return default

    def save_settings(self, values: Mapping[str, Any]) -> None:
        """Write keys under `bundles.<name>`; None removes one. The rest of the file is kept."""
        from chi.config.edit import set_values

        set_values({("bundles", self.name, key): value for key, value in values.items()})

    @property
    def data_dir(self) -> Path:
        return make_dir(paths.state_dir() / "plugins" / self.name)

    @property
    def session_dir(self) -> Path:
        """For data that is deleted with the session."""
        return make_dir(self.data_dir / "sessions" / self._session("session_dir").session.id)

    @property
    def cache_dir(self) -> Path:
        return make_dir(paths.cache_dir() / "plugins" / self.name)

    @property
    def memory_dirs(self) -> dict[str, Path]:
        """The folders of the `project` and `system` scopes, in the order they are searched."""
        from chi.memory.scopes import Scope

        return {scope.name: scope.folder for scope in (Scope.project(self.cwd), Scope.system())}

    @property
    def memories(self) -> list[MemoryInfo]:
        """The project's, then the system's."""
        library = self._library()
        return [
            MemoryInfo(one.name, one.scope, library.entry(one).description, one.path)
            for one in library.memories
        ]

    @property
    def skill_files(self) -> dict[str, tuple[str, Path]]:
        """The scope and the SKILL.md of each Agent Skills folder, by name."""
        skills = (memory for memory in reversed(self._library().memories) if memory.skill)
        return {skill.name: (skill.scope, skill.path) for skill in skills}

    def _library(self) -> Library:
        from chi.memory.library import Library

        folders = self._runtime.session.sidecar.folders if self._runtime else None
        return Library(self.cwd, folders=folders)

    def environment(self) -> dict[str, str]:
        """The variables to give a child process: chi's own, without the hosts' keys."""
        from chi.config.secrets import scrubbed_environment

        return scrubbed_environment(self._surroundings.config)

    def mask(self, text: str) -> str:
        """`text` with a mask for each secret. Call it before you store a text, or cut it."""
        return self._surroundings.mask(text)

    def log(self, text: str, level: str = "info") -> None:
        self._surroundings.log(level, f"{self.name}: {text}")

    def _log_failure(self, error: BaseException) -> None:
        """Keep the traceback for the plugin's author."""
        self._surroundings.log("error", f"plugin {self.name} raised", error)

    # The person

    @property
    def attended(self) -> bool:
        """Whether a terminal is attached, so that someone sees cards and notices."""
        return self._runtime is not None and self._runtime.bus.attended

    def notify(self, text: str, level: str = "info", *, fallback_for: str = "") -> None:
        """Show a `name> text` line. A warning or an error is kept until someone is there.

        A front end that shows what `fallback_for` names may skip the line; none of chi's does.
        """
        level = _level(level)
        if level != "info" and self._runtime is not None and not self.attended:
            self._post(self._runtime.bus.warn, f"{self.name}> {text}")
        else:
            self._emit(events.Notice(str(text), level, self.name))

    def card(
        self,
        title: str,
        body: str = "",
        *,
        actions: Sequence[Mapping[str, str]] = (),
        level: str = "info",
        id: str | None = None,
    ) -> str:
        """Show a card, or replace the one with this `id`. Actions have `label` and `command`."""
        if len(actions) > _MAX_ACTIONS or not all({"label", "command"} <= {*a} for a in actions):
            raise UsageError(f"a card takes up to {_MAX_ACTIONS} actions, with label and command")
        id = id or new_id()[:8]
        listed = [{"label": str(a["label"]), "command": str(a["command"])} for a in actions]
        key = f"{self.name}:{id}"
        self._emit(events.Card(key, str(title), str(body), listed, _level(level), self.name))
        return id

    def status(self, text: str | None) -> None:
        """Set this plugin's part of the status line; None removes it."""
        if runtime := self._runtime:
            values = {f"bundle:{self.name}": None if text is None else str(text)}
            self._post(lambda: runtime.bus.set_status(**values))

    def progress(self, label: str, detail: str = "") -> Progress:
        """Start a live tree."""
        shown = True

        def end() -> None:
            nonlocal shown
            root.fail("stopped")
            shown = False

        root = Progress(lambda event: self._emit(event) if shown else None, label, detail, None)
        if_left_behind(end)
        return root

    @waits
    async def ask_user(
        self,
        question: str,
        options: Sequence[str] = (),
        *,
        header: str | None = None,
        allow_freeform: bool = False,
    ) -> str | None:
        """The chosen option or the typed text. None if it was dismissed, or nobody can answer."""
        asked = Question(
            str(question),
            tuple(map(str, options)),
            "hook",
            header,
            allow_freeform=allow_freeform or not options,
            extra={"hook": self.name},
        )
        answer = await self._ask(asked)
        return None if answer is None else next(iter(answer.selected), answer.text) or None

    @waits
    async def approve(self, question: str) -> bool | None:
        """Ask for an approval, under the rules on who may give one. None if nobody can answer."""
        about = {"tool": self.name, "cwd": str(self.cwd), "rule": self.name, "scopes": ["once"]}
        options = (ALLOW_ONCE, DENY_OPTION)
        asked = Question(str(question), options, "approval", self.name, extra={"approval": about})
        answer = await self._ask(asked)
        return None if answer is None else answer.selected == (ALLOW_ONCE,)

    # The turn

    def steer(self, text: str) -> None:
        """Add a message for the model at its next step."""
        self._post(self._session("steer").turns.steer, str(text), self.name)

    def stop_turn(self, reason: str = "") -> None:
        runtime = self._session("stop_turn")
        if reason:
            self.notify(reason, "warning")
        self._post(runtime.turns.cancel, "hook", self.name)

    def stop_generation(self, reason: str) -> None:
        """Drop the reply that is streaming and ask again, telling the model `reason`."""
        if not self.cancelled:
            self._post(self._session("stop_generation").turns.cut, str(reason))

    # Models

    @waits
    async def ask_model(
        self,
        *given: str | Messages,
        prompt: str | None = None,
        messages: Messages = (),
        system: str = "",
        model: str | None = None,
        thinking: str | None = "off",
        max_tokens: int | None = 1024,
        thinking_tokens: int | None = None,
        schema: Mapping[str, Any] | None = None,
        grammar: str | None = None,
        sampling: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cancel: Flag | None = None,
        on_wait: Callable[[str | None], None] | None = None,
    ) -> ModelReply:
        """A side answer, not saved and without tools, or a `ModelError`.

        Without a keyword, a text is the prompt and a list is the messages. Setting the event
        `cancel` ends the call with a `ChiError`. `on_wait` hears `queued`, `retrying` or
        `loading`, then None once the reply begins.
        """
        from chi.models.types import Request
        from chi.plugin._models import ask, gather, unless_set

        said = gather([messages, *given, prompt or ""])
        form = Request(
            system,
            (),
            thinking=thinking,
            max_tokens=max_tokens,
            sampling=sampling or {},
            schema=schema,
            grammar=grammar,
        )
        asking = ask(self._surroundings, said, form, model, timeout, on_wait, thinking_tokens)
        return await (asking if cancel is None else unless_set(cancel, asking))

    @waits
    async def model_info(self, model: str | None = None, *, probe: bool = False) -> ModelInfo:
        """With `probe`, a local model of which nothing is known yet is tried out first."""
        found = self._surroundings.model(model)
        ref, info = found.ref, await found.info()
        told = ModelInfo(ref.name, ref.host.name, info.window_tokens)
        scaffold = choose_scaffold(self._surroundings.config, ref, info)
        if probe and scaffold.wants_probe:
            from chi.features.scaffold.probe import probe as run_probe

            self.notify(f"finding out what {ref.name} can do; this happens once")
            scaffold = await run_probe(found, self._surroundings.emit) or scaffold
        told.scaffold = scaffold.name
        return told

    @waits
    async def models(self, *, listed: bool = False) -> list[str]:
        """The models that config.yml names; with `listed`, also those that the hosts list."""
        from chi.plugin._models import known_models

        return await known_models(self._surroundings, listed)

    async def _ask(self, question: Question) -> Answer | None:
        # A script that waits for a command's output would never hear the question.
        if in_command() and not (self._runtime and self._runtime.bus.has_front_end):
            return None
        return await self._surroundings.ask(question)

    def _emit(self, event: events.Event) -> None:
        self._post(self._surroundings.emit, event)

    def _session(self, feature: str) -> Runtime:
        if self._runtime is None:
            raise UsageError(f"ctx.{feature} needs a session, and there is none here")
        return self._runtime


def switched_on(record: Record | None) -> list[str]:
    return record.bundles_on if record else []


def _level(level: str) -> str:
    if level not in _LEVELS:
        raise UsageError(f"a level is info, warning or error, not {level!r}")
    return _LEVELS[level]
