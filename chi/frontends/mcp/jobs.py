"""Jobs that may outlast the call that started them: a turn, an RLM run or a batch."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chi.client.folder_scope import FolderScope
from chi.client.results import Sent
from chi.client.view.state import SessionState
from chi.client.waiting import Wait
from chi.core import events
from chi.core.errors import describe
from chi.core.ids import new_id
from chi.frontends.jsonrpc import Json

if TYPE_CHECKING:
    from chi.services.batch.run import Batch

_REPORT_SECONDS = 1
# A call waits this long whatever its timeout, so that it can return a refusal or a session id.
_MIN_SETUP_SECONDS = 10
# Claude Code cuts a result at 25,000 tokens, and each is sent both as text and as JSON.
_PAGE_CHARS = 30_000


class Caller(NamedTuple):
    report: Callable[[str], None]
    # This is set when the caller cancels its request.
    canceled: threading.Event


class McpJob(ABC):
    def __init__(self, handle: str) -> None:
        self.handle = handle
        self.done = threading.Event()
        self._began = time.monotonic()
        self._outcome: Json = {}
        # How much of a long answer has been returned so far. It is 0 once all of it has.
        self.chars_given = 0

    def start(self) -> None:
        def run() -> None:
            try:
                self._outcome = self._work()
            except Exception as error:
                self._outcome = {"status": "error", "detail": describe(error)}
            self.done.set()

        threading.Thread(target=run, daemon=True).start()

    def wait(self, seconds: float, caller: Caller) -> Json:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self.done.wait(min(left, _REPORT_SECONDS)) or caller.canceled.is_set():
                break
            caller.report(self._activity())
        return {} if caller.canceled.is_set() else self.result()

    def result(self) -> Json:
        """Return the outcome. A long answer is paged and omits `data`, which would repeat it."""
        if not self.done.is_set():
            return self._running(self._activity())
        text = self._outcome.get("text", "")
        if len(text) <= _PAGE_CHARS:
            return self._outcome
        start, end = self.chars_given, self.chars_given + _PAGE_CHARS
        if end < len(text):
            self.chars_given = end
            outcome = self._running(f"`text` goes on for {len(text) - end:,} more characters")
        else:
            self.chars_given = 0
            outcome = {key: value for key, value in self._outcome.items() if key != "data"}
        return outcome | {"text": text[start:end]}

    def _running(self, activity: str) -> Json:
        return {"status": "running", "handle": self.handle, "detail": f"{activity}; call wait"}

    def _activity(self) -> str:
        return f"working {int(time.monotonic() - self._began)}s"

    @abstractmethod
    def _work(self) -> Json: ...

    @abstractmethod
    def stop(self) -> None: ...


class SetupJob(McpJob):
    """A job that creates another job and then delegates to it. A model download makes it slow."""

    def __init__(self, make: Callable[[], McpJob]) -> None:
        super().__init__(f"setup-{new_id()[:8]}")
        self._make, self._stopped = make, False
        self.made: McpJob | None = None

    def _work(self) -> Json:
        self.made = self._make()
        if self._stopped:
            self.made.stop()
        return {}

    def wait(self, seconds: float, caller: Caller) -> Json:
        deadline = time.monotonic() + seconds
        outcome = super().wait(max(seconds, _MIN_SETUP_SECONDS), caller)
        if self.made and not caller.canceled.is_set():
            return self.made.wait(deadline - time.monotonic(), caller)
        return outcome

    def stop(self) -> None:
        self._stopped = True
        if self.made:
            self.made.stop()


class TurnJob(McpJob):
    """A session's turn. Its worker does the work, and continues if this process exits."""

    def __init__(self, scope: FolderScope, sent: Sent, remarks: Sequence[str] = ()) -> None:
        super().__init__(sent.session_id)
        self._scope, self._sent, self._remarks = scope, sent, remarks
        self._state = SessionState()

    def _work(self) -> Json:
        def hear(frame: Json) -> None:
            if event := events.from_json(frame):
                self._state.follow(event)

        outcome = Wait(self._sent, hear, follow=True).run()
        facts = {key: value for key, value in outcome.to_json().items() if key != "answer_with"}
        if outcome.question and outcome.question["kind"] == "approval":
            # The diff is removed because the caller may not be allowed to read the file.
            text = outcome.question["text"].partition("\n\n--- ")[0]
            facts["question"] = {**outcome.question, "text": text}
        warnings = [*self._remarks, *outcome.warnings]
        return facts | ({"warnings": warnings} if warnings else {})

    def result(self) -> Json:
        return super().result() | {"session_id": self.handle}

    def _activity(self) -> str:
        return self._state.activity() or super()._activity()

    def stop(self) -> None:
        self._scope.cancel(self._sent)


