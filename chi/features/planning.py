"""The checklist of a task's steps, and `/plan`, in which the user agrees to them first."""

from __future__ import annotations

import re
from collections.abc import Sequence

from chi.core.errors import ToolError
from chi.core.messages import ToolCall
from chi.core.plan import Plan
from chi.core.questions import Question
from chi.core.text import one_line, plural
from chi.engine.agent import Agent
from chi.engine.commands import CommandResult, command
from chi.engine.hooks import (
    AfterToolCall,
    AskAgain,
    BeforeGeneration,
    BeforeResult,
    BeforeToolCall,
    BeforeTurn,
    ReviewReply,
    TurnEnding,
    Verdict,
    on,
)
from chi.engine.tool import Arguments, tool
from chi.engine.toolbox import DISPATCHER
from chi.guardrails.verdicts import DENY, Vote
from chi.sessions.inbox import Input
from chi.sessions.notes import turn_note
from chi.workspace.sandbox.choice import is_contained
from chi.workspace.sandbox.escape import without_escape

START, KEEP_PLANNING = "Start", "Keep planning"

_MAX_STEPS, _STEP_CHARS = 20, 200
# A turn that reaches this step is told of the checklist.
_LONG_TASK_STEP = 8
_NUMBERED = r"(?m)^[#* ]{0,5}\d{1,2}[.)]\**\s+(\S.*)"
_PLANNING = (
    "plan mode is on: you may only read. Look at what the task needs, then call plan with the "
    "steps. The user is then asked whether to start."
)
_WORKING = "Do the steps in order. After each one, call plan with done set to its number."
_THROUGH_DISPATCHER = f'{DISPATCHER} with name "plan"'
_OFFER = (
    "[From chi, not part of the result] If several steps remain, keep a checklist: call "
    f'{_THROUGH_DISPATCHER} and arguments {{"steps": ["…", "…"]}}, and after each step with '
    '{"done": its number}.'
)
_WRITE_STEPS = "write the steps for the user's task as a short numbered list: 1. … 2. …"
_OFF = "plan mode is off, and there is no plan to follow."
_REFUSAL = Vote(DENY, "plan mode only reads", "Call plan with the steps first.", source="plan mode")


def _is_task(arguments: str) -> bool:
    return arguments.lower() not in ("", "on", "off", "show")


def _label(arguments: Arguments) -> str:
    steps = arguments.get("steps")
    return plural(len(steps), "step") if steps else f"step {arguments.get('done') or 0} done"


