"""One REPL in a tree of runs, and the host's side of every call that its code makes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from chi.plugin import ChiError
from chi.plugin.helpers import without_login
from chi.plugin.search import Passage, best_line

from . import output, prompts
from .budget import leaf_allowance
from .context.library import SourceLibrary, is_url
from .context.packs import ContextVersion, PackUpdate
from .engine import RlmEngine
from .ledger import Brief, Ledger, LedgerEntry, Result
from .models import FREE, ChosenModel, Form
from .nodes import Node
from .repl import Repl
from .sandbox.process import Frame
from .tables import repl_calls
from .threads import in_thread

_ECHO = "Error: this repeats the task of a run above it. Do that work here, or ask for a part of it"
_TRACED_CHARS, _SNIPPET_CHARS = 1000, 400
_CUT = "\n\n[The reply was cut at its length limit.]"


@dataclass
class Tree:
    """The state shared by a run, or a session's `repl`, and all of its descendants."""

    engine: RlmEngine
    library: SourceLibrary
    run_child: Callable[[Branch, Brief, ChosenModel], Awaitable[Result]]
    replay: bool = True
    # This count is limited by `rlm_budget`.
    children_started: int = 0
    ledger: Ledger = field(init=False)

    def __post_init__(self) -> None:
        self.ledger = Ledger(lambda: self.engine.settings.enable_ledger)


@dataclass
class _Batch:
    node: Node
    size: int
    ended: int = 0
    failed: int = 0


