"""Runs the model's code, one cell at a time, in a namespace that persists between cells."""

from __future__ import annotations

import io
import linecache
import reprlib
import signal
import sys
import threading
import traceback
from collections.abc import Sized
from types import ModuleType
from typing import Any, NoReturn

from .awaiting import parse_cell
from .channel import TOO_LARGE, Channel
from .corpus import Corpus
from .delegation import Delegation, as_text
from .surface import helpers
from .tasks import Task, TaskRegistry

_KEPT_CHARS = 8_000
_LARGE_CHARS = 500_000
# chi's own threads are the one that runs cells, and the channel's two.
_OWN_THREADS = 3


class PrintedOutput(io.TextIOBase):
    """Keeps both ends of what is printed, however much that is."""

    def __init__(self) -> None:
        self.chars = 0
        self._head = self._tail = ""

    def write(self, text: str) -> int:
        self.chars += len(text)
        room = _KEPT_CHARS - len(self._head)
        self._head += text[:room]
        if len(text) > room:
            self._tail += text[max(room, len(text) - _KEPT_CHARS) :]
            if len(self._tail) > 2 * _KEPT_CHARS:
                self._tail = self._tail[-_KEPT_CHARS:]
        return len(text)

    def text(self) -> str:
        return self._head + self._tail


class Cells:
    def __init__(self, channel: Channel, corpus: Corpus, may_add: bool) -> None:
        self._channel = channel
        self._corpus = corpus
        self._names = corpus.namespace
        self._registry = TaskRegistry(channel, self._names)
        self._calls = Delegation(channel, self._registry, corpus)
        self._helpers = helpers(channel, corpus, self._registry, self._calls, may_add)
        self._helpers["SHOW_VARS"] = self._show_variables
        # dataclasses and typing look a class's module up by name.
        sys.modules["__repl__"] = ModuleType("__repl__")
        self._interruptible = False
        self._large: set[str] = set()
        self._restore()

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGINT, self._interrupt)
        self._channel.send("ready")
        while True:
            cell = self._channel.cells.get()
            result = self._run(cell)
            if not self._channel.send("result", **result):
                self._names["answer"] = {"content": "", "ready": False}
                refused = {"answer": "", "ready": False, "raised": True, "stderr": TOO_LARGE}
                self._channel.send("result", **result | refused)

    def _interrupt(self, *_: object) -> None:
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt

    def _run(self, cell: dict[str, Any]) -> dict[str, Any]:
        self._calls.prompt_chars = cell["prompt_chars"]
        self._channel.stall_seconds = cell["stall_seconds"]
        self._corpus.take_updates()
        sys.stdout, sys.stderr = stdout, stderr = PrintedOutput(), PrintedOutput()
        draft, started = self._names["answer"].get("content"), self._registry.started
        name = f"<cell {cell['id']}>"
        linecache.cache[name] = (0, None, cell["code"].splitlines(keepends=True), name)
        raised = False
        try:
            self._interruptible = True
            tree = parse_cell(cell["code"], name)
            exec(compile(tree, name, "exec", dont_inherit=True), self._names)
            self._restore()
            # Turning the answer into text awaits the Tasks in it.
            as_text(self._names["answer"].get("content"))
            self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            raised = True
            stderr.write(_explain(error))
            self._restore()
        content, ready = self._take_answer(draft, raised)
        return {
            "id": cell["id"],
            "stdout": stdout.text(),
            "printed": stdout.chars,
            "stderr": stderr.text(),
            "raised": raised,
            "answer": content,
            "ready": ready,
            "stored": _preview(self._names["answers"]),
            "variables": list(self._variables())[:200],
            "large": self._newly_large(),
            "tasks": self._registry.uncollected()[:200],
            "calls": self._registry.started - started,
            "threads": threading.active_count() > _OWN_THREADS,
        }

    def _restore(self) -> None:
        self._names.update(self._helpers)
        self._corpus.restore()
        for name in ("answers", "plan"):
            self._names.setdefault(name, {})
        answer = self._names.setdefault("answer", {"content": "", "ready": False})
        if not isinstance(answer, dict):
            self._names["answer"] = {"content": answer, "ready": False}
            print('`answer` is a dict: your value is now answer["content"].', file=sys.stderr)

    def _take_answer(self, draft: Any, raised: bool) -> tuple[str, bool]:
        answer = self._names["answer"]
        content, flagged = answer.get("content"), answer.get("ready") in (True, "true", "True")
        answer["ready"] = False
        try:
            # After a failure or an interrupt, don't wait for running Tasks.
            text = "" if raised and self._registry.running else as_text(content)
        except Exception:
            text = ""
        # If the cell failed before it wrote the content, that content is an earlier draft.
        ready = flagged and bool(text.strip()) and not (raised and content is draft)
        if flagged and not ready:
            print('Not submitted: set answer["content"], then ready again.', file=sys.stderr)
        if ready:
            answer["content"] = ""
        return text, ready

    def _variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in list(self._names.items())
            if not name.startswith("_")
            and name not in self._helpers
            and name not in ("context", "answer")
            and not isinstance(value, ModuleType)
            and not (name in ("answers", "plan") and isinstance(value, dict) and not value)
        }

    def _newly_large(self) -> list[str]:
        known, variables = self._large, self._variables().items()
        self._large = {n for n, v in variables if isinstance(v, str) and len(v) > _LARGE_CHARS}
        return sorted(self._large - known)

    def _show_variables(self) -> str:
        rows = [f"{name}: {_shape(value)}" for name, value in self._variables().items()]
        return "\n".join(rows) or "No variables yet."


class _Brief(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        return super().repr1(x.peek() if isinstance(x, Task) and x.done else x, level)


def _preview(answers: Any) -> str:
    """Summarise `answers`, so that a stopped run can still show its work."""
    brief = _Brief()
    brief.maxlevel, brief.maxdict, brief.maxlist, brief.maxstring = 3, 30, 30, 1000
    return brief.repr(answers)[:_KEPT_CHARS] if isinstance(answers, dict) and answers else ""


def _shape(value: Any) -> str:
    if isinstance(value, Task):
        return repr(value)
    return type(value).__name__ + (f" of {len(value)}" if isinstance(value, Sized) else "")


def _explain(error: BaseException) -> str:
    """Format the traceback through the model's cells, with a hint for common mistakes."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename.startswith("<cell")]
    text = "".join(report.format(chain=False))
    if isinstance(error, TypeError) and "Task" in str(error):
        return text + "Use await_task(...) to get a Task's value.\n"
    if isinstance(error, SyntaxError) and "'await' outside" in str(error):
        return text + "Write await_task(task), not `await task`.\n"
    if isinstance(error, MemoryError):
        return text + "The REPL's memory is limited; work on smaller slices.\n"
    if isinstance(error, PermissionError | FileNotFoundError) and error.errno:
        return text + "The REPL reaches no outside files, programs or network; use `context`.\n"
    return text
