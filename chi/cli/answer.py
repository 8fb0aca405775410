"""`chi answer`."""

from __future__ import annotations

from typing import Any

import click

from chi.cli.options import session_argument, waiting_options
from chi.cli.output import warn
from chi.cli.reporting import OutcomePrinter
from chi.client.connection import find_worker, our_worker
from chi.client.session import SessionClient
from chi.client.waiting import next_reply
from chi.core.errors import SessionError, UsageError
from chi.sessions.sidecar import Sidecar, resolve


@click.command("answer", epilog="Example: chi answer 3f2a --question QID --option 1")
@session_argument()
@click.option(
    "--question", default="", metavar="QID", help="The question's id; without it, chi names it."
)
@click.option("--option", "options", multiple=True, metavar="N|LABEL", help="A choice.")
@click.option("--text", default="", help="Free text, or the reason for a denial.")
@click.option("--dismiss", is_flag=True, help="Decline to answer.")
@waiting_options
def command(
    session_id: str,
    question: str,
    options: tuple[str, ...],
    text: str,
    dismiss: bool,
    **waiting: Any,
) -> int:
    """Answer the question that a session waits on, then wait as chi send --wait does."""
    if not question:
        raise _missing_id(resolve(session_id))
    if dismiss == bool(options or text.strip()):
        raise UsageError("answer with --option or --text, or with --dismiss alone")
    report = OutcomePrinter("chi answer", waiting)

    def answer_and_wait() -> int:
        sidecar = resolve(session_id)
        report.session_id = sidecar.id
        missing = f"no question {question} waits in {sidecar.short_id}"
        if not (our_worker(sidecar) and (connection := find_worker(sidecar))):
            raise SessionError(f"{missing}, as it has no worker; nothing to answer")
        report.follow(connection)
        sent = next_reply(sidecar, connection)
        was_open, sent._known_question = sent._known_question == question, question
        if not SessionClient(sidecar, connection=connection).answer(
            question, options, text.strip()
        ):
            if not (was_open or connection.hello["running"]):
                raise SessionError(f"{missing}; nothing to answer")
            warn(f"chi answer: warning: {missing} any more; waiting for the turn anyway")
            report.extra["answered_here"] = False
        return report.wait(sent)

    return report.guarded(answer_and_wait)


def _missing_id(sidecar: Sidecar) -> UsageError:
    """Build the error for a missing `--question`, showing the question that waits.

    The id is required so that an answer never lands on a later question.
    """
    from chi.core.questions import Question
    from chi.core.text import one_line, printable
    from chi.sessions.skim import skim

    if not (pending := sidecar.owner() and skim(sidecar).pending_question):
        return UsageError(f"--question is missing, and no question waits in {sidecar.short_id}")
    asked = Question.from_json(pending)
    options = "".join(f"\n  {number}. {label}" for number, label in enumerate(asked.options, 1))
    waits = printable(f"{one_line(asked.text, 300)}{options}")
    how = asked.answer_command(sidecar.short_id)
    return UsageError(f"--question is missing. This one waits: {waits}\nAnswer it with: {how}")
