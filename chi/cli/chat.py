"""What `chi` and `chi scratch` share: their options, and opening sessions for a terminal."""

from __future__ import annotations

import os
import sys
import time
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from chi.cli.options import Function, session_options, to_session_options
from chi.cli.output import warn
from chi.config.settings import IGNORED_FLAGS, SETTINGS, Setting
from chi.core.errors import ChiError

if TYPE_CHECKING:
    from chi.client.attachment import Attachment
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
        click.option("--no-default-input", is_flag=True, hidden=True),
        click.option("-v", "--verbose", is_flag=True, help="Log to stderr; implies --no-shared."),
        click.option("--no-interrupt", is_flag=True, help="Allow 1,000 steps a turn."),
        session_options,
        click.option("--non-interactive", is_flag=True, help="Print the answer to -p, and exit."),
        click.option("-p", "--prompt", metavar="TEXT", help="The first message."),
    ):
        function = option(function)
    return function


class Chat:
    """Implements `chi.client.view.link.Sessions`."""

    def __init__(self, options: dict[str, Any], *, shared: bool | None) -> None:
        from chi.config.load import load_config

        self._options = options
        self._one_shot: bool = options["non_interactive"]
        if self._one_shot and not (options["prompt"] or "").strip():
            raise ChiError("--non-interactive needs a prompt: -p TEXT")
        _export_settings(options)
        self._config = load_config()
        self._shared = not (self._one_shot or options["verbose"]) and (
            self._config.flag("session.shared") if shared is None else shared
        )
        self._wanted = to_session_options(options)
        self._hosted: dict[str, HostedWorker] = {}

    def run(self, session_id: str | None) -> int:
        if session_id is None:
            self._choose_model()
        else:
            session_id = self._reopen(session_id).id
        if self._one_shot:
            return self._answer_once(session_id)
        try:
            from chi.frontends.terminal import repl

            prefill = (
                "" if self._options["no_default_input"] else self._config.text("default.input")
            )
            return repl.run(self, session_id, prompt=self._options["prompt"], prefill=prefill)
        finally:
            self._close_hosted()

    def _close_hosted(self) -> None:
        for hosted in list(self._hosted.values()):
            hosted.close()

    def attach(self, session_id: str | None, *, attended: bool) -> Attachment:
        from chi.client.attachment import Attachment

        sidecar = self._open(session_id)
        hosted = self._hosted.get(sidecar.id)
        return Attachment(
            sidecar.id,
            attended=attended,
            no_interrupt=self._options["no_interrupt"],
            detached=hosted.close if hosted else lambda: None,
        )

    def _choose_model(self) -> None:
        """Before the REPL draws, because a first run has a menu and a download to show."""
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
                sidecar, interactive=not self._one_shot, verbose=self._options["verbose"]
            )
        return sidecar

    def _answer_once(self, session_id: str | None) -> int:
        from chi.cli.reporting import Report
        from chi.client import control, delivery
        from chi.client.connection import connect
        from chi.client.creation import existing_folder
        from chi.client.mentions import attach_files

        prompt = delivery.checked_text(self._options["prompt"])
        text, images = attach_files(prompt, existing_folder(self._wanted.dir or "."))
        report = Report("chi", "text")
        # Plugins run in this process, and what they print is no part of the answer.
        with redirect_stdout(sys.stderr), ExitStack() as leaving:
            leaving.callback(self._close_hosted)
            sidecar = self._open(session_id)
            connection = leaving.enter_context(connect(sidecar))
            try:
                sent = delivery.send(connection, text, images=images, queue=True, no_interrupt=True)
                return report.wait(sent, connection, None, time.monotonic())
            except KeyboardInterrupt:
                control.cancel(sidecar, "ctrl_c")
                warn("chi: the turn was canceled")
                return 130


def _export_settings(options: dict[str, Any]) -> None:
    """Flags become variables, which outrank the file here and in the workers started from here."""
    from chi.config.load import as_text, convert

    for setting in _FLAGGED:
        if (value := options[setting.variable.lower()]) is not None:
            try:
                convert(setting, value)
            except ValueError as error:
                raise ChiError(f"{setting.option} {error}") from error
            os.environ[f"CHI_{setting.variable}"] = as_text(value)
