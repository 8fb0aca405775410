"""Events as rows of text: finished ones for the scrollback, and a preview of what is under way."""

from __future__ import annotations

import time
from collections.abc import Callable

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
# Neighbours of these kinds stand together; anything else gets a blank line before it.
_STACKED = ("step", "notice")


class Transcript:
    def __init__(self, width: Callable[[], int], show: Callable[[list[Line]], None]) -> None:
        self._width = width
        self._show = show
        self._last_kind = "start"
        self._session_id = ""
        self._question_id = ""
        self._answer: MarkdownStream | None = None
        self._answer_shown = False
        self._thinking: list[str] = []
        self._thinking_tail = ""
        self._calls: dict[str, tuple[events.ToolStarted, float]] = {}
        self.tree = LiveTree()
        self._last_output: tuple[events.ToolFinished, str] | None = None
        self._last_thinking = ""

    def add(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text=text):
                self._say(text)
            case events.ThinkingDelta(text=text):
                self._think(text)
            case events.TextDiscarded(reason=reason):
                self._discard(reason)
            case events.GenerationStarted():
                self._settle()
                self._answer_shown = False
            case events.GenerationFinished(step=int()):
                self._settle()
            case events.ToolStarted():
                self._settle()
                self._calls[event.call_id] = event, time.monotonic()
            case events.ToolFinished():
                self._finish_call(event)
            case events.Progress():
                self._block("step", self.tree.update(event, self._width()))
            case events.TurnEnded() | events.WorkerLeft():
                self._end(event)
            case events.Attached():
                self._greet(event)
            case _:
                self._add_remark(event)

    def _add_remark(self, event: events.Event) -> None:
        width = self._width()
        match event:
            case events.TurnStarted(prompt=text, origin=origin) if text:
                sender = None if origin in ("client", "delegate") else origin.replace("_", " ")
                self._block("prompt", blocks.prompt(text, width, sender))
            case events.InputMerged(text=text, source=source):
                sender = None if source == "chi_send" else source
                self._block("prompt", blocks.prompt(text, width, sender))
            case events.QuestionAsked(question=asked) if asked.get("id") != self._question_id:
                question = Question.from_json(asked)
                self._question_id = question.id
                self._block("question", blocks.question(question, width))
            case events.QuestionClosed(selected=selected, text=text):
                answer = "; ".join(filter(None, [", ".join(selected), text])) or "no answer"
                self._show(paragraphs(answer, width, first=[(styles.DIM, "  → ")]))
            case events.Notice():
                self._block("notice", blocks.notice(event, width))
            case events.Card():
                self._block("card", blocks.card(event, width))
            case events.Waiting(reason="retrying", detail=detail) if detail:
                self._block("notice", blocks.notice(events.Notice(f"retrying: {detail}"), width))
            case events.CommandFinished():
                self._block("command", blocks.command(event, width))

    def preview(self, height: int = MAX_ROWS) -> list[Line]:
        width = self._width()
        rows = self._answer.preview(width) if self._answer else []
        kind = "answer" if rows else "step"
        if self._thinking:
            rows += [[*blocks.INDENT, *row] for row in self._thinking_rows()]
        for call, since in self._calls.values():
            seconds = int(time.monotonic() - since)
            facts = [f"{seconds}s" if seconds else ""]
            rows.append(blocks.tool_line(call.name, call.label, "running", facts, width))
        rows += self.tree.rows(width, max(1, min(height - len(rows) - 1, MAX_ROWS)))
        return [[], *rows] if rows and self._needs_gap(kind) else rows

    def show_last_output(self) -> None:
        if self._last_output is None:
            self.add(events.Notice("no tool has run yet"))
            return
        call, label = self._last_output
        status, _ = blocks.outcome_of(call)
        rows = [blocks.tool_line(call.name, label, status, ["full output"], self._width())]
        rows += blocks.output(call.output)
        self._block("output", rows + blocks.diff(clean(call.diff or ""), self._width()))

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
        if rows:
            self._show([[], *rows] if self._needs_gap(kind) and rows[0] else rows)
            self._last_kind = kind

    def _think(self, text: str) -> None:
        self._thinking.append(text)
        self._thinking_tail += text
        if len(self._thinking_tail) > 1000:
            # Cut where a row starts, so that the words on screen keep their places.
            kept = " ".join(map(text_of, self._thinking_rows()))
            self._thinking_tail = kept + " " * text[-1:].isspace()

    def _thinking_rows(self) -> list[Line]:
        words = one_line(clean(self._thinking_tail[-2000:]))
        return wrap([(styles.THINKING, words)], self._width() - 2)[-_THINKING_ROWS:]

    def _say(self, text: str) -> None:
        if self._answer is None:
            self._sum_up_thinking()
            self._answer = MarkdownStream()
        self._add_answer(self._answer.feed(text, self._width()))

    def _add_answer(self, rows: list[Line]) -> None:
        self._block("answer", rows)
        self._answer_shown = self._answer_shown or bool(rows)

    def _settle(self) -> None:
        """The model has stopped writing."""
        if self._answer:
            self._add_answer(self._answer.close(self._width()))
            self._answer = None
        self._sum_up_thinking()

    def _sum_up_thinking(self) -> None:
        if text := "".join(self._thinking).strip():
            self._last_thinking = text
            line = [(styles.DIM, "∴ "), (styles.THINKING, blocks.flat(text))]
            self._block("step", [clip(line, self._width())])
        self._thinking, self._thinking_tail = [], ""

    def _discard(self, reason: str) -> None:
        if self._answer_shown:
            self._settle()
            fate = "was the model thinking" if reason == "thinking" else "was dropped"
            self.add(events.Notice(f"the text above {fate}"))
        self._answer, self._answer_shown = None, False

    def _finish_call(self, call: events.ToolFinished) -> None:
        self._settle()
        started = self._calls.pop(call.call_id, None)
        label = started[0].label if started else ""
        self._last_output, self._answer_shown = (call, label), False
        rows = blocks.tool_result(call, label, self._width())
        self._block("step" if len(rows) == 1 else "edit", rows)

    def _end(self, event: events.TurnEnded | events.WorkerLeft) -> None:
        self._settle()
        width = self._width()
        for call, since in self._calls.values():
            facts = [blocks.duration(time.monotonic() - since), "stopped"]
            self._block("step", [blocks.tool_line(call.name, call.label, "stopped", facts, width)])
        self._calls = {}
        if isinstance(event, events.WorkerLeft):
            self.tree = LiveTree()
        else:
            if event.status == "answered" and not self._answer_shown:
                self._say(event.text)  # A tool gave the answer, so it never streamed.
                self._settle()
            self._block("ending", blocks.ending(event, width))
        self._answer_shown = False

    def _greet(self, event: events.Attached) -> None:
        """Name the session and show its last exchanges, unless this is only a new worker."""
        self._question_id = ""
        if event.session_id == self._session_id:
            return
        self._session_id = event.session_id
        self._answer, self._thinking, self._calls, self.tree = None, [], {}, LiveTree()
        width = self._width()
        facts = f" · session {event.session_id[:8]} · {clean(paths.abbreviate(event.cwd))}"
        self._block("title", [clip([(styles.PROMPT, "chi"), (styles.DIM, facts)], width)])
        for message in event.recent:
            if message["role"] == "user":
                self._block("prompt", blocks.prompt(message["text"], width))
                continue
            rows = render(message["text"][:20_000], width)
            if len(rows) > _RECENT_ROWS:
                hint = f"… chi sessions show {event.session_id[:8]} has the rest"
                rows[_RECENT_ROWS:] = paragraphs(hint, width, styles.DIM)
            self._block("answer", rows if any(map(text_of, rows)) else [])
