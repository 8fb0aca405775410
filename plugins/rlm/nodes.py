"""The tree of calls: what each one is doing, and what it and all below it have spent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

from chi.plugin import Context, Progress
from chi.plugin.helpers import one_line, plural, thousands


def tokens_text(tokens: int) -> str:
    if tokens < 1000:
        return plural(tokens, "token")
    return f"{tokens / 1e6:.1f}M tokens" if tokens >= 999_950 else f"{thousands(tokens)} tokens"


def _short(model: str) -> str:
    """Shorten a model's name by dropping its folders, so that a row fits the screen."""
    return one_line(model.rpartition("/")[2].removesuffix(".gguf"), 24)


class Node:
    """A call in the tree. As a `with` block it ends as done, or as failed on an exception."""

    def __init__(self, parent: Node | Context, kind: str, about: str, model: str = "") -> None:
        self.parent = parent if isinstance(parent, Node) else None
        self.model = model
        # These are counted separately, because turns and leaves have separate budgets.
        self.turn_tokens = self.leaf_tokens = 0
        # The prompt tokens that no server's cache served.
        self.tokens_read = 0
        self.cost: float | None = None
        # False once an error, a cut reply or an added source may have shaped the result.
        self.repeatable = True
        self.failed_calls = 0
        self._phase, self._ended = "spawning", False
        label = f"{kind} {one_line(about[:300], 48)}".strip()
        start = parent._progress.child if isinstance(parent, Node) else parent.progress
        self._progress: Progress = start(label, self._detail())

    @property
    def tokens(self) -> int:
        return self.turn_tokens + self.leaf_tokens

    @property
    def top(self) -> Node:
        return self.parent.top if self.parent else self

    def show(self, phase: str) -> None:
        if phase != self._phase and not self._ended:
            self._phase = phase
            self._progress.update(self._detail())

    def charge(self, tokens: int, read: int, cost: float | None, *, leaf: bool) -> None:
        for node in self._lineage():
            node.leaf_tokens += tokens if leaf else 0
            node.turn_tokens += 0 if leaf else tokens
            node.tokens_read += read
            if cost is not None:
                node.cost = (node.cost or 0) + cost
            node._progress.update(node._detail())

    def taint(self, *, failed_call: bool = False) -> None:
        for node in self._lineage():
            node.repeatable = False
            if failed_call:
                node.failed_calls += 1

    def end(self, outcome: str = "", *, failed: bool = False) -> None:
        """End the node. Later calls have no effect."""
        if not self._ended:
            self._ended, self._phase = True, outcome
            (self._progress.fail if failed else self._progress.done)(self._detail())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, _: object) -> None:
        if kind is None:
            self.end()
        else:
            self.end(one_line(str(error), 80) or "aborted", failed=True)

    def _lineage(self) -> Iterator[Node]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def _detail(self) -> str:
        facts = [self._phase, _short(self.model), tokens_text(self.tokens) if self.tokens else ""]
        if self.cost and not self.parent:
            facts.append(f"${self.cost:.4f}")
        return " · ".join(filter(None, facts))
