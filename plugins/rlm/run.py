"""A headless run: a model and its REPL take turns until there is an answer."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from chi.plugin import ChiError, ModelError, ModelReply, UsageError
from chi.plugin.helpers import declines, describe, estimate_tokens, plural, well_formed

from . import output, prompts
from .branch import Branch, Tree
from .budget import Budget
from .context.library import SourceLibrary
from .context.packs import ContextVersion
from .engine import RlmEngine
from .episodes import Episode
from .follow_up import standalone_question
from .guided.guide import guided_answer
from .guided.job import NO_ANSWER
from .history import RunHistory
from .ledger import Brief, Result
from .memory import episode_key
from .models import ChosenModel, Form
from .nodes import Node
from .sandbox.cell import Cell
from .vetting import vetted

_SETTLE_SECONDS = 5
_FILES_NAMED = 5
# A model that has never answered in code gets one chance to fix an error.
_UNPROVEN_TURNS = 2
_NEVER_READ = ("binary", "not a regular file", "secret", "a link to a secret")


class RunOutcome(NamedTuple):
    # One of answered, partial, failed (there is no text) or canceled.
    status: str
    text: str
    turns: int
    tokens: int
    cost: float | None
    seconds: float
    replayed: bool
    # Why the run gave no full answer, if it didn't.
    reason: str | None
    # Sub-calls that gave an error, anywhere in the tree.
    failed_calls: int = 0
    # The mode that the run ended in, code or guided.
    mode: str = "code"
    # Prompt tokens that no server's cache served.
    tokens_read: int = 0
    # Each file that was left out, or read only in part.
    unread: Sequence[dict[str, object]] = ()


class _StoppedError(ChiError):
    """Raised when a limit ends the run."""


class Run:
    def __init__(
        self, branch: Branch, task: str, model: ChosenModel, *, guided: bool = False
    ) -> None:
        self._branch = branch
        self._engine = branch.tree.engine
        self._settings = self._engine.settings
        self._node = branch.node()
        self._task = task
        self._model = model
        self._form = Form(prompts.headless(self._settings, branch.depth, model.window))
        self._is_guided = guided
        self._guided_draft: list[str] = []
        self._began = time.monotonic()
        self._turns = 0
        self._cell = Cell()
        self._code: list[str] = []
        # Turns in a row with no code, code that failed, or the same code again.
        self._fruitless = 0
        # The partial results to show if the run is stopped, best first.
        self._draft = self._stored = self._prose = ""
        self._replayed = False

    @classmethod
    async def root(
        cls,
        engine: RlmEngine,
        library: SourceLibrary,
        snapshot: ContextVersion,
        task: str,
        *,
        replay: bool = True,
        earlier: str = "",
    ) -> Run:
        """`earlier` is the exchange before a follow-up question."""
        engine.models.retry_pins()
        model = await engine.models.choose("root")
        guided = await engine.is_guided()
        manner = "guided" if guided else await engine.level()
        node = Node(engine.ctx, f"root ({manner})", task, model.name)
        tree = Tree(engine, library, run_child, replay)
        branch = Branch(tree, snapshot, lambda: node, 0, (Brief.of(task, snapshot.digest),))
        if earlier:
            task = await standalone_question(branch, task, earlier)
        return cls(branch, task, model, guided=guided)

    async def finish(self, spent: float = 0) -> RunOutcome:
        """Run to the end. This raises only on a cancel, after which `stopped` has the result.

        `spent` is the number of seconds of the time limit that are already used.
        """
        # A child needs no deadline of its own: it is canceled with the run above it.
        limit = self._settings.max_timeout_ms / 1000
        deadline = asyncio.timeout(limit - spent if limit and not self._branch.depth else None)
        try:
            async with deadline:
                key = await self._episode_key()
                text = await self._replay(key) or await self._solve()
            if not self._replayed:
                await self._keep(key, text)
        except (ChiError, OSError) as error:
            return self.stopped(too_late(limit) if deadline.expired() else describe(error))
        except asyncio.CancelledError:
            self._node.end("aborted", failed=True)
            raise
        finally:
            await self._branch.repl.close()
        turns = plural(self._turns, "turn") if self._turns else ""
        self._node.end("replayed" if self._replayed else turns)
        return self._outcome("answered", self._with_gaps(text))

    def _with_gaps(self, text: str) -> str:
        """Append the unread files to the answer itself, so the caveat goes wherever it is
        pasted.
        """
        library = self._branch.tree.library
        # Nobody expects a picture or a key to have been read.
        left_out = {p: why for p, why in library.skipped.items() if why not in _NEVER_READ}
        unread = [f"{path} ({why})" for path, why in (left_out | library.gaps).items()]
        if self._branch.depth or not unread:
            return text
        more = f", and {len(unread) - _FILES_NAMED} more" if len(unread) > _FILES_NAMED else ""
        return f"{text}\n\nNot read, or read only in part: {', '.join(unread[:_FILES_NAMED])}{more}"

    def stopped(self, reason: str, status: str | None = None) -> RunOutcome:
        self._node.taint()
        self._node.end(reason, failed=True)
        text = "\n\n".join(self._guided_draft) or self._draft or self._stored or self._prose
        return self._outcome(status or ("partial" if text else "failed"), text, reason)

    def _outcome(self, status: str, text: str, reason: str | None = None) -> RunOutcome:
        return RunOutcome(
            status=status,
            text=self._engine.ctx.mask(well_formed(text)),
            turns=self._turns,
            tokens=self._node.tokens,
            cost=self._node.cost,
            seconds=round(time.monotonic() - self._began, 3),
            replayed=self._replayed,
            reason=reason,
            failed_calls=self._node.failed_calls,
            mode="guided" if self._is_guided else "code",
            tokens_read=self._node.tokens_read,
            unread=() if self._branch.depth else unread_in(self._branch.tree.library),
        )

    async def _episode_key(self) -> str:
        leaves = await self._engine.models.choose("llm")
        sources = self._branch.repl.loaded.digest, self._branch.tree.library.skipped_digest
        models = (
            self._model.name,
            leaves.name,
            self._settings.rlm,
            *(["guided"] if self._is_guided else []),
        )
        return episode_key(self._task.strip(), *sources, *models)

    async def _replay(self, key: str) -> str:
        episode = await self._engine.memory.replay(key) if self._branch.tree.replay else None
        self._replayed = bool(episode and episode.answer)
        return episode.answer if episode else ""

    async def _solve(self) -> str:
        if estimate_tokens(len(self._task)) > self._model.window // 3:
            raise UsageError(f"the task is too long for {self._model.name}; make it the context")
        if self._is_guided:
            return await guided_answer(self._branch, self._task, self._guided_draft)
        try:
            text = await self._solve_with_code()
        except _StoppedError:
            if not self._cannot_code:
                raise
            self._engine.track_record.note(self._model.name, answered=False)
            failing = f"{self._model.name} doesn't write code that runs"
            self._engine.ctx.notify(f"{failing}, so the run goes on in guided mode")
            self._is_guided = True
            # If guided mode finds nothing, prefer the partial result of the code.
            text = await guided_answer(self._branch, self._task, self._guided_draft)
            if text.startswith(NO_ANSWER) and (self._draft or self._stored):
                raise
            return text
        self._engine.track_record.note(self._model.name, answered=True)
        return text

    @property
    def _cannot_code(self) -> bool:
        """Whether `auto` should give up on code.

        A model that has succeeded before gets more tries.
        """
        if self._settings.mode != "auto" or self._branch.depth or not self._fruitless:
            return False
        if self._engine.track_record.can_code(self._model.name):
            return self._fruitless >= self._settings.max_errors
        return not self._code or self._fruitless >= min(_UNPROVEN_TURNS, self._settings.max_errors)

    async def _solve_with_code(self) -> str:
        await self._branch.repl.start()
        self._draft = await self._work(self._opening(await self._engine.models.choose("llm")))
        if self._node.failed_calls and self._draft.startswith("Error:"):
            raise _StoppedError("a sub-call failed, and the model passed its error on")
        return self._draft

    async def _keep(self, key: str, text: str) -> None:
        await self._branch.repl.settle(_SETTLE_SECONDS)
        if self._node.repeatable and not text.startswith("Error:"):
            facts = self._model.name, self._task, text, self._node.tokens, time.time()
            await self._engine.memory.record(Episode(key, *facts))

    def _opening(self, leaves: ChosenModel) -> RunHistory:
        skipped = {} if self._branch.depth else self._branch.tree.library.missing
        listing_chars = min(self._model.window // 10, 3000)
        context = self._branch.repl.loaded
        about = prompts.describe_context(context, skipped, leaves.prompt_chars, listing_chars)
        return RunHistory(prompts.text("opening", context=about, task=self._task))

    async def _work(self, history: RunHistory) -> str:
        settings = self._settings
        budget, failures = Budget(settings, self._model.window), 0
        limit = f"the limit of {plural(settings.max_iterations, 'turn')} was reached"
        while self._turns < settings.max_iterations:
            advice = f"Turn {self._turns + 1} of {settings.max_iterations}."
            match budget.review(self._node.turn_tokens):
                case "warn":
                    advice = f"{prompts.text('wrap-up')}\n{advice}"
                case "continue":
                    history.restart(prompts.text("continue", recap=self._handoff(history)))
                case "finalize":
                    limit = "the token budget was spent"
                    break
            if await self._turn(history, advice):
                return self._cell.answer
            failures = failures + 1 if self._cell.raised else 0
            if failures >= settings.max_errors:
                last = self._cell.stderr.strip().rpartition("\n")[2][:200]
                raise _StoppedError(f"{plural(failures, 'turn')} in a row failed; the last: {last}")
            if self._cannot_code:
                raise _StoppedError(f"{plural(self._fruitless, 'turn')} in a row got nowhere")
        # A forced answer is not kept for replay.
        self._node.taint()
        if await self._turn(history, prompts.text("last-turn")):
            return self._cell.answer
        raise _StoppedError(limit)

    async def _turn(self, history: RunHistory, advice: str) -> bool:
        """Run one turn, and return whether the model submitted its answer."""
        if 0 < self._settings.max_tokens <= self._node.top.tokens:
            raise _StoppedError(f"the limit of {self._settings.max_tokens:,} tokens was reached")
        reply = await self._ask(history, advice)
        self._turns += 1
        self._cell = self._cell._replace(raised=False)
        self._fruitless += 1
        if not (blocks := output.code_blocks(reply)):
            self._node.show("texting")
            self._prose = reply.strip() or self._prose
            history.add(reply, prompts.text("no-code"))
            return False
        self._node.show("repl")
        shown = []
        for number, code in enumerate(blocks, 1):
            self._cell = cell = await self._run(code)
            self._draft, self._stored = cell.answer or self._draft, cell.stored or self._stored
            if cell.ready:
                return True
            shown.append(f"REPL output:\n{output.for_run(cell, self._model.window)}")
            if cell.raised and (skipped := len(blocks) - number):
                shown.append(f"{plural(skipped, 'later block')} did not run.")
                break
        history.add(reply, "\n\n".join(shown))
        if not self._cell.raised and blocks != self._code:
            self._fruitless = 0
        self._code = blocks
        return False

    async def _run(self, code: str) -> Cell:
        self._engine.trace("code", code)
        cell = await vetted(
            await self._branch.repl.run(code), self._form.system, self._branch.repl.live
        )
        self._engine.trace("output", output.for_run(cell, self._model.window))
        return cell

    async def _ask(self, history: RunHistory, advice: str) -> ModelReply:
        window = self._model.window
        notes = await self._engine.memory.block(self._task, window // 8)
        claims = output.cut(self._branch.tree.ledger.block(), window // 8)
        closing = "\n\n".join(filter(None, (output.open_tasks(self._cell), claims, notes, advice)))
        chars = len(self._form.system) + sum(len(m["content"]) for m in history.messages(closing))
        if (
            history.turns
            and estimate_tokens(chars) >= self._settings.compaction_threshold_pct * window
        ):
            await self._compact(history)
        ask = self._engine.models.ask
        try:
            return await ask(self._model, self._node, history.messages(closing), self._form)
        except ModelError as error:
            if not (error.overflow and history.turns):
                raise
        # The request overflowed, so the estimate was too low or the window is smaller than
        # reported.
        await self._compact(history)
        return await ask(self._model, self._node, history.messages(advice), self._form)

    async def _compact(self, history: RunHistory) -> None:
        model = await self._engine.models.choose("llm")
        transcript = output.cut(history.transcript(), model.prompt_chars - 500, 0.3)
        messages = [{"role": "user", "content": prompts.text("summarize", transcript=transcript)}]
        try:
            async with self._engine.gates.slot(model.host):
                with Node(self._node, "llm", "summarizing the history") as node:
                    reply = await self._engine.models.ask(model, node, messages)
            summary = "" if reply.finish == "length" or declines(reply) else reply.strip()
        except ModelError:
            summary = ""
        recap = output.cut(summary, self._model.window // 3) or self._handoff(history)
        history.restart(prompts.text("continue", recap=recap))

    def _handoff(self, history: RunHistory) -> str:
        return history.handoff(min(self._settings.budget_handoff_chars, self._model.window // 3))


def unread_in(library: SourceLibrary) -> list[dict[str, object]]:
    both = ((library.skipped, False), (library.gaps, True))
    return [
        {"path": path, "reason": reason, "partly": partly}
        for files, partly in both
        for path, reason in files.items()
    ]


def too_late(seconds: float) -> str:
    return f"the time limit of {seconds:g} s was reached"


async def run_child(branch: Branch, brief: Brief, model: ChosenModel) -> Result:
    outcome = await Run(branch, brief.task, model).finish()
    if outcome.status == "answered":
        sound = branch.node().repeatable and not outcome.text.startswith("Error:")
        return Result(outcome.text, sound)
    branch.node().taint(failed_call=True)
    partial = f"\nIts partial answer:\n{outcome.text}" if outcome.text else ""
    return Result(f"Error: the child stopped: {outcome.reason}.{partial}", sound=False)
