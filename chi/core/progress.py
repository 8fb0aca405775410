"""The live tree of what plugins are doing, as rows that fit a small space."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from chi.core.text import one_line, printable

MAX_CHILDREN = 5
MAX_ROWS = 24
STATE_MARKS = {"running": "• ", "done": "✓ ", "error": "✕ "}
_MAX_DEPTH = 16
_MIN_LABEL = 20
_SHOWN_FIRST = {"running": 2, "error": 1}


class ProgressNode(Protocol):
    """A `Progress` event, or the transcript's item for one."""

    @property
    def id(self) -> str: ...
    @property
    def parent(self) -> str | None: ...
    @property
    def label(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def detail(self) -> str: ...


class ProgressRow(NamedTuple):
    # The tree's branches to the left of the label, such as `│ └ `.
    branches: str
    # running, done or error; empty for a row that counts the nodes left out.
    state: str
    label: str
    detail: str = ""
    id: str = ""

    def spans(self, width: int) -> list[tuple[str, str]]:
        """The row's printable text in pieces, each with a style: `dim`, `label` or a state."""
        label, detail = (one_line(printable(text[:1000])) for text in (self.label, self.detail))
        # Shorten the label before the detail, because the detail is the part that changes.
        label = one_line(label, max(_MIN_LABEL, width - len(f"{self.branches}•  · {detail}")))
        return [
            ("dim", self.branches),
            (self.state, STATE_MARKS.get(self.state, "")),
            ("label" if self.state else "dim", label),
            ("dim", f" · {detail}" if detail else ""),
        ]


class ProgressTree:
    def __init__(self) -> None:
        self._nodes: dict[str, ProgressNode] = {}
        self._children: dict[str | None, list[str]] = {None: []}

    def update(self, node: ProgressNode) -> None:
        """Add or update a node. It never moves, and one whose parent is unknown becomes a root."""
        if node.id not in self._nodes:
            self._children[node.parent if node.parent in self._nodes else None].append(node.id)
            self._children[node.id] = []
        self._nodes[node.id] = node

    @property
    def roots(self) -> list[ProgressNode]:
        return [self._nodes[name] for name in self._children[None]]

    def rows(self, limit: int = MAX_ROWS, root: str | None = None) -> list[ProgressRow]:
        """The tree under `root`, or every tree. Running and failed nodes are shown first."""
        names = self._children[None] if root is None else [root]
        rows = [row for name in names for row in self._rows(name, "", "")]
        if len(rows) > limit:
            rows[limit - 1 :] = [ProgressRow("", "", f"… {len(rows) - limit + 1} more")]
        return rows

    def remove(self, root: str) -> list[str]:
        """Drop a tree, and return its nodes' ids."""
        self._children[None].remove(root)
        names = [root]
        for name in names:
            del self._nodes[name]
            names += self._children.pop(name)
        return names

    def _rows(self, name: str, branches: str, below: str) -> Iterator[ProgressRow]:
        node = self._nodes[name]
        yield ProgressRow(branches, node.state, node.label, node.detail, name)
        children = self._children[name]
        room = MAX_CHILDREN if len(below) < 2 * _MAX_DEPTH else 0
        ranked = sorted(children, key=lambda id: _SHOWN_FIRST.get(self._nodes[id].state, 0))
        chosen = set(ranked[::-1][:room])
        shown = [child for child in children if child in chosen]
        hidden = len(children) - len(shown)
        for child in shown:
            last = child == shown[-1] and not hidden
            fork, stem = ("└ ", "  ") if last else ("├ ", "│ ")
            yield from self._rows(child, below + fork, below + stem)
        if hidden:
            yield ProgressRow(below + "└ ", "", f"… {hidden} more")
