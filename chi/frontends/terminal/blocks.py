"""How each thing in a conversation looks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from chi.client.mentions import split_files
from chi.core.events import Card, CommandFinished, Notice, ToolFinished, TurnEnded
from chi.core.questions import Question
from chi.core.text import one_line, plural
from chi.frontends.terminal import styles
from chi.frontends.terminal.lines import (
    Line,
    cells,
    clean,
    clip,
    paragraphs,
    spelled_out,
    width_of,
    wrap,
)
from chi.frontends.terminal.markdown import render

PROMPT_MARK = "› "
INDENT: Line = [(styles.PLAIN, "  ")]

_PROMPT_ROWS = 24
_DIFF_ROWS = 40
_LEVELS = {"warning": (styles.WARNING, "! "), "error": (styles.BAD, "✕ ")}
MARKS = {
    "ok": (styles.GOOD, "✓ "),
    "done": (styles.GOOD, "✓ "),
    "error": (styles.BAD, "✕ "),
    "blocked": (styles.WARNING, "⊘ "),
    "stopped": (styles.WARNING, "■ "),
    "running": (styles.ACCENT, "• "),
}
_CANCEL_REASONS = {"ctrl_c": "Ctrl-C", "user": "Ctrl-C"}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02d}s" if minutes else f"{seconds:.1f}s"


def flat(text: str) -> str:
    """The start of any text, on one line."""
    return one_line(clean(text[:1000]))


def shortened(rows: list[Line], limit: int, hint: str = "") -> list[Line]:
    if len(rows) <= limit + 1:
        return rows
    return [*rows[:limit], [(styles.DIM, f"  … {len(rows) - limit} more lines{hint}")]]


def prompt(text: str, width: int, sender: str | None = None) -> list[Line]:
    """A person's message, or with `sender` one from a reminder, a delegate or a plugin."""
    if sender:
        mark: Line = [(styles.DIM, "↳ ")]
        return shortened(paragraphs(f"{flat(sender)}: {text[:4000]}", width, styles.DIM, mark), 6)
    typed, files = split_files(text)
    head = typed[: _PROMPT_ROWS * width]
    rows = paragraphs(head, width, styles.BOLD, [(styles.PROMPT, PROMPT_MARK)])
    if len(rows) > _PROMPT_ROWS or head != typed:
        size = f"{plural(typed.count(chr(10)) + 1, 'line')}, {len(typed):,} characters"
        rows = rows[:_PROMPT_ROWS] + paragraphs(f"… {size} in all", width, styles.DIM, INDENT)
    if files:
        rows += paragraphs("attached " + ", ".join(files), width, styles.DIM, INDENT)
    return rows


