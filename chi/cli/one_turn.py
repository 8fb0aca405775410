"""A turn that belongs to the command that asked for it: Ctrl-C cancels it."""

from __future__ import annotations

import sys
from contextlib import ExitStack, redirect_stdout

from chi.cli.message import ScriptMessage
from chi.cli.reporting import OutcomePrinter
from chi.client.connection import connect
from chi.client.results import Outcome
from chi.client.session import SessionClient
from chi.sessions import outcomes
from chi.sessions.sidecar import Sidecar

_TIMED_OUT, _INTERRUPTED = 4, 130


def answer_once(
    sidecar: Sidecar,
    message: ScriptMessage,
    report: OutcomePrinter,
    *,
    hosted: bool,
    no_interrupt: bool = True,
    verbose: bool = False,
) -> int:
    """Run one turn, print its outcome, and return the exit code.

    A `hosted` worker lives in this process, asks no questions, and ends with the turn.
    """
    # Plugins may run in this process, and what they print is no part of the answer.
    with redirect_stdout(sys.stderr), ExitStack() as leaving:
        if hosted:
            from chi.worker.hosted import HostedWorker

            leaving.callback(HostedWorker(sidecar, interactive=False, verbose=verbose).close)
        connection = leaving.enter_context(connect(sidecar))
        try:
            report.follow(connection)
            session = SessionClient(sidecar, no_interrupt=no_interrupt, connection=connection)
            sent = session.run_command(message.line, report.deadline, queue=True)
            outcome = report.outcome(sent or message.send(session, queue=True, wake=False))
        except KeyboardInterrupt:
            report.show(_cancel(sidecar, "ctrl_c", "the turn was canceled"))
            return _INTERRUPTED
        if hosted and outcome.status == "running":
            report.show(_cancel(sidecar, "timeout", "the turn was canceled at the timeout"))
            return _TIMED_OUT
    report.show(
        outcome if sidecar.record_path.exists() else Outcome(outcomes.unsaved(outcome.to_json()))
    )
    if sidecar.tasks.exists():
        from chi.client.tasks import tasks_that_go_on

        for line in tasks_that_go_on(sidecar.id):
            print(line, file=sys.stderr)
    return outcome.exit_code


def _cancel(sidecar: Sidecar, reason: str, detail: str) -> Outcome:
    SessionClient(sidecar).cancel(reason)
    return Outcome(outcomes.plain(sidecar.id, "canceled", detail) | {"cancel_reason": reason})
