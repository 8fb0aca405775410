"""Printing a wait's outcome as text, JSON or JSON lines."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from chi.cli.output import say, say_json, warn
from chi.client.connection import Connection, Json
from chi.client.delivery import warning_in
from chi.client.results import Outcome, Sent
from chi.client.waiting import Wait
from chi.core.errors import ChiError, UsageError
from chi.sessions import outcomes

_NOTICEABLE_SECONDS = 0.5


class Report:
    def __init__(self, command: str, style: str | None) -> None:
        self._command, self._style = command, style or "text"
        # The answer goes here even if the caller later redirects standard output.
        self._stdout = sys.stdout
        self.session_id: str | None = None
        # Keys to add to the final object.
        self.extra: dict[str, Any] = {}
        # With JSON lines, the events of turns before this input's are left out.
        self._awaited_input: str | None = None
        self._connection: Connection | None = None

    def guarded(self, work: Callable[[], int]) -> int:
        """Run `work`. A JSON reader gets its object on a failure or on Ctrl-C too."""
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
        """Call before sending, so that no event is missed."""
        self.session_id, self._connection = connection.sidecar.id, connection
        if self._style == "jsonl":
            connection.request("follow")

    def wait(
        self, sent: Sent, connection: Connection | None, timeout: float | None, started: float
    ) -> int:
        self.session_id, self._awaited_input = sent.session_id, sent.input_id
        wait = Wait(sent, self._hear, follow=self._style == "jsonl")
        outcome = wait.run(connection, timeout, started)
        self.show(outcome)
        return outcome.exit_code

    def _hear(self, frame: Json) -> None:
        if warning := warning_in(frame):
            warn(f"Warning: {warning}")
        elif frame["type"] == "waiting" and (frame["seconds"] or 0) >= _NOTICEABLE_SECONDS:
            wait = f"{frame['reason']}, {frame['seconds']:.1f} s left"
            warn(f"{self._command}: {wait}" + (frame["detail"] and f" ({frame['detail']})"))
        if frame.get("input_id") == self._awaited_input:
            self._awaited_input = None
        is_ours = self._awaited_input is None or warning
        if self._style == "jsonl" and is_ours and frame["type"] != "attached":
            say_json(frame)

    def show(self, outcome: Outcome) -> None:
        if self._style != "text":
            say_json(outcome.to_json() | self.extra)
        if outcome.status in ("answered", "command"):
            if self._style == "text" and outcome.text:
                say(outcome.text.removesuffix("\n"), self._stdout)
        elif outcome.question is None:
            warn(f"{self._command}: {outcome.detail}")
        elif self._style == "text":
            warn(f"{self._command}: {_describe_question(outcome, outcome.question)}")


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