class RlmRun(McpJob):
    """An RLM run. It is a subprocess because RLM is a plugin, which no client imports."""

    def __init__(self, arguments: Sequence[str], folder: Path) -> None:
        super().__init__(f"rlm-{new_id()[:8]}")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "chi", "rlm", "--format=json", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self._stopped = False

    def _work(self) -> Json:
        out, err = self._process.communicate()
        remarks = err.decode(errors="replace").partition("\nUsage: ")[0].strip()
        with suppress(ValueError, IndexError):
            facts: Json = json.loads(out.splitlines()[-1])
            facts |= {"detail": facts.pop("reason"), "warnings": remarks.splitlines()}
            return {key: value for key, value in facts.items() if value not in (None, [])}
        if self._stopped:
            return {"status": "canceled", "detail": "it was canceled"}
        detail = remarks or f"chi rlm ended with code {self._process.returncode}"
        return {"status": "error", "detail": detail}

    def stop(self) -> None:
        self._stopped = True
        self._process.terminate()


class BatchRun(McpJob):
    def __init__(self, batch: Batch, items: Sequence[Path | str], folder: Path) -> None:
        super().__init__(f"map-{new_id()[:8]}")
        self._batch, self._items, self._folder = batch, items, folder
        self._tally: Counter[bool] = Counter()
        self._unread: deque[Json] = deque()

    def _work(self) -> Json:
        results = self._batch.run(
            self._items, None, lambda one: self._tally.update([one.status == "answered"])
        )
        try:
            with closing(results):
                for item, result in zip(self._items, results, strict=True):
                    self._unread.extend(_in_parts(self._shown(item, result.to_json())))
        except CancelledError:
            return {"status": "canceled", "detail": f"it was canceled with {self._activity()}"}
        if not (failed := self._tally[False]):
            return {"status": "answered"}
        status = "partial" if self._tally[True] else "failed"
        return {"status": status, "detail": f"{failed} of {len(self._items)} items failed"}

    def _shown(self, item: Path | str, result: Json) -> Json:
        """Shorten a result to what the caller needs, because it pays for each token."""
        if isinstance(item, Path) and item.is_relative_to(self._folder):
            result["item"] = str(item.relative_to(self._folder))
        elif isinstance(item, str):
            result["item"] = item[:80] + ("…" if len(item) > 80 else "")
        unwanted = ("usage", "text" if result["data"] is not None else "data")
        return {key: value for key, value in result.items() if key not in unwanted}

    def result(self) -> Json:
        outcome, page, size = super().result(), [], 0
        while self._unread and size < _PAGE_CHARS:
            page.append(self._unread.popleft())
            size += len(json.dumps(page[-1], ensure_ascii=False))
        if self._unread:
            outcome = self._running(f"{len(self._unread)} more results are ready")
        return outcome | {"results": page}

    def _activity(self) -> str:
        return f"{self._tally.total()} of {len(self._items)} done"

    def stop(self) -> None:
        self._batch.cancel()


def _in_parts(result: Json) -> list[Json]:
    """Split a result that is longer than a page into several with the same `item`."""
    text = result.get("text") or json.dumps(result.get("data"), ensure_ascii=False)
    if len(text) <= _PAGE_CHARS:
        return [result]
    facts = {key: value for key, value in result.items() if key != "data"}
    starts = range(0, len(text), _PAGE_CHARS)
    return [
        facts | {"part": f"{number} of {len(starts)}", "text": text[start : start + _PAGE_CHARS]}
        for number, start in enumerate(starts, 1)
    ]
