"""Stops a model that repeats a call or a thought."""

import json

from chi.plugin import AfterToolCall, BeforeToolCall, Chi, Context, GenerationProgress

# Asking again is how these are meant to be used.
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
_REPEATS, _LEAST_CHARS, _KEPT_CHARS = 4, 1200, 16_000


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
        # For each call: a hash of its last result, and how often in a row it gave that.
        self.results: dict[str, tuple[int, int]] = {}
        self.changes: set[str] = set()
        self.denies = self.cuts = 0
        self.thinking = ""

    async def begin_turn(self) -> None:
        self.results, self.changes, self.denies, self.cuts = {}, set(), 0, 0

    async def check_call(self, event: BeforeToolCall, ctx: Context) -> None:
        _, times = self.results.get(fingerprint(event), (0, 0))
        if times < self.deny_after:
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
        # A call with a wrong name or wrong arguments fails before it could be denied.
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
    """A model words the description of one command differently each time."""
    arguments = dict(event.params)
    if event.tool == "execute":
        arguments.pop("description", None)
    return event.tool + json.dumps(arguments, sort_keys=True)


def ends_in_a_loop(text: str) -> bool:
    """Whether the text ends with one passage, over and over."""
    ending = text[-200:]
    earlier = text.rfind(ending, 0, len(text) - 1)
    period = len(text) - len(ending) - earlier
    span = max(_REPEATS * period, _LEAST_CHARS)
    return earlier >= 0 and span <= len(text) and text[-span:-period] == text[period - span :]
