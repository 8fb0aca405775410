"""Commands about the session itself: help, the step limit, retrying, forking, the shell."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from chi.config.secrets import mask
from chi.core.errors import SessionError, UsageError
from chi.core.ids import new_id
from chi.core.messages import USER, Message
from chi.core.preview import capped
from chi.core.questions import CONTINUE, STOP, Answer
from chi.core.text import one_line, plural
from chi.engine.commands import CommandResult
from chi.sessions import returned
from chi.sessions.address import ANY_TURN
from chi.sessions.journal import Change
from chi.worker.scheduler import SENT_BY_AGENT

if TYPE_CHECKING:
    from chi.worker.worker import Worker

_SHELL_HELP = (
    ("!COMMAND", "run a shell command; its output joins the conversation"),
    ("!rollback", "erase the last canceled, failed or unfinished turn"),
)
_HELP_COLUMN = 24


async def show_help(host: Worker, arguments: str) -> str:
    def row(synopsis: str, description: str) -> str:
        gap = "\n  " + " " * _HELP_COLUMN if len(synopsis) > _HELP_COLUMN else ""
        return f"  {synopsis:{_HELP_COLUMN}}{gap}  {description}"

    lines = ["commands:"]
    commands = sorted(host.commands.values(), key=lambda one: (one.bundle or "", one.name))
    for bundle, group in groupby(commands, lambda one: one.bundle):
        if bundle:
            lines.append(f"bundle {bundle}:")
        lines += [row(f"{one.name} {one.usage}".rstrip(), one.description) for one in group]
        if not bundle:
            lines += [row(*entry) for entry in _SHELL_HELP]
    return "\n".join(lines)


async def go_on(host: Worker, arguments: str) -> str | CommandResult:
    word, *reason = arguments.replace(",", " ", 1).split(None, 1) or ["yes"]
    choices = {"yes": CONTINUE, "y": CONTINUE, "no": STOP, "n": STOP}
    if word.lower() not in choices:
        raise UsageError("usage: /continue [yes|no|no, REASON]")
    answer = Answer((choices[word.lower()],), "".join(reason), SENT_BY_AGENT.get())
    question, last_turn = host.questions.open, host.session.record.last_turn or {}
    if question and question.kind == "continue":
        host.questions.answer(answer)
    elif (
        last_turn.get("exhausted")
        and _unfinished_turn(host) is not None
        and not host.scheduler.busy
    ):
        # The question went with an earlier worker; the turn is as unfinished as it was.
        host.questions.check_continue(answer)
        host.scheduler.answer_step_limit(answer)
    else:
        return "nothing to continue"
    return CommandResult(follows=ANY_TURN)


async def retry(host: Worker, arguments: str) -> str | CommandResult:
    if not (waiting := returned.messages(host.session.sidecar)):
        return "nothing to retry"
    *earlier, newest = waiting
    again = replace(newest, id=new_id())
    host.submit(again)
    more = f" ({plural(len(earlier), 'earlier message')} can be retried too)" if earlier else ""
    return CommandResult(f"sending again: {one_line(again.prompt, 60)}{more}", follows=again.id)


async def fork(host: Worker, arguments: str) -> CommandResult:
    from chi.client.creation import fork_session

    if arguments and not (arguments.isascii() and arguments.isdigit() and len(arguments) < 10):
        raise UsageError("usage: /fork [TURN], where TURN is how many turns the fork keeps")
    child = fork_session(host.session.sidecar, turn=int(arguments) if arguments else None)
    return CommandResult(f"{child.id}  forked", switch_to=child.id)


async def tree(host: Worker, arguments: str) -> str:
    from chi.client.listing import draw_tree, trees
    from chi.engine.tool import in_thread

    session_id = host.session.id
    return await in_thread(lambda: draw_tree(trees(session_id), session_id))


async def shell(host: Worker, command: str) -> str:
    from chi.tools.shell.execute import run_for_user

    output = mask(await run_for_user(host, command), host.config)
    kept = capped(output, host.config.integer("max_tool_output_chars"))
    host.session.append(Message(USER, f"!({mask(command, host.config)})\n{kept}"))
    return output


async def rollback(host: Worker, arguments: str) -> str:
    start = _unfinished_turn(host)
    if start is None:
        return "nothing to rollback"
    if host.questions.open and host.questions.open.kind != "continue":
        raise SessionError("a question is waiting; answer it first")
    host.questions.close()
    messages = host.session.messages
    notes = [message for message in messages[start:] if message.kind == "note"]
    host.session.change(Change((start, len(messages), notes), keep={"unfinished": None}))
    return "rolled back the last turn; files that it changed stay as they are"


def _unfinished_turn(host: Worker) -> int | None:
    """Where the last turn starts, if it gave no answer and nothing has been said since."""
    record = host.session.record
    for index in reversed(range(len(record.messages))):
        message = record.messages[index]
        if message.role == USER and (message.starts_turn or message.kind is None):
            is_that_turn = message.turn_id and message.turn_id == record.chi.get("unfinished")
            return index if is_that_turn else None
    return None
