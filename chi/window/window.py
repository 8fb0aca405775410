"""The model's window: what each request of a session holds, so that it always fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from chi.config.model_options import max_tokens
from chi.core.errors import ModelError
from chi.core.events import Notice
from chi.core.text import thousands
from chi.models.types import ChatMessage, ModelInfo, Reply, ToolSpec
from chi.runtime import Runtime
from chi.window.capacity import Capacity
from chi.window.contents import Contents
from chi.window.entries import Remark, Step
from chi.window.strategy import Strategy
from chi.window.tokens import TokenEstimator, size_of, tools_size
from chi.window.view import ViewOptions
from chi.window.wording import RECALL_TOOL

if TYPE_CHECKING:
    from chi.window.compactor import Compactor

# A key in the record's `chi` field. It holds the model, and its last known characters per token.
_RATE = "token_rate"
_MAX_REFUSALS = 8


class OfferedTools(Protocol):
    """The tools that requests carry."""

    any_allowed: bool

    @property
    def host_leads(self) -> bool: ...

    def specs(self) -> Sequence[ToolSpec]: ...

    def withheld(self, name: str) -> Sequence[ToolSpec]: ...


class Window:
    """Keeps one session's requests within its model's window.

    A turn calls `begin_turn`; then for each step `prepare`, followed by `observe`, or by `shrink`
    if the server refuses the request as too large; then `end_turn`.
    """

    def __init__(self, runtime: Runtime, tools: OfferedTools) -> None:
        self._runtime, self._tools = runtime, tools
        self.contents = Contents(runtime.session, Capacity(self._first_estimator(None)))
        self.view = self.contents.view
        self.strategy = Strategy(runtime, self.contents)
        # The tokens of the last prompt and its reply, and whether the server counted them.
        self.used_tokens = 0
        self.used_counted = False
        # Callbacks that may add to the history what a compaction must not lose.
        self.after_compaction: list[Callable[[], None]] = []
        self._model: str | None = None
        self._last_output = self._replies = 0
        self._reply_ran_out = False

    def begin_turn(self) -> None:
        self._last_output = self._replies = 0
        self.strategy.begin_turn()

    async def prepare(self, head: str, info: ModelInfo) -> Sequence[ChatMessage]:
        """Return the history for the next request.

        Get the tools only after this, since a compaction adds the recall tool.
        """
        self.measure(head, info)
        self.strategy.apply_due_edits()
        ran_out, self._reply_ran_out = self._reply_ran_out, False
        if ran_out or self.contents.overfull:
            self._refuse_if_too_large()
            await self._compact()
        # A model that makes no calls has no use for the advice, and would answer it.
        if self.contents.style.tools and not self._tools.host_leads:
            self.strategy.tell_usage(self._replies)
        return self.view.messages()

    def observe(self, reply: Reply) -> None:
        self._replies += 1
        counted, view = reply.usage.prompt_tokens, self.view
        self.capacity.accepted(view.size, counted, text_only=not view.has_images)
        completion = reply.usage.completion_tokens or self.estimator.tokens(size_of(reply.text))
        used = self.contents.estimate() + completion
        # If the reply filled the window with nothing usable, the next try needs more room.
        wasted = reply.finish == "length" and not (reply.text.strip() or reply.calls)
        self._reply_ran_out = wasted and self.capacity.filled_by(used)
        self._report(
            self.contents.estimate() if self._reply_ran_out else used, counted=bool(counted)
        )

    async def shrink(self, error: ModelError) -> bool:
        """Compact after the server refused a request as too large, and return True.

        If nothing more can be compacted, raise `error` with advice added.
        """
        size = self.view.size
        self.capacity.refused(size, error, text_only=not self.view.has_images)
        self._refuse_if_too_large()
        if self.capacity.refusals <= _MAX_REFUSALS and await self._compact():
            return True
        advice = "run /compact, or set context.compact to auto"
        if self._compacts:
            advice = self.capacity.overflow_advice(size)
        raise ModelError(f"{error}; {advice}", error.kind, overflow=True) from error

    def end_turn(self, answered: bool) -> None:
        self._last_output = 0
        self.capacity.give_up()
        self.strategy.end_turn(answered)
        # Save the rate for the next worker, whose first request may be a large one.
        rate = round(self.estimator.chars_per_token, 2)
        if (
            self.estimator.learnt
            and abs(rate / self._first_estimator(self._model).chars_per_token - 1) > 0.05
        ):
            self._runtime.session.keep(_RATE, {"model": self._model, "chars_per_token": rate})

    def next_output_id(self) -> str:
        self._last_output = (self._last_output or self.contents.history().highest_output) + 1
        return f"t{self._last_output}"

    def output_cap(self) -> int:
        cap = self._runtime.config.integer("max_tool_output_chars")
        return min(cap, self.capacity.output_cap) if self.measured else cap

    @property
    def measured(self) -> bool:
        """Whether the model's window is known yet."""
        return self._model is not None

    @property
    def estimator(self) -> TokenEstimator:
        return self.capacity.estimator

    @property
    def tokens(self) -> int:
        return self.capacity.tokens

    @property
    def capacity(self) -> Capacity:
        return self.contents.capacity

    def measure(self, head: str, info: ModelInfo) -> None:
        """Bring the view and the sizes up to date, changing nothing in the session."""
        config, model = self._runtime.config, self._runtime.models.ref.name
        if model != self._model:
            self._model, self.contents.capacity = model, Capacity(self._first_estimator(model))
        self.capacity.set_window(info, max_tokens(config, self._runtime.models.ref))
        self.capacity.set_system(head)
        self.capacity.set_tools(self._tools.specs())
        layers, images = self.strategy.settings.strategy, config.integer("image.max_per_request")
        self.contents.style = ViewOptions(
            layers, self._tools.any_allowed, info.vision is not False, images
        )
        self.contents.sync()

    async def compact_on_request(self, focus: str) -> str:
        """Carry out `/compact`, and return what to tell the user."""
        compactor = self._compactor(self.capacity.room)
        done = await compactor.on_request(focus)
        return self._compacted(compactor, done) if done else "nothing to compact yet"

    @property
    def _compacts(self) -> bool:
        return self._runtime.config.text("context.compact") == "auto"

    async def _compact(self) -> bool:
        # Whatever the estimate says, the history as it is has proved too large.
        room = min(self.capacity.room, self.view.size)
        if room <= 0 or not self._compacts:
            return False
        compactor, before = self._compactor(room), self.view.size
        if done := await compactor.to_fit(self.strategy.settings.protect_steps):
            level = "warning" if compactor.lacks_summary else "info"
            self._runtime.bus.emit(Notice(self._compacted(compactor, done), level))
        return self.view.size < before

    def _compactor(self, room: int) -> Compactor:
        from chi.window.compactor import Compactor

        # Leave room for the recall tool, which the first compaction adds.
        if coming := self._tools.withheld(RECALL_TOOL):
            room -= tools_size(coming)
        return Compactor(self._runtime, self.contents, room)

    def _compacted(self, compactor: Compactor, done: str) -> str:
        before = self.contents.estimate()
        self.contents.replace(compactor.marked)
        for restate in self.after_compaction:
            restate()
        self.contents.sync()
        self.strategy.emptied = True
        self.capacity.set_tools(self._tools.specs())
        self._report(after := self.contents.estimate(), counted=False)
        return f"context compacted, ~{thousands(before)} → ~{thousands(after)} tokens: {done}"

    def _refuse_if_too_large(self) -> None:
        """Refuse an oversized message, but only while the turn has no work to lose.

        Later in a turn, compaction shortens such a message instead.
        """
        history = self.view.history
        entries = history.entries[history.task :]
        if not any(isinstance(entry, Step) for entry in entries):
            for entry in entries:
                if isinstance(entry, Remark) and entry.typed:
                    self.capacity.check_message(size_of(entry.message.content))

    def _report(self, tokens: int, *, counted: bool) -> None:
        self.used_tokens, self.used_counted = tokens, counted
        self._runtime.bus.set_status(context_used=tokens, context_window=self.tokens)

    def _first_estimator(self, model: str | None) -> TokenEstimator:
        estimator = TokenEstimator(self._runtime.config.number("context.chars_per_token"))
        match self._runtime.session.record.kept(_RATE):
            case {"model": str(name), "chars_per_token": int(rate) | float(rate)} if name == model:
                estimator.assume(rate)
        return estimator
