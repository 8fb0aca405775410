"""What `chi` and `chi scratch` share: their options, and opening sessions for a terminal."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from chi.cli.message import ScriptMessage, message_options, schema_option
from chi.cli.options import (
    Function,
    scratch_option,
    session_options,
    to_session_options,
    waiting_options,
)
from chi.cli.output import warn
from chi.cli.piped import is_piped
from chi.cli.reporting import OutcomePrinter
from chi.config.settings import IGNORED_FLAGS, SETTINGS, Setting
from chi.core.errors import ChiError, UsageError

if TYPE_CHECKING:
    from chi.client.session import SessionClient
    from chi.config.load import Config
    from chi.sessions.sidecar import Sidecar
    from chi.worker.hosted import HostedWorker

_FLAGGED = [setting for setting in SETTINGS.values() if setting.flag]
_IGNORED = [
    Setting(key, bool if key.startswith("thinking") else str, None, "") for key in IGNORED_FLAGS
]


def chat_options(function: Function) -> Function:
    for setting in (*_FLAGGED, *_IGNORED):
        negation = f"/--no-{setting.option[2:]}" if setting.kind is bool else ""
        names = setting.option + negation, setting.variable.lower()
        function = click.option(*names, default=None, hidden=True)(function)
    for option in (
        click.option("--profile", hidden=True, type=click.Choice(("qwen36", "gemma4"))),
        click.option("--default-model", hidden=True),
        click.option("--no-default-input", is_flag=True, hidden=True),
        click.option("-v", "--verbose", is_flag=True, help="Log to stderr; implies --no-shared."),
        click.option("--no-interrupt", is_flag=True, help="Allow 1,000 steps a turn."),
        session_options,
        scratch_option,
        schema_option,
        message_options,
        waiting_options,
        click.option("--non-interactive", is_flag=True, help="Print the answer to -p, and exit."),
        click.option(
            "-p",
            "--prompt",
            metavar="TEXT",
            help="The first message; piped text is its data.",
        ),
    ):
        function = option(function)
    return function


class Chat:
    """Opens sessions for a terminal. It implements `chi.client.view.threads.SessionOpener`."""

    def __init__(self, options: dict[str, Any], *, shared: bool | None) -> None:
        from chi.config.load import load_config

        self._options = options
        self._one_shot = _is_one_shot(options)
        _export_settings(options)
        self._config = load_config()
        _refuse_ignored_server_flags(options, self._config)
        for key in ("no_interrupt", "no_default_input"):
            options[key] = options[key] or self._config.flag(key)
        self._shared = not (
            options["non_interactive"] or options["verbose"] or options["scratch"]
        ) and (self._config.flag("session.shared") if shared is None else shared)
        self._wanted = to_session_options(options)
        self._hosted: dict[str, HostedWorker] = {}
        self._attached: Sidecar | None = None

    def run(self, session_id: str | None) -> int:
        if self._one_shot:
            return self._answer_once(session_id)
        prompt = self._first_message()
        session_id = self._prepare(session_id)
        try:
            from chi.frontends.terminal import repl

            prefill = (
                "" if self._options["no_default_input"] else self._config.text("default.input")
            )
            return repl.run(self, session_id, prompt=prompt, prefill=prefill)
        finally:
            self._close_hosted()

    def _prepare(self, session_id: str | None) -> str | None:
        if session_id is None:
            self._choose_model()
            return None
        return self._reopen(session_id).id

    def _first_message(self) -> str | None:
        """The REPL's first message, with `--file` and `--image` turned into `@path` mentions."""
        from chi.client.mentions import mention

        prompt: str | None = self._options["prompt"]
        names = (*self._options["files"], *self._options["images"])
        if names and not prompt:
            raise ChiError("--file and --image go with a message: -p TEXT")
        if missing := [name for name in names if not os.path.exists(name)]:
            raise ChiError(f"there is no file {missing[0]}")
        return prompt and " ".join([prompt, *(mention(os.path.abspath(name)) for name in names)])

    def _close_hosted(self) -> None:
        for hosted in list(self._hosted.values()):
            hosted.close()

    def attach(self, session_id: str | None, *, attended: bool) -> SessionClient:
        from chi.client.creation import carried_over
        from chi.client.session import SessionClient

        if session_id is None and self._attached and self._attached.record_path.exists():
            self._wanted = carried_over(self._wanted, self._attached)
        sidecar = self._attached = self._open(session_id)
        hosted = self._hosted.get(sidecar.id)
        return SessionClient(
            sidecar,
            f"tui:{os.getpid()}",
            attended=attended,
            no_interrupt=self._options["no_interrupt"],
            on_detach=hosted.close if hosted else lambda: None,
        )

    def _choose_model(self) -> None:
        """Choose the model before the REPL draws, as a first run shows a menu and a download."""
        from chi.client.creation import check_options
        from chi.models.setup.first_run import choose_model

        check_options(self._wanted, warn)
        at_terminal = not self._one_shot and all(os.isatty(stream) for stream in (0, 1, 2))
        model = choose_model(
            self._config, self._options["model"], interactive=at_terminal, say=warn
        )
        self._wanted = self._wanted._replace(model=model)

    def _reopen(self, session_id: str) -> Sidecar:
        from chi.client.creation import amend_session
        from chi.sessions import store

        sidecar = store.resolve(session_id)
        if not sidecar.owner():
            store.refuse_scratch(store.load(sidecar))
        changes, flags = self._wanted, set(session_options.given(self._options))
        if flags & {"--memory", "--mute"} and sidecar.owner():
            warn("The session has a worker, so --memory and --mute are ignored; try /mute.")
            changes, flags = changes._replace(memories=(), mutes=()), flags - {"--memory", "--mute"}
        if flags:
            amend_session(sidecar, changes, warn)
        return sidecar

    def _open(self, session_id: str | None) -> Sidecar:
        from chi.client.creation import create_session
        from chi.sessions.sidecar import resolve

        sidecar = create_session(self._wanted) if session_id is None else resolve(session_id)
        hosted = self._hosted.get(sidecar.id)
        if not self._shared and not (hosted and hosted.running):
            from chi.worker.hosted import HostedWorker

            self._hosted[sidecar.id] = HostedWorker(
                sidecar, interactive=True, verbose=self._options["verbose"]
            )
        return sidecar

    def _answer_once(self, session_id: str | None) -> int:
        from chi.cli.one_turn import answer_once
        from chi.client.creation import create_session
        from chi.sessions.sidecar import resolve

        options, unattended = self._options, self._options["non_interactive"]
        if not (unattended or options["output_format"]) and os.isatty(1):
            options = options | {"stream": True, "progress": True}
        report = OutcomePrinter("chi", options)

        def answer() -> int:
            message = ScriptMessage("chi", options["prompt"], options, report.deadline)
            if not message.text:
                raise ChiError("one turn needs a prompt: -p TEXT")
            reopened = self._prepare(session_id)
            sidecar = resolve(reopened) if reopened else create_session(self._wanted)
            if unattended and not (options["output_format"] or options["scratch"]):
                warn(f"Session: {sidecar.id}")
            return answer_once(
                sidecar,
                message,
                report,
                hosted=not self._shared,
                no_interrupt=unattended or options["no_interrupt"],
                verbose=options["verbose"],
            )

        return report.guarded(answer) if options["output_format"] else answer()


