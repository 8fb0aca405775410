"""Stops a model that repeats a call or a thought."""

import json
from collections.abc import Iterator
from contextlib import suppress

from chi.plugin import AfterToolCall, BeforeToolCall, Chi, Context, GenerationProgress
from chi.plugin.helpers import in_thread, list_files, repeated_passage

# These tools are meant to be called repeatedly.
POLLING = {
    "ask_user_question",
    "context_read",
    "delegate_result",
    "list_reminders",
    "list_sessions",
    "task_get",
    "task_list",
    "task_wait",
}
_REPEATS, _MIN_CHARS, _KEPT_CHARS = 4, 1200, 16_000
# Running a project's tests changes these, and not every project ignores them.
_TEST_CACHES = {"__pycache__", ".pytest_cache"}
_LISTING_SECONDS = 2


def register(chi: Chi) -> None:
    deny_after = chi.ctx.setting("deny_after", 2, least=1)
    guard = LoopGuard(deny_after, chi.ctx.setting("stop_after", 4, least=1))
    chi.on("before_turn")(guard.begin_turn)
    chi.on("before_tool_call", on_error="log")(guard.check_call)
    chi.on("after_tool_call")(guard.note_result)
    chi.on("generation_progress")(guard.check_thinking)


class LoopGuard:
    def __init__(self, deny_after: int, stop_after: int) -> None:
        self.deny_after, self.stop_after = deny_after, stop_after
        # For each call: a hash of its last result, and how many times in a row it gave that result.
        self.results: dict[str, tuple[int, int]] = {}
        self.changes: set[str] = set()
        # For each call that would be denied next: the `files_state` when it last ran.
        self.files_after: dict[str, int] = {}
        self.denies = self.cuts = 0
        self.thinking = ""

    async def begin_turn(self) -> None:
        self.results, self.changes, self.denies, self.cuts = {}, set(), 0, 0
        self.files_after = {}

    async def check_call(self, event: BeforeToolCall, ctx: Context) -> None:
        call = fingerprint(event)
        _, times = self.results.get(call, (0, 0))
        if times < self.deny_after:
            return
        if call in self.files_after and self.files_after[call] != await files_state(ctx):
            del self.results[call]  # Something changed a file, so the result may now differ.
            return
        self.denies += 1
        event.deny(
            f"this same call has given the same result {times} times",
            "Use that result, try something else, or tell the user where you are stuck.",
        )
        if self.denies >= self.stop_after:
            ctx.stop_turn(f"stopped the turn: the model keeps repeating {event.tool}")

    async def note_result(self, event: AfterToolCall, ctx: Context) -> None:
        if event.tool in POLLING or event.status not in ("ok", "error"):
            return
        call, result = fingerprint(event), hash(event.output)
        if event.tool in ("write", "edit") and event.status == "ok" and call not in self.changes:
            # A file changed, so running the tests again is no loop.
            self.changes.add(call)
            self.results.clear()
        last, times = self.results.get(call, (result, 0))
        self.results[call] = (result, times + 1 if result == last else 1)
        if self.results[call][1] >= self.deny_after and event.tool not in ("write", "edit"):
            self.files_after[call] = await files_state(ctx)
        # A call with a wrong name or wrong arguments fails before it can be denied, so stop it
        # here.
        if self.results[call][1] >= self.deny_after + self.stop_after:
            ctx.stop_turn(f"stopped the turn: the model keeps repeating {event.tool}")

    async def check_thinking(self, event: GenerationProgress, ctx: Context) -> None:
        is_new_reply = event.thinking_chars == len(event.thinking)
        self.thinking = (("" if is_new_reply else self.thinking) + event.thinking)[-_KEPT_CHARS:]
        if event.text_chars or not ends_in_a_loop(self.thinking):
            return
        self.thinking = ""
        self.cuts += 1
        if self.cuts == 1:
            ctx.stop_generation("your thinking went in circles. Decide now, and act or answer")
        else:
            ctx.stop_turn("stopped the turn: the model's thinking goes in circles")


def fingerprint(event: BeforeToolCall | AfterToolCall) -> str:
    """Identify a call, without the description, which a model words differently each time."""
    arguments = dict(event.params)
    if event.tool == "execute":
        arguments.pop("description", None)
    return event.tool + json.dumps(arguments, sort_keys=True)


async def files_state(ctx: Context) -> int:
    """A number that changes when a file of the project does, unless git ignores that file."""

    def stamps() -> Iterator[tuple[str, int, int]]:
        for path in list_files(ctx.cwd, seconds=_LISTING_SECONDS).paths:
            if _TEST_CACHES.isdisjoint(path.split("/")):
                with suppress(OSError):
                    status = (ctx.cwd / path).lstat()
                    yield path, status.st_size, status.st_ctime_ns

    return await in_thread(lambda: hash(tuple(stamps())))


def ends_in_a_loop(text: str) -> bool:
    return repeated_passage(text, times=_REPEATS, least_chars=_MIN_CHARS) is not None
