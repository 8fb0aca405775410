"""The model's tools and the user's commands for what is sent of the history."""

from __future__ import annotations

from chi.core import paths
from chi.core.files import read_text, to_json
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.engine.hooks import BeforeTurn, on
from chi.engine.request import request_head
from chi.engine.tool import Arguments, Tool, ToolContext, tool
from chi.window.edits import FORGET, FORGET_TOOL
from chi.window.strategy import current_settings
from chi.window.wording import RECALL_TOOL

_POLICY = "Tidy up between subtasks, and keep what you will still edit."
_LISTED = {"type": "array", "items": {"type": "string"}}
_FORGET_PARAMETERS = {
    "ids": _LISTED | {"description": "Outputs to forget, such as t41"},
    "note": {"type": "string", "description": "Needed to forget"},
    "keep": _LISTED | {"description": "Lines to keep of a forgotten output: t42:12-40"},
    "restore": _LISTED | {"description": "Forgotten outputs to bring back"},
}


class HistoryControls:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime, self._window = agent, agent.runtime, agent.window
        self._policy: str | None = None
        self._describe_forgetting()
        agent.window.after_compaction.append(self._restate)

    def _restate(self) -> None:
        from chi.features.history.restating import restate

        restate(self._agent)

    @tool(
        name=RECALL_TOOL,
        reads_only=True,
        offered=lambda self: self._window.contents.history().has_dropped,
    )
    async def recall(self, ctx: ToolContext, id: str = "", query: str = "", offset: int = 0) -> str:
        """Get back what was dropped from this conversation: by id (t7, m12), or search by query."""
        from chi.window.recall import recall

        return recall(self._window.contents.history().entries, id, query, offset, ctx.max_chars)

    @on(BeforeTurn)
    async def follow_policy(self, _: BeforeTurn) -> None:
        self._describe_forgetting()

    def _describe_forgetting(self) -> None:
        """Register `forget_outputs`, again whenever the setting in its description changes."""
        policy = self._runtime.config.text("llm_context.policy") or _POLICY
        if policy == self._policy:
            return
        self._policy = policy
        description = read_text(paths.bundled("share") / "prompts" / "forget_outputs.md")
        schema = {"type": "object", "properties": _FORGET_PARAMETERS, "additionalProperties": False}
        forget = Tool(
            self._forget,
            name=FORGET_TOOL,
            description=description.strip().replace("{policy}", policy),
            parameters=schema,
            offered=lambda: FORGET in self._window.strategy.settings.strategy,
            harmless=True,
            label=_ids_to_forget,
        )
        self._agent.tools.add(forget)

    async def _forget(
        self, ids: object = None, note: str = "", keep: object = None, restore: object = None
    ) -> str:
        from chi.features.history.forgetting import forget_outputs

        return forget_outputs(self._window, str(self._runtime.cwd), ids, note, keep, restore)

    @command("/llm-context [FIELD VALUE…|reset]", "show or set what is sent")
    async def llm_context(self, arguments: str) -> str:
        from chi.window import choices

        session, before = self._runtime.session, current_settings(self._runtime)
        if not arguments.strip():
            return choices.listing(before, session.record.llm_context)
        session.update(llm_context=choices.changed(session.record.llm_context, arguments))
        after, history = current_settings(self._runtime), self._window.contents.history()
        costs = choices.consequences(before, after, history, str(self._runtime.cwd))
        return "\n".join([choices.listing(after, session.record.llm_context), *costs])

    @command("/compact [FOCUS]", "summarise older turns now")
    async def compact(self, arguments: str) -> str:
        await self._measure()
        return await self._window.compact_on_request(arguments.strip())

    @command("/context [json]", "show what fills the window, and attached context", anytime=True)
    async def show_filling(self, arguments: str) -> str:
        from chi.features.attached.reading import listing
        from chi.window.breakdown import breakdown, window_parts

        await self._measure()
        sections = self._agent.prompt.upcoming().sections
        if arguments.lower() == "json":
            return to_json(window_parts(self._window.view, self._window.capacity, sections))
        table = breakdown(self._window.view, self._window.capacity, sections)
        return f"{table}\n\n{listing(self._runtime) or 'no attached context'}"

    async def _measure(self) -> None:
        """Bring the window up to date, as the next request would."""
        window = self._window
        if self._runtime.turns.id is None:
            window.begin_turn()
        elif window.measured:
            return  # Don't change the view under a running turn.
        head = await request_head(self._agent)
        window.measure(head.text, head.info)


def _ids_to_forget(arguments: Arguments) -> str:
    from chi.window.forget import read_ids

    return " ".join(read_ids(arguments.get("ids")))