def _is_one_shot(options: dict[str, Any]) -> bool:
    """Whether to run one turn and exit.

    Text piped beside `-p` is data. It must never reach the REPL, which would run its lines as
    commands.
    """
    asked = waiting_options.given(options) + schema_option.given(options)
    is_fed = options["prompt"] is not None and is_piped()
    return bool(options["non_interactive"] or options["stdin"] or asked or is_fed)


def _export_settings(options: dict[str, Any]) -> None:
    """Export setting flags as variables, so that they also apply to workers started from here."""
    from chi.config.load import as_text, convert

    if options["default_model"]:
        os.environ["CHI_DEFAULT_MODEL"] = options["default_model"]
    for setting in _FLAGGED:
        if (value := options[setting.variable.lower()]) is not None:
            try:
                convert(setting, value)
            except ValueError as error:
                raise ChiError(f"{setting.option} {error}") from error
            os.environ[f"CHI_{setting.variable}"] = as_text(value)


def _refuse_ignored_server_flags(options: dict[str, Any], config: Config) -> None:
    """Refuse `--server-host` and `--server-port` when `hosts:` would override them.

    Otherwise the prompt would go to a server other than the one that the user named.
    """
    if options["server_host"] is None and options["server_port"] is None:
        return
    from chi.config.host_entries import configured_hosts, default_host, server_host
    from chi.config.hosts import resolve_model

    if not configured_hosts(config):
        return
    model = options["model"] or config.text("default.model")
    used = resolve_model(config, model).host if model else default_host(config)
    if used.place != server_host(config).place:
        raise UsageError(
            "--server-host and --server-port apply only without `hosts:`, so this would go to "
            f"'{used.name}'; add that server with `chi bootstrap`, and name it in --model HOST:ID"
        )
