"""Plugins' progress trees while they run, and each node's timeline."""

from __future__ import annotations

import time
from collections import deque

from chi.client.view.items import Progress
from chi.core.progress import ProgressRow, ProgressTree
from chi.frontends.terminal import blocks, styles
from chi.frontends.terminal.lines import Line, clip, paragraphs

_MAX_TIMELINE_STEPS = 100
_STYLES = {"dim": styles.DIM, "running": styles.ACCENT, "done": styles.GOOD, "error": styles.BAD}


class LiveTree:
    def __init__(self) -> None:
        # The id of the selected node, while the tree has the keyboard.
        self.selected: str | None = None
        self._tree = ProgressTree()
        self._shown: list[ProgressRow] = []
        self._timelines: dict[str, deque[tuple[float, Progress]]] = {}

    @property
    def is_shown(self) -> bool:
        return bool(self._timelines)

    def update(self, node: Progress, width: int) -> list[Line]:
        """Record a node.

        If a root has just ended, return its tree's final rows, if worth showing.
        """
        if node.state == "interrupted" and node.id not in self._timelines:
            return []
        self._tree.update(node)
        timeline = self._timelines.setdefault(node.id, deque(maxlen=_MAX_TIMELINE_STEPS))
        timeline.append((time.monotonic(), node))
        if node.state == "running" or node not in self._tree.roots:
            return []
        rows = [_draw(row, width) for row in self._tree.rows(root=node.id)]
        for name in self._tree.remove(node.id):
            del self._timelines[name]
        if self.selected not in self._timelines:
            self.selected = None
        tells_more = len(rows) > 1 or node.detail or node.state != "done"
        return rows if tells_more and node.state != "interrupted" else []

    def rows(self, width: int, limit: int) -> list[Line]:
        self._shown = self._tree.rows(limit)
        return [_draw(row, width, row.id == self.selected) for row in self._shown]

    def move(self, step: int) -> None:
        names = [row.id for row in self._shown if row.id in self._timelines]
        at = names.index(self.selected) + step if self.selected in names else 0
        self.selected = names[at % len(names)] if names else None

    def timeline(self, width: int) -> list[Line]:
        """Render the selected node's updates, each with its time."""
        steps = self._timelines[self.selected or ""]
        start, first = steps[0]
        rows = paragraphs(first.label, width, styles.BOLD)
        for at, node in steps:
            lead: Line = [(styles.DIM, f"{blocks.duration(at - start):>8}  ")]
            rows += paragraphs(node.detail or node.state, width, first=lead)
        return rows


def _draw(row: ProgressRow, width: int, selected: bool = False) -> Line:
    looks = _STYLES | ({"label": styles.SELECTED} if selected else {})
    return clip([(looks.get(role, styles.PLAIN), text) for role, text in row.spans(width)], width)