class Planning:
    """Plan mode and the checklist.

    The model is told of both in notes, so that the cached system prompt doesn't change. For the
    same reason, requests list the `plan` tool only after `/plan`.
    """

    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools
        # Whether the model has yet to be told of a change, and whether this turn has proposed a
        # plan.
        self._untold = self._asked = False
        # Whether the model has tried to act in this turn, and whether it was then asked for its
        # steps.
        self._tried = self._nudged = False
        self._is_listed = False
        # The last command that plan mode ran in read-only mode.
        self._confined_call: ToolCall | None = None
        # This turn's step number, and whether the model has been offered the checklist.
        self._step, self._offered = 0, False
        self._list_tool(self._plan.planning)
        # A resumed session's model is reminded of its unfinished steps.
        self._untold = self._plan.done < len(self._plan.steps)
        agent.window.after_compaction.append(self._restate)
        self._runtime.bus.set_status(plan=self._plan.to_json())

    @property
    def _plan(self) -> Plan:
        return Plan.from_json(self._runtime.session.record.kept("plan"))

    def _keep(self, plan: Plan) -> None:
        session = self._runtime.session
        session.keep("plan", session.mask(plan.to_json()))
        self._runtime.bus.set_status(plan=plan.to_json())

    def _list_tool(self, listed: bool) -> None:
        self._is_listed = listed
        self._tools.set_listed("plan", listed)

    @command(
        "/plan [TASK|show|off]",
        "only read, and agree on steps first",
        anytime=True,
        is_task=_is_task,
    )
    async def plan_mode(self, arguments: str) -> str | CommandResult:
        plan = self._plan
        if arguments.lower() == "show":
            return plan.checklist() or "there is no plan; /plan TASK makes one"
        if arguments.lower() == "off":
            self._keep(Plan())
            self._list_tool(False)
            self._untold = plan != Plan()
            return "plan mode is off"
        self._keep(plan if plan.planning else Plan(planning=True))
        self._list_tool(True)
        self._untold = True
        text = "plan mode: the model only reads until you approve its steps; /plan off leaves"
        if not _is_task(arguments):
            return text
        self._runtime.turns.submit(task := Input(arguments))
        return CommandResult(text, follows=task.id)

    # A conditional tool is listed last in a request, where adding it costs least of the cache.
    @tool(harmless=True, offered=lambda _: True, label=_label)
    async def plan(self, steps: list[str] | None = None, done: int | None = None) -> str:
        """Set the plan's steps, or say how many of them are done."""
        plan = self._plan
        if steps:
            checked = _checked(steps)
            same_start = checked[: plan.done] == plan.steps[: plan.done]
            plan = plan._replace(steps=checked, done=plan.done if same_start else 0)
        if not plan.steps:
            raise ToolError("give steps: a list of short sentences")
        if plan.planning:
            return (await self._propose(plan.steps))[1]
        done = min(plan.done, len(plan.steps)) if done is None else done
        if not 0 <= done <= len(plan.steps):
            raise ToolError(f"done counts finished steps, from 0 to {len(plan.steps)}")
        self._keep(plan._replace(done=done))
        if done == len(plan.steps):
            return "All steps are done. Tell the user the result."
        return f"Next is step {done + 1}: {plan.steps[done]}"

    async def _propose(self, steps: tuple[str, ...]) -> tuple[bool, str]:
        """Ask the user to approve the steps.

        Return whether the model goes on, and what to tell it.
        """
        self._asked = True
        self._keep(plan := Plan(True, steps))
        options, header = (START, KEEP_PLANNING), "Start on this plan?"
        answer = await self._runtime.bus.ask(
            Question(
                plan.checklist(),
                options,
                header=header,
                allow_freeform=True,
                extra={"plan": list(steps)},
            )
        )
        said = f" They said: {answer.text}" if answer and answer.text else ""
        if answer and START in answer.selected:
            self._keep(Plan(False, steps))
            return (
                True,
                f"The user approved the plan, so you may make changes now. {_WORKING}{said}",
            )
        if said:
            return True, f"The user wants another plan. Call plan again.{said}"
        return False, "The plan is not approved yet. Sum it up, and wait for the user."

    @on(BeforeTurn)
    async def begin(self, _: BeforeTurn) -> None:
        self._asked, self._untold = False, self._untold or self._plan.planning
        self._tried = self._nudged = self._offered = False

    @on(BeforeResult)
    async def offer_checklist(self, point: BeforeResult) -> None:
        plan = self._plan
        if self._step < _LONG_TASK_STEP or self._offered or plan.planning:
            return
        self._offered = True
        can_call = self._tools.allows("plan") and not self._tools.host_leads
        has_dispatcher = any(spec.name == DISPATCHER for spec in self._tools.specs())
        if can_call and has_dispatcher and plan.done == len(plan.steps):
            point.notes.append(_OFFER)

    @on(BeforeGeneration)
    async def tell(self, point: BeforeGeneration) -> None:
        self._step = point.iteration
        self._runtime.session.sidecar.read_only_for_call = False
        if self._untold:
            self._untold = False
            self._runtime.session.append(turn_note(self._statement() or _OFF))

    def _restate(self) -> None:
        if statement := self._statement():
            self._runtime.session.append(turn_note(statement))

    def _statement(self) -> str:
        plan = self._plan
        steps = f" The plan:\n{plan.checklist()}" if plan.steps else ""
        if plan.planning:
            return _PLANNING + steps
        how = "" if self._is_listed else f" (Call it through {_THROUGH_DISPATCHER}.)"
        return _WORKING + how + steps if plan.done < len(plan.steps) else ""

    @on(BeforeToolCall, priority=10_000)  # This runs after any hook that may replace the call.
    async def only_read(self, point: BeforeToolCall) -> None:
        if self._plan.planning:
            used, call = self._tools.resolve(point.call)
            assert not isinstance(call.arguments, str)
            # `delegate` counts as reading, but the child would be free to write.
            if call.name != "delegate" and (used.harmless or used.reads_only(call.arguments)):
                return
            if call.name == "execute" and self._can_confine(call.arguments["command"]):
                self._confined_call = call
                self._runtime.session.sidecar.read_only_for_call = True
            else:
                point.votes.append(_REFUSAL)
                self._tried = True

    def _can_confine(self, line: str) -> bool:
        """Whether the sandbox can keep this command from changing anything."""
        runtime = self._runtime
        return without_escape(line) is None and is_contained(
            runtime.config, runtime.session.sidecar, runtime.cwd
        )

    @on(AfterToolCall, priority=0)
    async def release_call(self, point: AfterToolCall) -> None:
        confined, call = self._confined_call, point.call
        if confined and (confined.id, confined.arguments) == (call.id, call.arguments):
            self._runtime.session.sidecar.read_only_for_call = False

    @on(TurnEnding, priority=0)
    async def release_canceled_call(self, point: TurnEnding) -> None:
        self._runtime.session.sidecar.read_only_for_call = False

    @on(ReviewReply, priority=5)
    async def adopt_written_steps(self, point: ReviewReply) -> Verdict | None:
        """Take a numbered list in the answer as the plan, since many models skip the tool."""
        if self._asked or not self._plan.planning:
            return None
        steps = re.findall(_NUMBERED, point.text.replace("**", ""))
        if not 2 <= len(steps) <= _MAX_STEPS:
            # A small model gives up after a refusal, so ask it once for its steps.
            if (self._tried or self._tools.host_leads) and not self._nudged:
                self._nudged = True
                return AskAgain.saying(_WRITE_STEPS)
            return None
        goes_on, note = await self._propose(_checked(steps))
        self._asked = not goes_on
        return AskAgain.saying(f"{note}\n{self._plan.checklist()}") if goes_on else None


def _checked(steps: Sequence[str]) -> tuple[str, ...]:
    if len(steps) > _MAX_STEPS:
        raise ToolError(f"a plan has at most {_MAX_STEPS} steps; join some")
    unnumbered = (re.sub(r"^\s*\d{1,2}[.)]\s+", "", step) for step in steps)
    return tuple(filter(None, (one_line(step, _STEP_CHARS) for step in unnumbered)))
