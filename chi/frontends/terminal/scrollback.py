"""Renders transcript changes as finished rows, plus a preview of what is still running."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from chi.client.view import items
from chi.core import events, paths
from chi.core.progress import MAX_ROWS
from chi.core.questions import Question
from chi.core.text import one_line
from chi.frontends.terminal import blocks, styles
from chi.frontends.terminal.lines import Line, clean, clip, paragraphs, text_of, wrap
from chi.frontends.terminal.live_tree import LiveTree
from chi.frontends.terminal.markdown import MarkdownStream, render

_THINKING_ROWS = 2
_RECENT_ROWS = 30
_PLAN_ROWS = 6
# Consecutive blocks of these kinds get no blank line between them.
_STACKED = ("step", "notice")


class Scrollback:
    """Printed rows can't be changed, so an item that changes is printed again."""

    def __init__(self, width: Callable[[], int], show: Callable[[list[Line]], None]) -> None:
        self._width = width
        self._show = show
        self._last_kind = "start"
        self._session_id = ""
        self._answer: MarkdownStream | None = None
        self._answer_id = ""
        self._answer_shown = False
        self._thinking: list[str] = []
        self._thinking_tail = ""
        # The running items, each with its start time.
        self._running: dict[str, tuple[items.Call | items.Command, float]] = {}
        # Blocks that arrived in the middle of a paragraph wait here until it ends.
        self._held: list[tuple[str, list[Line]]] = []
        self._plan = items.Plan("")
        self.tree = LiveTree()
        self._last_thinking = ""

    def draw(self, changes: Iterable[items.ItemChange]) -> None:
        for change in changes:
            if not isinstance(change, items.Grew):
                self._draw_item(change)
            elif change.id == self._answer_id:
                self._say(change.text)
            elif change.running:
                self._draw_item(change.running)
            else:
                self._think(change.text)

    def _draw_item(self, item: items.Item) -> None:
        width = self._width()
        match item:
            case items.Answer():
                self._draw_answer(item)
            case items.Thinking(streaming=True):
                self._think(item.text)
            case items.Thinking():
                self._sum_up_thinking(item.text)
            case items.Call():
                self._draw_call(item)
            case items.Progress():
                self._block("step", self.tree.update(item, width))
            case items.Question():
                self._draw_question(item)
            case items.Prompt():
                self._block("prompt", blocks.prompt(item.text, width, item.sender, item.images))
            case items.Notice():
                self._block("notice", blocks.notice(item.text, width, item.level, item.source))
            case items.Card():
                self._block("card", blocks.card(item, width))
            case items.Plan():
                self._draw_plan(item)
            case items.Command(running=True):
                self._running[item.id] = item, time.monotonic()
            case items.Command():
                self._running.pop(item.id, None)
                self._block("command", blocks.command(item, width))
            case items.Ending():
                self._block("ending", blocks.ending(item, width))

    def preview(self, height: int = MAX_ROWS) -> list[Line]:
        width = self._width()
        rows = self._answer.preview(width) if self._answer else []
        kind = "answer" if rows else "step"
        if self._thinking:
            rows += [[*blocks.INDENT, *row] for row in self._thinking_rows()]
        for _, held in self._held:
            rows += [[], *held]
        for item, since in self._running.values():
            if isinstance(item, items.Call):
                rows += blocks.running(item, int(time.monotonic() - since), width)
            else:
                rows += ([[]] if rows else []) + blocks.prompt(item.line, width)
                rows += blocks.live_tail(item.text, width)
        rows += self.tree.rows(width, max(1, min(height - len(rows) - 1, MAX_ROWS)))
        rows = [[], *rows] if rows and self._needs_gap(kind) else rows
        limit = min(_PLAN_ROWS, height - len(rows) - 2)
        if self._plan.done < len(self._plan.steps) and limit > 0:
            rows += [[], *blocks.plan(self._plan, width, limit)]
        return rows

    def show_last_thinking(self) -> None:
        text = ("".join(self._thinking) or self._last_thinking).strip() or "no thinking yet"
        self._block("output", paragraphs(text, self._width(), styles.THINKING, blocks.INDENT))

    def show_timeline(self) -> None:
        self._block("output", self.tree.timeline(self._width()))

    def _needs_gap(self, kind: str) -> bool:
        if kind == self._last_kind:
            return not (self._answer_shown if kind == "answer" else kind in _STACKED)
        return self._last_kind != "start"

    def _block(self, kind: str, rows: list[Line]) -> None:
        is_amid_answer = self._answer and not self._answer.is_between_paragraphs
        # A question is printed at once, because its menu is about to open.
        if rows and is_amid_answer and kind not in ("answer", "question"):
            self._held.append((kind, rows))
        elif rows:
            self._show([[], *rows] if self._needs_gap(kind) and rows[0] else rows)
            self._last_kind = kind

    def _think(self, text: str) -> None:
        self._thinking.append(text)
        self._thinking_tail += text
        if len(self._thinking_tail) > 1000:
            # Cut where a row starts, so that the words on screen keep their places.
            kept = " ".join(map(text_of, self._thinking_rows()))
            self._thinking_tail = kept + (" " if text[-1:].isspace() else "")

    def _thinking_rows(self) -> list[Line]:
        words = one_line(clean(self._thinking_tail[-2000:]))
        return wrap([(styles.THINKING, words)], self._width() - 2)[-_THINKING_ROWS:]

    def _sum_up_thinking(self, text: str) -> None:
        self._last_thinking, self._thinking, self._thinking_tail = text, [], ""
        line = [(styles.DIM, "∴ "), (styles.THINKING, blocks.flat(text))]
        self._block("step", [clip(line, self._width())])

    def _draw_answer(self, answer: items.Answer) -> None:
        if answer.dropped:
            if self._answer_shown:
                self._close_answer()
                fate = "was the model thinking" if answer.dropped == "thinking" else "was dropped"
                self._block("notice", blocks.notice(f"the text above {fate}", self._width()))
            self._answer, self._answer_shown = None, False
            return
        if self._answer is None:
            self._answer, self._answer_id, self._answer_shown = MarkdownStream(), answer.id, False
            self._say(answer.text)
        if not answer.streaming:
            self._close_answer()

    def _say(self, text: str) -> None:
        if self._answer:
            # Feed line by line while a block is waiting, so that no paragraph's end is missed.
            for piece in text.splitlines(keepends=True) if self._held else [text]:
                self._add_answer(self._answer.feed(piece, self._width()))
                if self._answer.is_between_paragraphs:
                    self._release()

    def _release(self) -> None:
        held, self._held = self._held, []
        for kind, rows in held:
            self._block(kind, rows)

    def _close_answer(self) -> None:
        if self._answer:
            self._add_answer(self._answer.close(self._width()))
            self._answer = None
            self._release()

    def _add_answer(self, rows: list[Line]) -> None:
        self._block("answer", rows)
        self._answer_shown = self._answer_shown or bool(rows)

    def _draw_call(self, call: items.Call) -> None:
        now = time.monotonic()
        if call.status == "running":
            self._running[call.id] = call, self._running.get(call.id, (call, now))[1]
            return
        _, since = self._running.pop(call.id, (call, now))
        seconds = now - since if call.seconds is None else call.seconds
        rows = blocks.tool_result(call, seconds, self._width())
        self._block("step" if len(rows) == 1 else "edit", rows)

    def _draw_plan(self, plan: items.Plan) -> None:
        """Keep the plan above the draft, and print it to the scrollback once it is finished."""
        was_shown, self._plan = bool(self._plan.steps), plan
        if was_shown and plan.done == len(plan.steps):
            self._block("plan", blocks.plan(plan, self._width(), plan.done))

    def _draw_question(self, item: items.Question) -> None:
        if item.state == "open":
            rows = blocks.question(Question.from_json(item.question), self._width())
            self._block("question", rows)
        elif item.state == "closed":
            answer = "; ".join(filter(None, [", ".join(item.selected), item.text])) or "no answer"
            self._show(paragraphs(answer, self._width(), first=[(styles.DIM, "  → ")]))

    def greet(self, event: events.Attached) -> None:
        """Name the session and show its last exchanges, unless this is only a new worker."""
        if event.session_id == self._session_id:
            return
        self._session_id = event.session_id
        self._answer, self._answer_shown, self._thinking, self._thinking_tail = None, False, [], ""
        self._running, self.tree, self._plan = {}, LiveTree(), items.Plan("")
        self._release()
        width = self._width()
        mode = f" · approve {event.status.get('approve', 'auto')}"
        facts = f" · session {event.session_id[:8]}{mode} · {clean(paths.abbreviate(event.cwd))}"
        self._block("title", [clip([(styles.PROMPT, "chi"), (styles.DIM, facts)], width)])
        last_answer = next((at for at in reversed(event.recent) if at["role"] != "user"), None)
        for message in event.recent:
            if message["role"] == "user":
                self._block("prompt", blocks.prompt(message["text"], width))
                continue
            is_last = message is last_answer
            rows = render(message["text"][: None if is_last else 20_000], width)
            if len(rows) > _RECENT_ROWS and not is_last:
                hint = f"… chi sessions show {event.session_id[:8]} has the rest"
                rows[_RECENT_ROWS:] = paragraphs(hint, width, styles.DIM)
            self._block("answer", rows if any(map(text_of, rows)) else [])