class Branch:
    def __init__(
        self,
        tree: Tree,
        snapshot: ContextVersion,
        node: Callable[[], Node],
        depth: int = 0,
        ancestors: tuple[Brief, ...] = (),
    ) -> None:
        """`node` returns the progress node under which new calls appear."""
        self.tree = tree
        self.node = node
        self.depth = depth
        self.ancestors = ancestors
        self._engine = tree.engine
        self._batches: dict[tuple[Node, int], _Batch] = {}
        self.repl = Repl(tree.engine, snapshot, self._serve, self._may("load"))

    async def _serve(self, request: Frame) -> Any:
        memory = self._engine.memory
        match request["type"]:
            case "llm" | "rlm":
                return await self._delegate(request)
            case "search":
                return await self._search(str(request["query"]), request["k"], request["paths"])
            case "tables" | "sql":
                return await self._query(request)
            case "claims":
                return self.tree.ledger.table()
            case "add_context" if self._may("load"):
                return await self._add_context(str(request["source"]))
            case "memory_query":
                return await memory.query(str(request["query"]), int(request["k"]))
            case "memory_stats":
                return await memory.stats()
            case "memory_add" if self._may("remember"):
                paths, tags = (list(map(str, request[key])) for key in ("paths", "tags"))
                return await memory.add(str(request["text"]), paths, tags)
        raise ChiError("that call is not available in this REPL")

    def _may(self, capability: str) -> bool:
        return capability in prompts.capabilities(self._engine.settings, self.depth)

    async def _search(self, query: str, k: int, paths: list[str] | None) -> Any:
        index, entries = self.tree.library.index, self.repl.live.entries
        if paths is not None:
            entries = {path: entries[path] for path in paths if path in entries}
        try:
            found = await in_thread(lambda check: index.search(entries, query, k, check))
        except (ChiError, OSError):
            self.node().taint(failed_call=True)
            raise
        return [search_hit(passage, query) for passage in found]

    async def _query(self, request: Frame) -> Any:
        entries, workspace = self.repl.live.entries, self._engine.workspace
        if request["type"] == "tables":
            return await in_thread(lambda check: repl_calls.tables(entries, workspace, check))
        sql = str(request["query"])
        return await in_thread(lambda check: repl_calls.sql(entries, workspace, sql, check))

    async def _add_context(self, source: str) -> dict[str, Any]:
        library = self.tree.library
        if self.ancestors:
            # A replay can't check what a run read beyond its sources, so this run isn't kept.
            self.node().taint()
        located = library.locate(source)
        if not library.is_granted(located):
            wish = f"{'clone' if is_url(located) else 'read'} {without_login(located)}"
            approved = await self._engine.ctx.approve(f"Let the model {wish}?")
            if approved is None:
                self._engine.ctx.notify(f"the model asked to {wish}, and nobody could approve it")
            if not approved:
                raise ChiError(
                    f"{without_login(source)} is outside the sources, and was not approved"
                )
        with Node(self.node(), "tool", f"add_context {without_login(source)}"):
            entries, report = await library.add(located)
        self.repl.load(PackUpdate(self.repl.loaded.changes_to(entries).changed))
        return report | {"context_len": len(self.repl.live.entries)}

    async def _delegate(self, request: Frame) -> str:
        node, snapshot = self.node(), self.repl.live
        prompt = str(request["prompt" if request["type"] == "llm" else "task"])
        try:
            if request["type"] == "rlm":
                return await self._child(request, prompt, snapshot, node)
            with self._batch(request["batch"], prompt, node) as parent:
                return await self.leaf(prompt, request["model"], parent)
        except BaseException as error:
            # A call that was canceled, or that its run never waited for, did not fail.
            node.taint(failed_call=isinstance(error, Exception))
            raise

    @contextmanager
    def _batch(self, batch: list[int] | None, prompt: str, node: Node) -> Iterator[Node]:
        """Group a batch's leaves under one node. The batch itself takes no concurrency slot."""
        if batch is None:
            yield node
            return
        key, size = (node, int(batch[0])), int(batch[1])
        if key not in self._batches:
            self._batches[key] = _Batch(Node(node, "batch", prompt), size)
            self._batches[key].node.show(f"0 of {size}")
        group = self._batches[key]
        try:
            yield group.node
        except BaseException as error:
            group.failed += 1
            if not isinstance(error, Exception):
                group.node.end("aborted", failed=True)
            raise
        finally:
            group.ended += 1
            count = f"{group.ended} of {size}" + (
                f", {group.failed} failed" if group.failed else ""
            )
            group.node.show(count)
            if group.ended == size:
                del self._batches[key]
                group.node.end(count, failed=bool(group.failed))

    async def leaf(
        self, prompt: str, requested: str | None, parent: Node, form: Form = FREE
    ) -> str:
        if not prompt.strip():
            raise ChiError("the prompt is blank")
        model = await self._engine.models.choose("llm", requested)
        if len(prompt) > model.prompt_chars:
            raise ChiError(
                f"the prompt has {len(prompt):,} characters and the limit is"
                f" {model.prompt_chars:,}; use llm_query_chunked"
            )
        if form is FREE and self.tree.ledger.is_echo(prompt, self.ancestors):
            return _ECHO

        async def work(claim: LedgerEntry) -> Result:
            async with self._engine.gates.slot(model.host):
                self._check_allowance(parent.top)
                claim.state = "running"
                with Node(parent, "llm", form.about or prompt, model.name) as node:
                    messages = [{"role": "user", "content": prompt}]
                    reply = await self._engine.models.ask(model, node, messages, form)
                    self._engine.trace("leaf", f"{output.cut(prompt, _TRACED_CHARS)}\n→ {reply}")
                    if not reply.strip():
                        raise ChiError(f"{model.name} gave an empty reply")
            if reply.finish == "length":
                node.taint()
                return Result(str(reply) if form.exact else reply + _CUT, sound=False)
            return Result(str(reply), sound=True)

        return await self.tree.ledger.leaf(model.name, prompt, work, form.system)

    def _check_allowance(self, top: Node) -> None:
        settings = self._engine.settings
        if 0 < settings.max_tokens <= top.tokens:
            raise ChiError(f"the limit of {settings.max_tokens:,} tokens is reached")
        allowance = leaf_allowance(settings, self.tree.library.snapshot.tokens)
        if allowance and top.leaf_tokens >= allowance:
            raise ChiError(f"the leaves' allowance of {allowance:,} tokens is spent")

    async def _child(
        self, request: Frame, task: str, snapshot: ContextVersion, parent: Node
    ) -> str:
        settings, tree, depth = self._engine.settings, self.tree, self.depth + 1
        if not task.strip():
            raise ChiError("the task is blank")
        if len(task) > settings.max_prompt_chars:
            raise ChiError("the task is too long; a child reads `context` for itself")
        paths, remark = [str(path) for path in request["paths"]], ""
        if paths and not snapshot.text and (narrowed := snapshot.under(paths)).entries:
            snapshot = narrowed
        elif paths:
            paths, remark = [], f"\n\n[No path starts with {' or '.join(paths)}; it got them all.]"
        brief = Brief.of(task, snapshot.digest, paths)
        if tree.ledger.is_echo(brief, self.ancestors):
            return _ECHO
        if depth >= settings.max_depth:
            return await self.leaf(task, request["model"], parent)
        model = await self._engine.models.choose("rlm", request["model"])

        async def work(claim: LedgerEntry) -> Result:
            if request["batch"] is None:
                if 0 < settings.rlm_budget <= tree.children_started:
                    text = await self.leaf(task, request["model"], parent)
                    parent.taint()
                    return Result(f"{text}\n\n{_demoted(settings.rlm_budget)}", sound=False)
                tree.children_started += 1
            async with self._engine.gates.slot(model.host, depth):
                claim.state = "running"
                with Node(parent, "rlm", task, model.name) as node:
                    child = Branch(tree, snapshot, lambda: node, depth, (*self.ancestors, brief))
                    return await tree.run_child(child, brief, model)

        return await tree.ledger.child(model.name, brief, depth, work) + remark


def search_hit(passage: Passage, query: str) -> dict[str, Any]:
    """Convert a passage to a hit, whose snippet starts at the line that matches best."""
    line, column = best_line(passage.text, query)
    below = passage.text.split("\n", line)[-1]
    start = column - _SNIPPET_CHARS // 4 if column > _SNIPPET_CHARS * 3 // 4 else 0
    snippet = below[start : start + _SNIPPET_CHARS]
    return {
        "path": passage.path,
        "line": passage.first_line + line,
        "score": float(f"{passage.score:.4g}"),
        "snippet": snippet,
        "text": snippet,
        "name": passage.name,
        "passage": passage.text,
    }


def _demoted(budget: int) -> str:
    return (
        f"[The budget of {budget} children is spent, so one model call answered this,"
        " and it saw no context. Use map_files or rlm_batch.]"
    )
