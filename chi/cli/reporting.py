"""Printing a wait's outcome as text, JSON or JSON lines."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from chi.cli.live import StreamedText, show_progress
from chi.cli.output import say, say_json, warn
from chi.client.connection import Connection, Json, warning_in
from chi.client.results import Outcome, Sent
from chi.client.waiting import Wait
from chi.core.errors import ChiError, UsageError
from chi.sessions import outcomes

_NOTICEABLE_SECONDS = 0.5
# However short --timeout is, the message gets this long to be read and handed over.
_HANDOVER_SECONDS = 1


class OutcomePrinter:
    def __init__(self, command: str, options: Mapping[str, Any]) -> None:
        """`options` holds the values of `waiting_options`. The timeout counts from now."""
        self._command, self._format = command, options["output_format"] or "text"
        if options["stream"] and self._format == "json":
            raise UsageError("--stream prints plain text; for JSON as it comes, use --format jsonl")
        self._timeout: float | None = options["timeout"]
        self._started = time.monotonic()
        self.deadline = self._timeout and self._started + max(self._timeout, _HANDOVER_SECONDS)
        # The answer goes here even if the caller later redirects standard output.
        self._stdout = sys.stdout
        # With a schema, don't stream: the answer is of no use until it has been checked.
        streams = options["stream"] and self._format == "text" and not options.get("schema")
        self._streamed = StreamedText(self._stdout) if streams else None
        self._progress: bool = options["progress"]
        self._follows = self._format == "jsonl" or streams or self._progress
        self.session_id: str | None = None
        # Keys to add to the final object.
        self.extra: dict[str, Any] = {}
        # Events are skipped until the turn that takes this input begins.
        self._awaited_input: str | None = None
        self._connection: Connection | None = None

    def guarded(self, work: Callable[[], int]) -> int:
        """Run `work`, making sure that an outcome is printed on a failure or on Ctrl-C too."""
        try:
            return work()
        except UsageError:
            raise
        except (ChiError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            why = str(error) or "the worker didn't respond in time; nothing was sent"
            self.show(Outcome(outcomes.plain(self.session_id, "error", why)))
            return 1
        except KeyboardInterrupt:
            if self.session_id:
                detail = f"still running: chi --attach {self.session_id}"
                self.show(Outcome(outcomes.plain(self.session_id, "running", detail)))
            return 130
        finally:
            if self._connection:
                self._connection.close()

    def follow(self, connection: Connection) -> None:
        """Start following events. Call this before sending, so that none is missed."""
        self.session_id, self._connection = connection.sidecar.id, connection
        if self._follows:
            connection.request("follow")

    def wait(self, sent: Sent) -> int:
        outcome = self.outcome(sent)
        self.show(outcome)
        return outcome.exit_code

    def outcome(self, sent: Sent) -> Outcome:
        self.session_id, self._awaited_input = sent.session_id, sent.input_id
        wait = Wait(sent, self._hear, follow=self._follows)
        return wait.run(self._connection, self._timeout, self._started)

    def _hear(self, frame: Json) -> None:
        if warning := warning_in(frame):
            warn(f"Warning: {warning}")
        elif frame["type"] == "waiting" and (frame["seconds"] or 0) >= _NOTICEABLE_SECONDS:
            wait = f"{frame['reason']}, {frame['seconds']:.1f} s left"
            warn(f"{self._command}: {wait}" + (frame["detail"] and f" ({frame['detail']})"))
        if frame.get("input_id") == self._awaited_input:
            self._awaited_input = None
        is_ours = self._awaited_input is None or warning
        if not is_ours or frame["type"] == "attached":
            return
        if self._format == "jsonl":
            say_json(frame, self._stdout)
        if self._streamed:
            self._streamed.hear(frame)
        if self._progress:
            show_progress(frame)

    def show(self, outcome: Outcome) -> None:
        if self._streamed:
            self._streamed.end_reply()
        if self._format != "text":
            say_json(outcome.to_json() | self.extra, self._stdout)
        if outcome.status in ("answered", "command"):
            shown = self._streamed and self._streamed.has_shown(outcome.text)
            if self._format == "text" and outcome.text and not shown:
                say(outcome.text.removesuffix("\n"), self._stdout)
        elif outcome.question is None:
            warn(f"{self._command}: {outcome.detail}")
        elif self._format == "text":
            warn(f"{self._command}: {_describe_question(outcome, outcome.question)}")
        if outcome.work and self._format == "text":
            self._stdout.flush()
            warn(outcome.work)


def headline(question: Mapping[str, Any]) -> str:
    return str(question.get("header") or question["text"].partition("\n")[0])


def _describe_question(outcome: Outcome, question: Mapping[str, Any]) -> str:
    lines = [f"waiting for an answer ({question['kind']}): {headline(question)}"]
    lines += [f"  {line}" for line in question["text"].split("\n")]
    lines += [f"    {number}. {label}" for number, label in enumerate(question["options"], 1)]
    lines += [
        f"  answer it:  {outcome.to_json()['answer_with']}",
        f"  or open it: chi --attach {outcome.session_id}",
    ]
    return "\n".join(lines)
