"""`chi send`."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import click

from chi.cli.message import ScriptMessage, message_options, schema_option
from chi.cli.options import (
    scratch_option,
    session_argument,
    session_options,
    to_session_options,
    waiting_options,
)
from chi.cli.output import warn
from chi.cli.reporting import OutcomePrinter, headline
from chi.cli.targets import for_each_session
from chi.client.connection import Connection, connect, find_worker
from chi.client.results import Sent
from chi.client.session import SessionClient
from chi.client.waiting import next_reply
from chi.core.errors import ChiError, SessionError, UsageError
from chi.core.text import one_line, plural
from chi.sessions.sidecar import Sidecar, resolve

_NAME = "chi send"
# Without --wait, a session command gets this long to fail before it counts as sent.
_COMMAND_SECONDS = 1
# The session options that may also be given for an existing session.
_CHECK_OPTIONS = ("check", "attempts", "escalate")


@click.command("send", epilog='Example: git diff | chi send --new --wait -m "Review this"')
@session_argument("ids", "[ID]...", nargs=-1)
@click.option("-m", "--message", metavar="TEXT", help="The message. Piped text is quoted above it.")
@click.option("--new", is_flag=True, help="Start a session; --scratch and all below set it up.")
@click.option("--last", is_flag=True, help="Send to this project's newest session.")
@click.option("--wait", is_flag=True, help="Print the answer. With no message, the next one.")
@waiting_options
@click.option("--queue", is_flag=True, help="Wait for a turn of its own.")
@click.option("--key", metavar="KEY", help="Run at most once; a repeat reports the first outcome.")
@message_options
@schema_option
@scratch_option
@session_options
def command(**options: Any) -> int:
    """Send a message or a session command to sessions."""
    _check_usage(options)
    report = OutcomePrinter(_NAME, options)
    if not options["wait"]:
        return _Sending(options, report).to_all()
    return report.guarded(lambda: _Sending(options, report).and_wait())


def _check_usage(options: dict[str, Any]) -> None:
    words = options["ids"]
    is_prose = any(len(word.split()) > 1 for word in words)
    if words and options["message"] is None and (options["new"] or options["last"] or is_prose):
        import shlex

        text = " ".join(words) if options["new"] or options["last"] else words[-1]
        raise UsageError(f"a message goes after -m, as in: -m {shlex.quote(one_line(text, 60))}")
    targets = [bool(words), options["new"], options["last"]].count(True)
    if targets != 1:
        raise UsageError("give session ids, --new or --last" + (", not several" if targets else ""))
    flags = session_options.given(options) + scratch_option.given(options)
    flags = [flag for flag in flags if flag[2:] not in _CHECK_OPTIONS]
    if flags and not options["new"]:
        raise UsageError(f"{flags[0]} goes only with --new")
    flags = waiting_options.given(options) + scratch_option.given(options)
    if flags and not options["wait"]:
        raise UsageError(f"{flags[0]} goes only with --wait")
    if options["wait"] and len(set(words)) > 1:
        raise UsageError("--wait takes one session")
    if options["key"] == "":
        raise UsageError("--key is empty")


class _Sending:
    def __init__(self, options: dict[str, Any], report: OutcomePrinter) -> None:
        self._options, self._report, self._deadline = options, report, report.deadline
        self._queue: bool = options["queue"] or options["key"] is not None
        typed = options["message"]
        self._message = ScriptMessage(_NAME, typed, options, self._deadline, piped_is_message=True)
        self._images = self._message.images
        needs_text = options["new"] or self._images or self._queue or options["schema"]
        if not self._message.text and (needs_text or typed is not None or not options["wait"]):
            raise UsageError("no message: pass -m TEXT, or pipe text in")

    def to_all(self) -> int:
        return for_each_session(_NAME, self._options["ids"] or [self._find().id], self._to_one)

    def _to_one(self, sidecar: Sidecar) -> str:
        with self._connect(sidecar) as connection:
            sent = self._send(connection, time.monotonic() + _COMMAND_SECONDS)
        for warning in sent.warnings:
            warn(f"Warning: {warning}")
        if sent._outcome and sent._outcome["status"] in ("error", "worker_gone"):
            raise ChiError(sent._outcome["detail"])
        return self._acknowledgement(connection, sent)

    def and_wait(self) -> int:
        report = self._report
        sidecar = self._find()
        report.session_id = sidecar.id
        if self._options["scratch"]:
            from chi.cli.one_turn import answer_once

            return answer_once(sidecar, self._message, report, hosted=True)
        if not self._message.text:
            listener = find_worker(sidecar, self._deadline)
            if listener:
                report.follow(listener)
                if asked := listener.hello["question"]:
                    warn(f"{_NAME}: a question is open; waiting for what follows its answer")
                    warn(f"  answer it:  {asked['answer_with']}")
            return report.wait(next_reply(sidecar, listener))
        try:
            connection = self._connect(sidecar)
            report.follow(connection)
            sent = self._send(connection, self._deadline)
        except SessionError as error:
            raise ChiError(f"{sidecar.short_id}  refused: {error}") from error
        warn(self._acknowledgement(connection, sent))
        return report.wait(sent)

    def _find(self) -> Sidecar:
        if self._options["ids"]:
            return resolve(self._options["ids"][0])
        if self._options["last"]:
            from chi.client.listing import newest

            return newest()
        from chi.client.creation import create_session

        try:
            return create_session(to_session_options(self._options), warn)
        except UsageError:
            raise
        except ChiError as error:
            raise ChiError(f"could not start a session: {error}") from error

    def _connect(self, sidecar: Sidecar) -> Connection:
        if not self._options["new"]:
            self._set_check(sidecar)
            return connect(sidecar, self._deadline)
        try:
            if self._images:
                from chi.client.images import check_vision

                check_vision(sidecar)
            return connect(sidecar)
        except ChiError as error:
            from chi.sessions.retention import remove_unowned

            remove_unowned(sidecar)
            raise ChiError(f"could not start a session: {error}") from error

    def _set_check(self, sidecar: Sidecar) -> None:
        if all(self._options[key] is None for key in _CHECK_OPTIONS):
            return
        from chi.client.creation import SessionOptions, amend_session
        from chi.sessions.store import load

        given, kept = {key: self._options[key] for key in _CHECK_OPTIONS}, load(sidecar).chi
        if any(value not in (None, kept.get(key)) for key, value in given.items()):
            amend_session(sidecar, SessionOptions(**given), warn)

    def _send(self, connection: Connection, deadline: float | None) -> Sent:
        key, waits = self._options["key"], self._options["wait"]
        session = SessionClient(connection.sidecar, "cli:send", connection=connection)
        if sent := session.run_command(self._message.line, deadline, queue=self._queue, key=key):
            return sent
        # A worker that has just started can only be busy with what a dead one left, so don't
        # refuse.
        if waits and not (self._queue or connection.started):
            _refuse_if_busy(connection)
        # With --wait, always queue, so that a sender that loses a race still gets its own answer.
        return self._message.send(session, queue=self._queue or waits, key=key, wake=not waits)

    def _acknowledgement(self, connection: Connection, sent: Sent) -> str:
        sidecar = connection.sidecar
        images = f" with {plural(len(self._images), 'image')}" if self._images else ""
        if self._options["new"]:
            if self._options["model"] and (warning := _unlisted(self._options["model"])):
                warn(f"{_NAME}: warning: {warning}")
            how = "; sent as a session command" if sent._is_command else ""
            return f"{sidecar.id}  started{images}{how}"
        if sent._is_command:
            return f"{sidecar.short_id}  sent as a session command"
        note = " (started its worker)" if connection.started else ""
        if connection.hello["running"]:
            own_turn = self._queue or self._images or self._message.schema is not None
            when = "runs after the current turn" if own_turn else "the running turn picks it up"
            note = f" ({when})"
        return f"{sidecar.short_id}  sent{images}{note}"


def _refuse_if_busy(connection: Connection) -> None:
    name = connection.sidecar.short_id
    if asked := connection.hello["question"]:
        what = "an approval" if asked["question"]["kind"] == "approval" else "an answer"
        about = f"{headline(asked['question'])}; {asked['answer_with']}"
        raise ChiError(f"{name}  waiting for {what}: {about}")
    if connection.hello["running"]:
        raise ChiError(f"{name}  busy: a turn is running; wait or attach, or send with --queue")


def _unlisted(model: str) -> str | None:
    """Return a warning if the server doesn't list the model.

    This runs after the session has started, so that a slow server delays no message.
    """
    from chi.config.hosts import resolve_model
    from chi.config.load import load_config

    config = load_config()
    if model == config.text("default.model") or (ref := resolve_model(config, model)).host.embedded:
        return None
    from chi.models.setup.probe import probe

    with suppress(ChiError):  # The turn itself will report any failure.
        return probe(config, ref).unlisted
    return None
