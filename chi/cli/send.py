"""`chi send`."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from chi.cli.options import (
    session_argument,
    session_options,
    to_session_options,
    waiting_options,
)
from chi.cli.output import say, warn
from chi.cli.piped import quoted_above, read_stdin
from chi.cli.reporting import Report, headline
from chi.client import delivery
from chi.client.connection import Connection, connect, find_worker
from chi.client.results import Sent
from chi.client.waiting import next_reply
from chi.core.errors import ChiError, SessionError, SessionNotFoundError, StorageError, UsageError
from chi.core.text import plural
from chi.sessions.inbox import MAX_MESSAGE_BYTES
from chi.sessions.sidecar import Sidecar, resolve

_NAME = "chi send"
# Without --wait, a session command gets this long to fail before it counts as sent.
_COMMAND_SECONDS = 1
# However short --timeout is, the message gets this long to be read and handed over.
_HANDOVER_SECONDS = 1


@click.command("send", epilog='Example: git diff | chi send --new --wait -m "Review this"')
@session_argument("ids", "[ID]...", nargs=-1)
@click.option("-m", "--message", metavar="TEXT", help="The message. Piped text is quoted above it.")
@click.option("--new", is_flag=True, help="Start a session; --dir to --llm-context* set it up.")
@click.option("--last", is_flag=True, help="Send to this project's newest session.")
@click.option("--wait", is_flag=True, help="Print the answer. With no message, the next one.")
@waiting_options
@click.option("--queue", is_flag=True, help="Wait for a turn of its own.")
@click.option("--key", metavar="KEY", help="Run at most once; a repeat reports the first outcome.")
@click.option("--schema", metavar="FILE", help="Answer with JSON valid under this JSON Schema.")
@click.option("--image", "images", metavar="PATH", multiple=True, help="Attach an image.")
@click.option("--no-stdin", is_flag=True, help="Leave standard input alone.")
@session_options
def command(**options: Any) -> int:
    """Send a message or a session command to sessions."""
    _check_usage(options)
    sending = _Sending(options)
    if not options["wait"]:
        return sending.to_all()
    report = Report(_NAME, options["style"])
    return report.guarded(lambda: sending.and_wait(report))


def _check_usage(options: dict[str, Any]) -> None:
    targets = bool(options["ids"]) + options["new"] + options["last"]
    if targets != 1:
        raise UsageError("give session ids, --new or --last" + (", not several" if targets else ""))
    if (flags := session_options.given(options)) and not options["new"]:
        raise UsageError(f"{flags[0]} goes only with --new")
    if not options["wait"] and (options["timeout"] or options["style"]):
        raise UsageError("--timeout and --format go only with --wait")
    if options["wait"] and len(set(options["ids"])) > 1:
        raise UsageError("--wait takes one session")
    if options["key"] == "":
        raise UsageError("--key is empty")


class _Sending:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._started = options, time.monotonic()
        self._timeout: float | None = options["timeout"]
        self._deadline = self._timeout and self._started + max(self._timeout, _HANDOVER_SECONDS)
        self._queue: bool = options["queue"] or options["key"] is not None
        self._images = [Path(name).expanduser() for name in options["images"]]
        self._text, self._schema = "", None
        self._may_be_command = not self._images

    def to_all(self) -> int:
        self._read_message()
        failures, done = 0, set()
        for target in self._options["ids"] or [None]:
            try:
                sidecar = self._find(target)
            except SessionNotFoundError as error:
                warn(f"{_NAME}: {error}")
                failures += 1
                continue
            if sidecar.id not in done:
                done.add(sidecar.id)
                failures += not self._to_one(sidecar)
        return 1 if failures else 0

    def _to_one(self, sidecar: Sidecar) -> bool:
        try:
            with self._connect(sidecar) as connection:
                sent = self._send(connection, time.monotonic() + _COMMAND_SECONDS)
                delivery.wake(connection, sent)
                for warning in sent._warnings:
                    warn(f"Warning: {warning}")
                if sent._outcome and sent._outcome["status"] in ("error", "worker_gone"):
                    raise ChiError(sent._outcome["detail"])
                self._acknowledge(connection, sent, say)
        except ChiError as error:
            if self._options["new"] and not sidecar.record_path.exists():
                raise
            verdict = "refused" if isinstance(error, SessionError) else "failed"
            say(f"{sidecar.short_id}  {verdict}: {error}")
            return False
        return True

    def and_wait(self, report: Report) -> int:
        self._read_message()
        sidecar = self._find(next(iter(self._options["ids"]), None))
        report.session_id = sidecar.id
        if not self._text:
            listener = find_worker(sidecar, self._deadline)
            if listener:
                report.follow(listener)
                if asked := listener.hello["question"]:
                    warn(f"{_NAME}: a question is open; waiting for what follows its answer")
                    warn(f"  answer it:  {asked['answer_with']}")
            sent = next_reply(sidecar, listener)
            return report.wait(sent, listener, self._timeout, self._started)
        try:
            connection = self._connect(sidecar)
            report.follow(connection)
            sent = self._send(connection, self._deadline)
        except SessionError as error:
            is_busy = isinstance(error, _BusyError)
            raise ChiError(
                f"{sidecar.short_id}  {'' if is_busy else 'refused: '}{error}"
            ) from error
        self._acknowledge(connection, sent, warn)
        return report.wait(sent, connection, self._timeout, self._started)

    def _read_message(self) -> None:
        options = self._options
        if options["schema"] is not None:
            self._schema = _read_schema(Path(options["schema"]))
        piped = ""
        if not options["no_stdin"]:
            piped = read_stdin(_NAME, MAX_MESSAGE_BYTES, "message", self._deadline) or ""
        # A document may start with `!`, and must not run as a script.
        self._may_be_command &= "\n" not in piped.strip()
        self._text = quoted_above(piped, options["message"] or "")
        needs_text = options["new"] or self._images or self._queue or options["schema"]
        if self._text:
            delivery.checked_text(self._text)
        elif needs_text or options["message"] is not None or not options["wait"]:
            raise UsageError("no message: pass -m TEXT, or pipe text in")
        if self._images:
            delivery.check_images(self._images)

    def _find(self, target: str | None) -> Sidecar:
        if target is not None:
            return resolve(target)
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
            return connect(sidecar, self._deadline)
        try:
            if self._images:
                delivery.check_vision(sidecar)
            return connect(sidecar)
        except ChiError as error:
            from chi.sessions.retention import remove_unowned

            remove_unowned(sidecar)
            raise ChiError(f"could not start a session: {error}") from error

    def _send(self, connection: Connection, deadline: float | None) -> Sent:
        options = self._options
        line, key = self._text if self._may_be_command else "", options["key"]
        if sent := delivery.run_command(connection, line, deadline, queue=self._queue, key=key):
            return sent
        # A worker that has just been started is busy only with what a dead one left.
        if options["wait"] and not (self._queue or connection.started):
            _refuse_if_busy(connection)
        return delivery.enqueue(
            connection.sidecar,
            self._text,
            self._images,
            client_id="cli:send",
            # A waiter that lost a race with another sender still gets its own answer.
            queue=self._queue or options["wait"],
            key=key,
            schema=self._schema,
        )

    def _acknowledge(self, connection: Connection, sent: Sent, show: Callable[[str], None]) -> None:
        sidecar, is_command = connection.sidecar, sent._is_command
        images = f" with {plural(len(self._images), 'image')}" if self._images else ""
        if self._options["new"]:
            show(f"{sidecar.id}  started{images}" + "; sent as a session command" * is_command)
            if self._options["model"] and (warning := _unlisted(self._options["model"])):
                warn(f"{_NAME}: warning: {warning}")
        elif is_command:
            show(f"{sidecar.short_id}  sent as a session command")
        else:
            note = " (started its worker)" if connection.started else ""
            if connection.hello["running"]:
                own_turn = self._queue or self._images or self._schema is not None
                when = "runs after the current turn" if own_turn else "the running turn picks it up"
                note = f" ({when})"
            show(f"{sidecar.short_id}  sent{images}{note}")


class _BusyError(SessionError):
    """Its text is the whole status line."""


def _refuse_if_busy(connection: Connection) -> None:
    if asked := connection.hello["question"]:
        what = "an approval" if asked["question"]["kind"] == "approval" else "an answer"
        raise _BusyError(
            f"waiting for {what}: {headline(asked['question'])}; {asked['answer_with']}"
        )
    if connection.hello["running"]:
        raise _BusyError("busy: a turn is running; wait or attach, or send with --queue")


def _unlisted(model: str) -> str | None:
    """Asked once the session has started, so that a slow server delays no message."""
    from chi.config.hosts import resolve_model
    from chi.config.load import load_config

    config = load_config()
    if model == config.text("default.model") or (ref := resolve_model(config, model)).host.embedded:
        return None
    from chi.models.setup.probe import probe

    with suppress(ChiError):  # The turn will report it.
        return probe(config, ref).unlisted
    return None


def _read_schema(path: Path) -> Any:
    import json

    from chi.core.files import read_text
    from chi.core.json_schema import check_schema

    try:
        schema = json.loads(read_text(path))
        check_schema(schema)
    except (StorageError, UsageError) as error:
        raise UsageError(f"--schema {path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--schema {path} is not JSON: {error}") from error
    return schema
