"""What `chi self` describes and checks: the config, the model, and one look at its server."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property

from chi.config.hosts import ModelRef, resolve_model, resolve_stored
from chi.config.load import Config, load_config
from chi.core import paths
from chi.core.errors import ChiError, ModelError
from chi.engine.prompt_text import Prompt, PromptInputs, build_prompt
from chi.features.scaffold.choice import Scaffold, choose_scaffold
from chi.memory.library import MemoryLibrary
from chi.models.setup.probe import Probe, offline_info, probe
from chi.sessions import store
from chi.sessions.record import Record

# This leaves time for `chi self` to start up and finish within three seconds.
PROBE_SECONDS = 1.5


class Setup:
    """What `chi self` looks at. A broken config or model is noted, so the rest can be checked."""

    def __init__(self, *, ask_remote: bool, model_only: bool = False) -> None:
        self.cwd = paths.current_folder()
        self.library = MemoryLibrary(self.cwd)
        self.config_error: ChiError | None = None
        self.model_error: ChiError | None = None
        self.model: ModelRef | None = None
        # These variables are set when `chi self` runs as one of a session's commands.
        self.session_id = paths.variable("PARENT_SESSION")
        self.session_model = paths.variable("SESSION_MODEL")
        self._ask_remote = ask_remote
        try:
            self.config = load_config()
        except ChiError as error:
            self.config, self.config_error = Config(), error
            return
        if model_only:
            self.session_model = None
        try:
            self.model = self._resolve_model()
        except ChiError as error:
            self.model_error = error

    @cached_property
    def record(self) -> Record | None:
        with suppress(ChiError):
            return store.load(store.resolve(self.session_id)) if self.session_id else None
        return None

    @cached_property
    def prompt(self) -> Prompt:
        """The prompt of a new session here. Without a model, any will do to find broken files."""
        model = self.model or resolve_model(Config(), "embedded:default")
        lean, window = self.scaffold.lean, self.probe.info.window_tokens if self.probe else 0
        inputs = PromptInputs(self.config, model, self.cwd, brief=lean, window_tokens=window)
        return build_prompt(inputs)

    @cached_property
    def scaffold(self) -> Scaffold:
        if self.model is None or self.probe is None:
            return Scaffold("full", "there is no model")
        chosen = self.record.scaffold if self.record else None
        return choose_scaffold(self.config, self.model, self.probe.info, chosen)

    @cached_property
    def probe(self) -> Probe | None:
        """The result of one look at the model's server, or None if there is no model."""
        if self.model is None:
            return None
        offline = Probe(offline_info(self.config, self.model))
        if self.model.host.remote and not self._ask_remote:
            return offline
        try:
            return _probe_with_timeout(PROBE_SECONDS, self.config, self.model)
        except TimeoutError:
            host = self.model.host
            text = f"host '{host.name}' ({host.address}) gave no answer in {PROBE_SECONDS} s"
            return offline._replace(problem=ModelError(text, "connection"))
        except ChiError as error:
            return offline._replace(problem=error)

    def _resolve_model(self) -> ModelRef | None:
        if name := self.session_model:
            if self.record and self.record.model_name == name:
                return resolve_stored(self.config, *self.record.stored_model)
            return resolve_stored(self.config, name)
        default = self.config.text("default.model")
        return resolve_model(self.config, default) if default else None


def _probe_with_timeout(seconds: float, config: Config, model: ModelRef) -> Probe:
    """Probe the server in a daemon thread, since a DNS lookup that hangs can't be canceled."""
    outcome: Future[Probe] = Future()

    def run() -> None:
        try:
            outcome.set_result(probe(config, model))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)
