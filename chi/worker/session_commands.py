"""Commands about the session itself: help, the step limit, retrying, forking, the shell."""

from __future__ import annotations

from itertools import groupby

from chi.core.errors import SessionError, UsageError
from chi.core.events import HistoryChanged
from chi.core.ids import new_id
from chi.core.messages import USER, Message
from chi.core.preview import capped
from chi.core.questions import CONTINUE, STOP, Answer, Question
from chi.core.text import one_line, plural
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, CommandResult, command
from chi.engine.hooks import BeforeGeneration, TurnSaved, on
from chi.sessions.address import ANY_TURN
from chi.sessions.journal import RecordChange
from chi.worker.questions import Questions
from chi.worker.scheduler import Scheduler

_HELP_COLUMN = 24


class SessionCommands:
    def __init__(self, agent: Agent, scheduler: Scheduler, questions: Questions) -> None:
        self._runtime, self._commands = agent.runtime, agent.commands
        self._scheduler, self._questions = scheduler, questions
        # The outputs of `!commands` run during this turn, and how many of them are in the history
        # so far.
        self._outputs: list[Message] = []
        self._joined = 0

    @command("/help", "list the commands", anytime=True)
    async def show_help(self, arguments: str) -> str:
        from chi.client.templates import own_templates

        def row(synopsis: str, description: str) -> str:
            gap = "\n  " + " " * _HELP_COLUMN if len(synopsis) > _HELP_COLUMN else ""
            return f"  {synopsis:{_HELP_COLUMN}}{gap}  {description}"

        lines = ["commands:"]
        commands = sorted(
            self._commands.values(),
            key=lambda one: (one.bundle or "", one.name[0] == "!", one.name),
        )
        for bundle, group in groupby(commands, lambda one: one.bundle):
            if bundle:
                lines.append(f"bundle {bundle}:")
            lines += [row(f"{one.name} {one.usage}".rstrip(), one.description) for one in group]
        own = own_templates(self._runtime.cwd, self._commands).values()
        lines += (["templates:"] if own else []) + [row(one.name, one.description()) for one in own]
        return "\n".join(lines)

    @command("/continue [yes|no|no, REASON]", "answer the step limit", anytime=True)
    async def go_on(self, arguments: str) -> str | CommandResult:
        word, *reason = arguments.replace(",", " ", 1).split(None, 1) or ["yes"]
        try:
            chosen = Question("", (CONTINUE, STOP), "continue").choose([word])
        except UsageError:
            raise UsageError("usage: /continue [yes|no|no, REASON]") from None
        answer = Answer(chosen, "".join(reason), SENT_BY_AGENT.get())
        question, last_turn = self._questions.open, self._runtime.session.record.ended
        is_idle = self._runtime.turns.id is None
        if question and question.kind == "continue":
            self._questions.answer(answer)
        elif last_turn.exhausted and self._unfinished_turn() is not None and is_idle:
            # The question was lost when an earlier worker exited, but the turn can still be
            # continued.
            self._questions.check_continue(answer)
            self._scheduler.answer_step_limit(answer)
        else:
            return "nothing to continue"
        return CommandResult(follows=ANY_TURN)

    @command("/retry", "send a rolled-back message again")
    async def retry(self, arguments: str) -> str | CommandResult:
        from chi.sessions import returned

        if not (waiting := returned.messages(self._runtime.session.sidecar)):
            return "nothing to retry"
        *earlier, newest = waiting
        again = newest.with_changes(id=new_id())
        self._runtime.turns.submit(again)
        more = f" ({plural(len(earlier), 'earlier message')} can be retried too)" if earlier else ""
        return CommandResult(f"sending again: {one_line(again.prompt, 60)}{more}", follows=again.id)

    @command("/fork [TURN]", "go on in a copy of this session")
    async def fork(self, arguments: str) -> CommandResult:
        from chi.client.creation import fork_session

        if arguments and not (arguments.isascii() and arguments.isdigit() and len(arguments) < 10):
            raise UsageError("usage: /fork [TURN], where TURN is the last turn kept; see /turns")
        child = fork_session(
            self._runtime.session.sidecar, turn=int(arguments) if arguments else None
        )
        return CommandResult(f"{child.id}  forked", switch_to=child.id)

    @command("/turns", "number the turns, for /fork and /rewind", anytime=True)
    async def turns(self, arguments: str) -> str:
        from chi.sessions.tree import numbered_turns

        return "\n".join(numbered_turns(self._runtime.session.messages)) or "no turn yet"

    @command("/tree", "show this session's fork tree", anytime=True)
    async def tree(self, arguments: str) -> str:
        from chi.client.listing import draw_tree, trees
        from chi.core.threads import in_thread

        session_id = self._runtime.session.id
        return await in_thread(lambda: draw_tree(trees(session_id), session_id))

    @command("!COMMAND", "run a shell command; its output joins the conversation")
    async def shell(self, line: str) -> str:
        from chi.tools.shell.execute import run_for_user

        output = await run_for_user(self._runtime, line)
        kept = capped(output, self._runtime.config.integer("max_tool_output_chars"))
        message = Message(USER, f"!({line})\n{kept}")
        # Hold it back during a turn, or it might land between a call and its result.
        if self._runtime.turns.id:
            self._outputs.append(message)
        else:
            self._runtime.session.append(message)
        return output

    @on(BeforeGeneration)
    async def join_outputs(self, point: BeforeGeneration) -> None:
        if fresh := self._outputs[self._joined :]:
            self._joined = len(self._outputs)
            self._runtime.session.append(*fresh)

    @on(TurnSaved, priority=0)
    async def keep_outputs(self, point: TurnSaved) -> None:
        missing = self._outputs[0 if point.rolled_back else self._joined :]
        self._outputs, self._joined = [], 0
        if missing:
            with self._runtime.session.saving():
                self._runtime.session.append(*missing)

    @command(
        "!rollback", "erase the last canceled, failed or unfinished turn", needs_last_turn=True
    )
    async def rollback(self, arguments: str) -> str:
        start = self._unfinished_turn()
        if start is None:
            return "nothing to rollback"
        if self._questions.open and self._questions.open.kind != "continue":
            raise SessionError("a question is waiting; answer it first")
        self._questions.close()
        messages = self._runtime.session.messages
        notes = [message for message in messages[start:] if message.kind == "note"]
        self._runtime.session.change(
            RecordChange((start, len(messages), notes), keep={"unfinished": None})
        )
        self._runtime.bus.emit(HistoryChanged())
        return "rolled back the last turn; files that it changed stay as they are"

    def _unfinished_turn(self) -> int | None:
        """Return where the last turn starts, if it gave no answer and nothing was said since."""
        record = self._runtime.session.record
        for index in reversed(range(len(record.messages))):
            message = record.messages[index]
            if message.role == USER and (message.starts_turn or message.kind is None):
                is_that_turn = message.turn_id and message.turn_id == record.unfinished_turn
                return index if is_that_turn else None
        return None
