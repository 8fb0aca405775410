"""One turn under `lean`: what the host does with a message, from its route to its answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from chi.core.messages import USER
from chi.core.plan import Plan
from chi.core.text import one_line
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeTurn
from chi.features.scaffold.guided import (
    adding,
    answering,
    commands,
    defining,
    dependencies,
    editing,
    git,
    removing,
    renaming,
)
from chi.features.scaffold.guided.asking import Asker
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.repairing import Repairer
from chi.features.scaffold.guided.routing import route
from chi.features.scaffold.guided.steps import GiveUpError, Steps
from chi.features.scaffold.guided.suspects import with_coverage
from chi.features.work.check_failed import CheckFailed
from chi.features.work.log import check_command
from chi.models.types import Reply, ToolSpec

Action = Callable[[Job], Awaitable[str]]

# By the first word of the command that the model wrote.
WAYS_TO_LOOK: dict[str, Action] = {
    "grep": answering.look_up,
    "where": answering.where,
    "ls": answering.list_files,
    "log": answering.git_log,
    "total": answering.git_count,
    "status": answering.git_status,
    "branches": answering.git_branches,
    "tags": answering.git_tags,
}
WAYS_TO_ACT: dict[str, Action] = {
    "edit": editing.edit,
    "set": editing.edit,
    "remove": removing.remove,
    "add": adding.add,
    "define": defining.define,
    "install": dependencies.install,
    "ignore": adding.ignore,
    "rename": renaming.rename,
    "mv": commands.move,
    "cp": commands.copy,
    "rm": commands.delete,
    "mkdir": commands.make_folder,
    "run": commands.run,
    "branch": git.branch,
    "tag": git.tag,
    "commit": git.commit,
    "restore": commands.restore,
    "revert": git.revert,
    "stash": git.stash,
}
_VAGUE_ACTS = ("edit", "set", "define", "add", "remove", "rename", "restore", "chat")
_REPAIRS_WITHOUT_A_CHECK = 5
_FRESH_TEMPERATURES = (0.8, 0.8, 0.8)
_NO_TOOL = "none"


class Guide:
    def __init__(self, agent: Agent, turn: BeforeTurn) -> None:
        self._agent, self._runtime, self._turn = agent, agent.runtime, turn
        self._asker = Asker(agent.runtime)
        self.steps = Steps(self._lead)
        # Set when the user's check has failed, until the guide has dealt with that.
        self.check_failure: CheckFailed | None = None
        self._chosen_tool: ToolSpec | None = None
        self._repairer: Repairer | None = None
        self._is_debugging = False
        # How many of the session's messages have been looked at for something new from the user.
        self._heard = len(agent.runtime.session.messages)

    async def next_reply(self) -> Reply | None:
        return await self.steps.next_reply()

    def take_chosen_tool(self) -> ToolSpec | None:
        """A plugin's tool that the model has said it needs, for its next reply to call."""
        tool, self._chosen_tool = self._chosen_tool, None
        return tool

    async def _lead(self) -> None:
        text = self._turn.prompt
        answer = await self._carry_out(text) if self._is_for_the_host(text) else None
        while True:
            await self.steps.take(Reply(answer) if answer else None)
            failure, self.check_failure = self.check_failure, None
            if failure:
                answer = await self._after(failure, text)
            elif typed := self._typed_since():
                answer = await self._carry_out(text := typed)
            else:
                answer = await self._next_steps_of_plan()

    def _is_for_the_host(self, text: str) -> bool:
        """Else the model answers by itself: about a picture, under a schema, or with a plan."""
        turn = self._turn
        return bool(text) and not (
            turn.has_images or turn.schema is not None or self._plan.planning
        )

    @property
    def _plan(self) -> Plan:
        return Plan.from_json(self._runtime.session.record.kept("plan"))

    def _typed_since(self) -> str:
        messages = self._runtime.session.messages
        new, self._heard = messages[self._heard :], len(messages)
        return "\n".join(each.content for each in new if each.role == USER and each.kind)

    async def _next_steps_of_plan(self) -> str | None:
        plan, reports = self._plan, []
        for done, step in enumerate(
            () if plan.planning else plan.steps[plan.done :], plan.done + 1
        ):
            reports.append(f"{done}. {await self._carry_out(step) or step}")
            await self.steps.call("plan", done=done)
        return "\n".join(reports) or None

    async def _job(self, text: str) -> Job:
        project = Project(self._agent)
        message = UserMessage(text, project)
        await in_thread(lambda: (project.texts, message.folders, message.points_at_code))
        return Job(message, project, self._asker, self.steps, self._last_edit())

    def _last_edit(self) -> tuple[str, int, int] | None:
        messages = self._runtime.session.messages
        starts = [at for at, message in enumerate(messages) if message.starts_turn][-2:]
        previous_turn = messages[starts[0] : starts[-1]] if starts else []
        for call in reversed([call for message in previous_turn for call in message.tool_calls]):
            match call.arguments:
                case {"path": str(path), "start_line": int(first), "new_text": str(text)} if text:
                    return path, first, first + text.count("\n")
        return None

    async def _carry_out(self, text: str, *, afresh: bool = False) -> str | None:
        """The answer. None leaves it to the model."""
        job, self._repairer, self._is_debugging = await self._job(text), None, False
        if await self._needs_own_tool(job):
            return None
        checked = bool(self._runtime.session.record.check)
        action, job.topic, is_question = await route(
            self._asker, job.message, job.project, checked=checked
        )
        if afresh:
            job.temperatures = _FRESH_TEMPERATURES
        if is_question:
            if action in ("chat", "status") and await answering.is_in_project(job):
                action = "grep"
            return None if action == "chat" else await WAYS_TO_LOOK[action](job)
        # Whoever gives a check wants it to pass, and not only to run.
        if action == "debug" or (action == "run" and checked):
            return await self._debug(job) or "The tests pass, so nothing was changed."
        # A weak model takes "fix it" for many things. If the check fails, that is what is meant.
        may_mean_the_check = checked and action in _VAGUE_ACTS and not job.message.points_at_code
        if may_mean_the_check and (report := await self._debug(job)):
            return report
        return None if action == "chat" else await WAYS_TO_ACT[action](job)

    async def _needs_own_tool(self, job: Job) -> bool:
        """Plugins' tools are the model's own to call, once it has picked one."""
        passing = {tool.name for tool in self._agent.tools if tool.conditional}
        tools = {spec.name: spec for spec in self._agent.tools.specs() if spec.name not in passing}
        if not tools:
            return False
        listed = "\n".join(
            f"{name}: {one_line(one.description, 150)}" for name, one in tools.items()
        )
        name = await self._asker.choose(
            "tool", f"{listed}\n\n{job.message.text}", [*tools, _NO_TOOL]
        )
        self._chosen_tool = tools.get(name)
        return name in tools

    async def _debug(self, job: Job) -> str:
        """Empty if the tests pass as they are."""
        check = check_command(self._runtime)
        if not (command := check or commands.test_command(job.project)):
            raise GiveUpError("found no tests to run; name the command with --check or /check")
        result = await self.steps.call("execute", command=with_coverage(command))
        if not result.exit_code:
            return ""
        self._repairer, self._is_debugging = Repairer(job, commands.printed(result)), True
        for _ in range(_REPAIRS_WITHOUT_A_CHECK):
            report = await self._repairer.repair()
            if report and check:
                return report  # The check runs when the turn would end.
            if report and not (await self.steps.call("execute", command=command)).exit_code:
                return f"{report}\n`{command}` passes now."
        if applied := self._repairer.applied:
            await self.steps.call("edit", **applied.reversed().arguments())
        raise GiveUpError(f"the model found no repair that makes `{command}` pass")

    async def _after(self, failure: CheckFailed, text: str) -> str:
        """The answer after a failed check. With nothing changed, the attempt counts as stalled."""
        try:
            if failure.afresh and not self._is_debugging:
                return await self._carry_out(text, afresh=True) or "Nothing was changed."
            self._repairer = self._repairer or Repairer(await self._job(text), failure.output)
            if failure.afresh:
                self._repairer.applied = None
            return await self._repairer.repair() or "The model found nothing else to try."
        except GiveUpError as error:
            return f"Stopped: {error}."
