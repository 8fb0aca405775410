"""Renders each kind of transcript item as styled lines."""

from __future__ import annotations

import re
from collections.abc import Iterable

from chi.client.mentions import split_files
from chi.client.view.items import Call, Card, Command, Ending, Json, Plan
from chi.client.view.outputs import command_text, output_lines
from chi.core.diff_counts import count_lines
from chi.core.progress import STATE_MARKS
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

_GUTTER: Line = [(styles.DIM, "  │ ")]
_PROMPT_ROWS = 24
_DIFF_ROWS = 40
_TAIL_ROWS = 5
_FAILURE_ROWS = 8
_LEVELS = {"warning": (styles.WARNING, "! "), "error": (styles.BAD, "✕ ")}
MARKS = {
    "ok": (styles.GOOD, STATE_MARKS["done"]),
    "error": (styles.BAD, STATE_MARKS["error"]),
    "blocked": (styles.WARNING, "⊘ "),
    "stopped": (styles.WARNING, "■ "),
    "running": (styles.ACCENT, STATE_MARKS["running"]),
}
_CANCEL_REASONS = {"ctrl_c": "Ctrl-C", "user": "by the user"}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02d}s" if minutes else f"{seconds:.1f}s"


def flat(text: str) -> str:
    """Return the start of a text as one printable line."""
    return one_line(clean(text[:1000]))


def shortened(rows: list[Line], limit: int, hint: str = "") -> list[Line]:
    if len(rows) <= limit + 1:
        return rows
    return [*rows[:limit], [(styles.DIM, f"  … {len(rows) - limit} more lines{hint}")]]


def prompt(
    text: str, width: int, sender: str | None = None, images: Iterable[Json] = ()
) -> list[Line]:
    """Render a user's message, or with `sender` one from a reminder, delegate or plugin."""
    if sender:
        mark: Line = [(styles.DIM, "↳ ")]
        said = f"{flat(sender).replace('_', ' ')}: {text[:4000]}"
        return shortened(paragraphs(said, width, styles.DIM, mark), 6)
    typed, files = split_files(text)
    head = typed[: _PROMPT_ROWS * width]
    rows = paragraphs(head, width, styles.BOLD, [(styles.PROMPT, PROMPT_MARK)])
    if len(rows) > _PROMPT_ROWS or head != typed:
        size = f"{plural(typed.count(chr(10)) + 1, 'line')}, {len(typed):,} characters"
        rows = rows[:_PROMPT_ROWS] + paragraphs(f"… {size} in all", width, styles.DIM, INDENT)
    if files := [*files, *map(_image, images)]:
        rows += paragraphs("attached " + ", ".join(files), width, styles.DIM, INDENT)
    return rows


def _image(image: Json) -> str:
    size = f" {image['width']}x{image.get('height')}" if "width" in image else ""
    return f"{image.get('name') or image.get('file')} (image{size})"


