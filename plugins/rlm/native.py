"""RLM in a session: the session's own model is the root, and calls `repl` as a tool."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from chi.plugin import ChiError, Context, ToolResult
from chi.plugin.helpers import plural

from . import output, prompts
from .branch import Branch, Tree
from .context.packs import ContextVersion
from .engine import RlmEngine
from .follow_up import Origin
from .guest.corpus import TEXT_PATH
from .nodes import Node, tokens_text
from .run import Run, RunOutcome, run_child
from .vetting import vetted

_LISTING_CHARS = 5000
_STUCK = "[Code keeps failing. Give the question to the rlm tool instead.]"
_STOPPED = "The user stopped this with /rlm-stop. Don't run it again unless they ask."


class Native:
    def __init__(self, ctx: Context) -> None:
        self._origin = Origin.of(ctx)
        self.engine = RlmEngine(ctx, **(self._origin.overrides if self._origin else {}))
        self._ctx = ctx
        self._library = self.engine.new_library()
        with suppress(ChiError):
            self._library.grant(".")
        self._tree = Tree(self.engine, self._library, run_child)
        self._branch = Branch(self._tree, ContextVersion({}), self._activity)
        self._queue = asyncio.Lock()
        self._seeded = self._in_cell = False
        self._failures = 0
        self._listed: set[str] | None = None
        self._node: Node | None = None

    def begin_turn(self) -> None:
        self._tree.children_started = 0
        self.engine.models.retry_pins()

    async def status(self) -> str:
        settings, loaded = self.engine.settings, self._branch.repl.loaded
        facts = [
            f"rlm ({'guided' if await self.engine.is_guided() else await self.engine.level()})",
            f"leaves {settings.llm or self._ctx.model}",
            f"children {settings.rlm or self._ctx.model}",
            *([tokens_text(loaded.tokens)] if loaded.entries else []),
        ]
        return " · ".join(facts)

    async def repl(self, code: str) -> ToolResult:
        return await self._stoppable(self._cell(code))

    async def rlm(self, prompt: str, context: str | None, earlier: str = "") -> ToolResult:
        if not prompt.strip():
            raise ChiError("the prompt is blank")
        return await self._stoppable(self._headless(prompt, context, earlier))

    async def stop(self) -> bool:
        """Stop all work, and return whether anything was running."""
        busy = self._branch.repl.busy
        stopped = await self.engine.stop()
        await self._branch.repl.stop()
        return stopped or busy

    async def close(self) -> None:
        try:
            await self.engine.stop()
            await self._branch.repl.close()
        finally:
            await self.engine.aclose()

    async def _stoppable(self, work: Coroutine[Any, Any, ToolResult]) -> ToolResult:
        """Run work so that `/rlm-stop` ends only it, while canceling the turn ends both."""
        task = self.engine.background(work)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
        return ToolResult(_STOPPED, failed=True) if task.cancelled() else task.result()

    async def _cell(self, code: str) -> ToolResult:
        async with self._queue:
            repl = self._branch.repl
            news = await self._update_context()
            self._in_cell = True
            try:
                instructions = prompts.native(self.engine.settings)
                cell = await vetted(await repl.run(code), instructions, repl.live)
            except asyncio.CancelledError:
                self._close_tree("aborted")
                raise
            finally:
                self._in_cell = False
                if self._node:
                    self.engine.background(self._end_activity())
            self._ctx.status(await self.status())
            text = output.for_tool(cell, self.engine.settings.orchestrator)
            if cell.ready:
                return ToolResult("The answer was sent to the user.", final_answer=cell.answer)
            self._failures = self._failures + 1 if cell.raised else 0
            stuck = _STUCK if self._failures >= self.engine.settings.max_errors else ""
            text = "\n\n".join(filter(None, (text, news, await self._listing(), stuck)))
            return ToolResult(text, failed=cell.raised)

    async def _update_context(self) -> str:
        """Rescan the files before a cell, to notice edits by any tool, shell or editor."""
        repl = self._branch.repl
        try:
            await self._update_library()
        except ChiError as error:
            self._seeded = True
            return f"[The folder could not be loaded: {error}]"
        repl.load(repl.loaded.changes_to(self._library.snapshot.entries))
        return ""

    async def _update_library(self) -> None:
        if self._seeded or not (self._origin or self.engine.settings.auto_seed_cwd):
            await self._library.refresh()
            return
        if self._origin:
            await self._origin.load(self._library)
        else:
            await self._library.add(self._library.locate("."))
        self._seeded = True

    async def _listing(self) -> str:
        loaded = self._branch.repl.loaded
        before, self._listed = self._listed, set(loaded.entries)
        if before == self._listed:
            return ""
        leaves = await self.engine.models.choose("llm")
        room = min(_LISTING_CHARS, (await self.engine.models.choose("root")).window // 8)
        if before:
            return prompts.describe_change(loaded, before, room)
        return prompts.describe_context(loaded, self._library.missing, leaves.prompt_chars, room)

    def _activity(self) -> Node:
        """Return the progress node, which appears with a cell's first sub-call."""
        if self._node is None:
            self._node = Node(self._ctx, "repl", "")
            self._node.show("waiting")
        return self._node

    async def _end_activity(self) -> None:
        repl = self._branch.repl
        try:
            while repl.busy:
                await repl.settle()
        except asyncio.CancelledError:
            self._close_tree("aborted")
            raise
        # A cell that is running now will close the tree itself.
        if not self._in_cell:
            self._close_tree()
            await self._distil()

    def _close_tree(self, failure: str = "") -> None:
        if self._node:
            self._node.end(failure, failed=bool(failure))
        self._node = None

    async def _headless(self, prompt: str, context: str | None, earlier: str) -> ToolResult:
        library = self.engine.new_library()
        library.grant(".")
        if context:
            snapshot = ContextVersion.of_text(await library.add_text(TEXT_PATH, context))
        elif self._origin:
            await self._update_library()
            library, snapshot = self._library, self._library.snapshot
        else:
            await library.add(library.locate("."))
            snapshot = library.snapshot
        run = await Run.root(self.engine, library, snapshot, prompt, earlier=earlier)
        try:
            outcome = await run.finish()
        except asyncio.CancelledError:
            outcome = run.stopped(_STOPPED)
        else:
            if outcome.mode == "code":
                self.engine.background(self._distil())
        directly = (await self.engine.models.choose("root")).lean
        if outcome.status == "answered" and outcome.mode != "code" and not directly:
            # Show the answer too, because the model may retell it without its query or quotes.
            self._ctx.card("Found in the sources", outcome.text)
        return _reported(outcome, directly)

    async def _distil(self) -> None:
        with suppress(ChiError):
            await self.engine.distil()


def _reported(outcome: RunOutcome, directly: bool) -> ToolResult:
    work = plural(outcome.turns, "turn") if outcome.mode == "code" else outcome.mode
    facts = [work, tokens_text(outcome.tokens), f"{outcome.seconds:.1f} s"]
    if outcome.failed_calls:
        facts.append(f"{plural(outcome.failed_calls, 'sub-call')} failed")
    if outcome.unread:
        facts.append(f"{plural(len(outcome.unread), 'file')} not read whole")
    if outcome.cost:
        facts.append(f"${outcome.cost:.4f}")
    spent = "[replayed: the sources are unchanged]" if outcome.replayed else f"[{', '.join(facts)}]"
    if outcome.status == "answered":
        # A weak model would lose the citations if it retold the answer.
        final = f"{outcome.text}\n\n{spent}" if outcome.replayed else outcome.text
        return ToolResult(f"{outcome.text}\n\n{spent}", final_answer=final if directly else None)
    partial = f"\nIts partial answer:\n{outcome.text}" if outcome.text else ""
    return ToolResult(f"the run stopped: {outcome.reason}{partial}\n\n{spent}", failed=True)