def tool_line(name: str, label: str, status: str, facts: Iterable[str], width: int) -> Line:
    """The label gives way first, so that the time and the outcome always show."""
    tail: Line = [(styles.DIM, "".join(f" · {fact}" for fact in facts if fact))]
    label = one_line(spelled_out(label[:1000]))
    head: Line = [MARKS.get(status, MARKS["error"]), (styles.BOLD, flat(name))]
    head.append((styles.PLAIN, f" {label}" if label else ""))
    return clip([*clip(head, max(width - width_of(tail), width // 2)), *tail], width)


def tool_result(call: ToolFinished, label: str, width: int) -> list[Line]:
    status, outcome = outcome_of(call)
    facts = (duration(call.seconds), one_line(outcome, max(width // 2 - 10, 12)))
    rows = [tool_line(call.name, label, status, facts, width)]
    if call.diff:
        rows += shortened(diff(clean(call.diff), width), _DIFF_ROWS, " (Ctrl-O shows all)")
    return rows


def outcome_of(call: ToolFinished) -> tuple[str, str]:
    """A status, and a few words. To a person, a command that exits non-zero has failed."""
    lines = call.output.strip().splitlines()
    if call.status != "ok":
        reason = flat(lines[0]).removeprefix("Error: ") if lines and call.status == "error" else ""
        return call.status, reason or call.status
    if call.diff:
        signs = [line[:1] for line in _hunks(call.diff)]
        return "ok", f"+{signs.count('+')} -{signs.count('-')}"
    if call.name == "execute" and (codes := re.findall(r"(?m)^exit: (\d+)", call.output)):
        if codes[-1] != "0":
            return "error", f"exit {codes[-1]}"
        lines = [line for line in lines[:-1] if line not in ("stdout:", "stderr:")]
    return "ok", plural(len(lines), "line") if lines else "no output"


def _hunks(text: str) -> list[str]:
    """A diff's lines, without the header that names the file."""
    lines = text.rstrip("\n").split("\n")
    return lines[2:] if text.startswith("--- ") else lines


def diff(text: str, width: int) -> list[Line]:
    """A clean unified diff, coloured and numbered."""
    rows: list[Line] = []
    old = new = 1
    for line in _hunks(text):
        if hunk := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old, new = int(hunk[1]), int(hunk[2])
            rows += [[(styles.DIM, "    ⋮")]] if rows else []
            continue
        sign = line[:1]
        number = {"-": old, "+": new, " ": new}.get(sign, "")
        old, new = old + (sign in ("-", " ")), new + (sign in ("+", " "))
        style = {"-": styles.BAD, "+": styles.GOOD}.get(sign, styles.DIM)
        gutter: Line = [(styles.DIM, f"{number:>5} ")] + ([(style, f"{sign} ")] if number else [])
        rows += wrap([(style, line[1:] if number else line)], width, gutter)
    return rows


def output(text: str) -> list[Line]:
    """A command's output as it is, left to the terminal to wrap. A diff in it is coloured."""
    rows: list[Line] = []
    colours: dict[str, str] = {}
    for line in clean(text).rstrip("\n").split("\n"):
        if line.startswith("@@ -"):
            colours = {"+": styles.GOOD, "-": styles.BAD, "@": styles.ACCENT}
        header = line.startswith(("--- ", "+++ "))
        rows.append([(styles.BOLD if header else colours.get(line[:1], styles.PLAIN), line)])
    return rows


def command(done: CommandFinished, width: int) -> list[Line]:
    rows = prompt(done.line, width)
    if done.failed:
        return rows + notice(Notice(done.text, "error"), width)
    if done.line.startswith("!") or "\n@@ -" in done.text:
        return rows + output(done.text)
    for line in clean(done.text).splitlines():
        # A row that goes on does so under its last column.
        margin = cells("".join(line[: width // 2].rpartition("  ")[:2]))
        rows += wrap([(styles.PLAIN, line)], width, rest=[(styles.PLAIN, " " * margin)])
    return rows


def question(asked: Question, width: int) -> list[Line]:
    """In full, however long: nobody should approve what they could not read."""
    preview = str((asked.extra.get("approval") or {}).get("preview") or "")
    text = asked.text.removesuffix(preview)
    mark: Line = [(f"{styles.WARNING} {styles.BOLD}", "? ")]
    rows = paragraphs(spelled_out(asked.header), width, styles.BOLD, mark) if asked.header else []
    rows += paragraphs(spelled_out(text.rstrip("\n")), width, first=INDENT if rows else mark)
    return rows + (diff(spelled_out(preview), width) if preview else [])


def notice(event: Notice, width: int) -> list[Line]:
    style, mark = _LEVELS.get(event.level, (styles.DIM, "· "))
    text = f"{event.source}> {event.text}" if event.source else event.text
    return paragraphs(text, width, style, [(style, mark)])


def card(event: Card, width: int) -> list[Line]:
    room = width - 2
    rows = paragraphs(event.title, room, styles.BOLD)
    rows += [piece for row in render(event.body, room) for piece in wrap(row, room)]
    for action in event.actions:
        command, label = flat(action.get("command", "")), flat(action.get("label", ""))
        rows += wrap([(styles.ACCENT, command), (styles.DIM, f"  {label}")], room)
    bar = (_LEVELS.get(event.level, (styles.ACCENT,))[0], "▌ ")
    return [[bar, *row] for row in rows]


def ending(turn: TurnEnded, width: int) -> list[Line]:
    """Nothing for a turn that answered."""
    if turn.status == "answered":
        return []
    why = turn.stopped_by or _CANCEL_REASONS.get(turn.cancel_reason or "", turn.cancel_reason)
    text = {
        "failed": f"turn failed: {turn.reason}",
        "canceled": f"turn canceled ({why})" if why else "turn canceled",
        "no_answer": "turn ended with no visible answer",
        "limit": "turn reached the step limit",
        "not_continued": "turn not continued",
    }.get(turn.status, f"turn ended: {turn.status}")
    style, mark = MARKS["error" if turn.status in ("failed", "no_answer") else "stopped"]
    rows = paragraphs(f"{text} · {duration(turn.seconds)}", width, style, [(style, mark)])
    if turn.kept_steps and turn.status != "limit":
        advice = "partial progress kept; !rollback restores the pre-turn state"
        rows += paragraphs(advice, width, styles.DIM, INDENT)
    if turn.returned:
        rows += paragraphs("rolled back; /retry sends it again", width, styles.DIM, INDENT)
    return rows