def tool_line(call: Call, facts: Iterable[str], width: int) -> Line:
    """Render a call's line. The label is clipped first, so the time and outcome always show."""
    tail: Line = [(styles.DIM, "".join(f" · {fact}" for fact in facts if fact))]
    label = one_line(spelled_out(call.label[:1000]))
    status = "error" if call.failed else call.status
    head: Line = [MARKS.get(status, MARKS["error"]), (styles.BOLD, flat(call.name))]
    head.append((styles.PLAIN, f" {label}" if label else ""))
    return clip([*clip(head, max(width - width_of(tail), width // 2)), *tail], width)


def running(call: Call, seconds: int, width: int) -> list[Line]:
    return [
        tool_line(call, [f"{seconds}s" if seconds else ""], width),
        *live_tail(call.text, width),
    ]


def live_tail(text: str, width: int) -> list[Line]:
    lines = [line for line in clean(text[-4000:]).split("\n") if line.strip()]
    return [clip([*_GUTTER, (styles.DIM, line)], width) for line in lines[-_TAIL_ROWS:]]


def tool_result(call: Call, seconds: float, width: int) -> list[Line]:
    lines = output_lines(call)
    rows = [tool_line(call, (duration(seconds), _outcome(call, lines)), width)]
    if call.diff:
        rows += shortened(diff(clean(call.diff), width), _DIFF_ROWS, " (Ctrl-O shows all)")
    elif call.failed or call.status == "blocked" or call.text:
        rows += _failure(call, [line for line in lines if line.strip()], width)
    return rows


def _failure(call: Call, lines: list[str], width: int) -> list[Line]:
    """Render why a call failed: the end of a command's output, or the start of a tool's."""

    def drawn(some: list[str]) -> list[Line]:
        texts = (clean(line[: _FAILURE_ROWS * width]) for line in some)
        return [row for text in texts for row in wrap([("", text)], width, _GUTTER, _GUTTER)]

    if call.status == "blocked":  # The rest is advice for the model.
        lines = [line.partition(". ")[0] for line in lines[:1]]
    reason_rows = 0 if call.status in ("ok", "stopped") else 1
    if call.kind != "execute":
        reason_rows = _FAILURE_ROWS
    head, tail = drawn(lines[:reason_rows]), drawn(lines[reason_rows:][-_FAILURE_ROWS - 1 :])
    if call.kind == "execute" and len(tail) > _FAILURE_ROWS:
        return [*head, [*_GUTTER, (styles.DIM, "… Ctrl-O shows all")], *tail[-_FAILURE_ROWS:]]
    return head + tail if call.kind == "execute" else shortened(head + tail, _FAILURE_ROWS)


def _outcome(call: Call, lines: list[str]) -> str:
    if call.status != "ok":
        return call.status
    if call.name == "plan":  # The plan list shows the change instead.
        return ""
    if call.exit_code:
        return f"exit {call.exit_code}"
    if call.diff:
        added, removed = count_lines(call.diff)
        return f"+{added} -{removed}"
    count = len(lines) if call.lines is None else call.lines
    return f"{count:,} line{'s' if count != 1 else ''}" if count else "no output"


def plan(item: Plan, width: int, limit: int) -> list[Line]:
    """Render at most `limit` steps, starting at the last finished one."""
    start = max(min(item.done - 1, len(item.steps) - limit), 0)
    state = "not started" if item.planning else f"{item.done} of {len(item.steps)} done"
    rows: list[Line] = [[(styles.BOLD, "Plan"), (styles.DIM, f" · {state}")]]
    for at, step in list(enumerate(item.steps))[start : start + limit]:
        is_next = at == item.done and not item.planning
        mark = MARKS["ok"] if at < item.done else MARKS["running"] if is_next else ("", "○ ")
        style = styles.DIM if at < item.done else styles.PLAIN
        rows.append(clip([*INDENT, mark, (style, flat(step))], width))
    return rows if item.steps else []


def _hunks(text: str) -> list[str]:
    """A diff's lines, without the header that names the file."""
    lines = text.rstrip("\n").split("\n")
    return lines[2:] if text.startswith("--- ") else lines


def diff(text: str, width: int) -> list[Line]:
    """Render a unified diff with colours and line numbers. The text must have been cleaned."""
    rows: list[Line] = []
    old = new = 1
    for line in _hunks(text):
        if hunk := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old, new = int(hunk[1]), int(hunk[2])
            rows += [[(styles.DIM, "    ⋮")]] if rows else []
            continue
        sign = line[:1]
        number = {"-": old, "+": new, " ": new}.get(sign, "")
        if sign in ("-", " "):
            old += 1
        if sign in ("+", " "):
            new += 1
        style = {"-": styles.BAD, "+": styles.GOOD}.get(sign, styles.DIM)
        gutter: Line = [(styles.DIM, f"{number:>5} ")] + ([(style, f"{sign} ")] if number else [])
        rows += wrap([(style, line[1:] if number else line)], width, gutter)
    return rows


def output(text: str) -> list[Line]:
    """Render a command's output unwrapped, and colour any diff in it."""
    rows: list[Line] = []
    colours: dict[str, str] = {}
    for line in clean(text).rstrip("\n").split("\n"):
        if line.startswith("@@ -"):
            colours = {"+": styles.GOOD, "-": styles.BAD, "@": styles.ACCENT}
        header = line.startswith(("--- ", "+++ "))
        rows.append([(styles.BOLD if header else colours.get(line[:1], styles.PLAIN), line)])
    return rows


def command(done: Command, width: int) -> list[Line]:
    rows = prompt(done.line, width)
    if done.failed:
        return rows + notice(done.text, width, "error")
    if done.line.startswith("!") or "\n@@ -" in done.text:
        return rows + output(command_text(done))
    for line in clean(done.text).splitlines():
        # A wrapped row continues under its last column.
        margin = cells("".join(line[: width // 2].rpartition("  ")[:2]))
        rows += wrap([(styles.PLAIN, line)], width, rest=[(styles.PLAIN, " " * margin)])
    return rows


def question(asked: Question, width: int) -> list[Line]:
    """Render a question in full, because nobody should approve what they could not read."""
    preview = str((asked.extra.get("approval") or {}).get("preview") or "")
    text = asked.text.removesuffix(preview)
    mark: Line = [(f"{styles.WARNING} {styles.BOLD}", "? ")]
    rows = paragraphs(spelled_out(asked.header), width, styles.BOLD, mark) if asked.header else []
    rows += paragraphs(spelled_out(text.rstrip("\n")), width, first=INDENT if rows else mark)
    return rows + (diff(spelled_out(preview), width) if preview else [])


def notice(text: str, width: int, level: str = "info", source: str | None = None) -> list[Line]:
    style, mark = _LEVELS.get(level, (styles.DIM, "· "))
    return paragraphs(f"{source}> {text}" if source else text, width, style, [(style, mark)])


def card(item: Card, width: int) -> list[Line]:
    room = width - 2
    rows = paragraphs(item.title, room, styles.BOLD)
    rows += [piece for row in render(item.body, room) for piece in wrap(row, room)]
    for action in item.actions:
        command, label = flat(action.get("command", "")), flat(action.get("label", ""))
        rows += wrap([(styles.ACCENT, command), (styles.DIM, f"  {label}")], room)
    bar = (_LEVELS.get(item.level, (styles.ACCENT,))[0], "▌ ")
    return [[bar, *row] for row in rows]


def ending(turn: Ending, width: int) -> list[Line]:
    """Render a turn's ending. For an answered turn, that is only the summary of its work."""
    work = paragraphs(turn.work, width, styles.DIM, INDENT) if turn.work else []
    if turn.status == "answered":
        return work
    why = turn.stopped_by or _CANCEL_REASONS.get(turn.cancel_reason or "", turn.cancel_reason)
    text = {
        "failed": f"turn failed: {turn.reason}",
        "canceled": f"turn canceled ({why})" if why else "turn canceled",
        "no_answer": "turn ended with no visible answer",
        "limit": "turn reached the step limit",
        "not_continued": "turn not continued",
    }.get(turn.status, f"turn ended: {turn.status}")
    style, mark = MARKS["error" if turn.status in ("failed", "no_answer") else "stopped"]
    rows = paragraphs(f"{text} · {duration(turn.seconds)}", width, style, [(style, mark)]) + work
    if turn.kept_steps and turn.status != "limit":
        advice = "partial progress kept; !rollback restores the pre-turn state"
        rows += paragraphs(advice, width, styles.DIM, INDENT)
    if turn.rolled_back:
        rows += paragraphs("rolled back; /retry sends it again", width, styles.DIM, INDENT)
    return rows
