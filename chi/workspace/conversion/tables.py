"""Rows of cells as a Markdown table."""

from __future__ import annotations

from collections.abc import Sequence

from chi.core.text import one_line


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    width = max(map(len, rows))
    lines = []
    for row in rows:
        cells = [one_line(cell).replace("|", "\\|") for cell in row] + [""] * (width - len(row))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([lines[0], "|" + " --- |" * width, *lines[1:]])
