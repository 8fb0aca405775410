"""Finding the code in a reply, and what the model is shown of its result."""

from __future__ import annotations

import re
import textwrap

from .sandbox.cell import Cell

TOOL_OUTPUT_CHARS = 4000
_WHOLE_STDOUT_CHARS, _STDOUT_END_CHARS, _STDERR_CHARS = 800, 200, 8000
_BULK_CHARS = 2000
_NAMES_SHOWN = 40


def code_blocks(reply: str) -> list[str]:
    """The closed `repl` blocks, or else the `python` ones, which models write out of habit.

    A fence is closed only by one of the same length.
    """
    blocks: dict[str, list[str]] = {"repl": [], "python": []}
    lines: list[str] = []
    fence = language = ""
    for line in reply.replace("\r\n", "\n").split("\n"):
        if not fence:
            if opening := re.fullmatch(r"\s*(`{3,})\s*([^`\s]*)[^`]*", line):
                fence, language, lines = opening[1], opening[2].lower(), []
        elif line.strip() == fence:
            if language in blocks:
                blocks[language].append(textwrap.dedent("\n".join(lines)))
            fence = ""
        else:
            lines.append(line)
    return blocks["repl"] or blocks["python"]


def cut(text: str, limit: int, head_share: float = 0.5, whole: int | None = None) -> str:
    """Cut the middle out to fit `limit`. `whole` is the length before any earlier cut."""
    if len(text) <= limit:
        return text
    room = max(0, limit - 40)
    head = int(room * head_share)
    marker = f"\n[… {(whole or len(text)) - room:,} characters left out …]\n"
    return text[:head] + marker + text[len(text) - (room - head) :]


def for_run(cell: Cell, window: int) -> str:
    """Format a cell's output, cut so short that a run can't read its context by printing it."""
    stdout = cell.stdout.rstrip("\n")
    if cell.printed > _WHOLE_STDOUT_CHARS:
        left_out = f"[… {cell.printed - 2 * _STDOUT_END_CHARS:,} characters left out …]"
        ends = cell.stdout[:_STDOUT_END_CHARS], left_out, cell.stdout[-_STDOUT_END_CHARS:].rstrip()
        stdout = "\n".join([*ends, _variables(cell)])
    stderr = cut(cell.stderr.strip(), min(_STDERR_CHARS, window // 3))
    return "\n".join(filter(None, (stdout, stderr))) or f"(no output) {_variables(cell)}"


def for_tool(cell: Cell, advise: bool) -> str:
    stderr = cell.stderr.strip()
    text = "\n".join(filter(None, (cell.stdout.rstrip("\n"), stderr)))
    hints = []
    if not text:
        hints.append(f"Nothing was printed. {_variables(cell)}")
    if advise and cell.printed > _BULK_CHARS and not cell.calls:
        hints.append("That is a lot to read yourself; map_files or llm_query can read it for you.")
    for name in cell.large:
        hints.append(f"`{name}` is very large; search it, or pass it to llm_query_chunked.")
    shown = cut(text, TOOL_OUTPUT_CHARS, 0.7, cell.printed + len(stderr))
    return "\n".join(filter(None, (shown, *(f"[{hint}]" for hint in hints), open_tasks(cell))))


def open_tasks(cell: Cell) -> str:
    states = [
        f"{task.name} ({task.error or ('done' if task.done else 'running')})"
        for task in cell.tasks[:10]
    ]
    more = f" and {len(cell.tasks) - 10} more" if len(cell.tasks) > 10 else ""
    return f"[Tasks to collect with await_task: {', '.join(states)}{more}]" if states else ""


def _variables(cell: Cell) -> str:
    return f"Variables: {', '.join(cell.variables[-_NAMES_SHOWN:]) or 'none'}."
