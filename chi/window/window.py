"""The model's window: what each request of a session holds, so that it always fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from chi.config.model_options import max_tokens
from chi.core.errors import ModelError
from chi.core.messages import ImageRef, Message
from chi.models.types import ChatMessage, ModelInfo, Reply, ToolSpec
from chi.window.capacity import Capacity
from chi.window.entries import Remark, Step
from chi.window.history import Transcript
from chi.window.strategy import Strategy
from chi.window.tokens import Gauge, size_of
from chi.window.view import Style, View
from chi.window.wording import RECALL_TOOL

if TYPE_CHECKING:
    from chi.engine.agent import Host

# Under the record's `chi` key: the model, and its characters per token as last learnt.
_RATE = "token_rate"
_MOST_REFUSALS = 8


class Window:
    """One per session: `host.part(Window)`.

    A turn calls `begin_turn`; then for each step `prepare`, followed by `observe`, or by `shrink`
    if the server refuses the request as too large; then `end_turn`.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self.view = View(Transcript(), self._load_image)
        self.strategy = Strategy(host, self)
        self.capacity = Capacity(self._first_gauge(None))
        # The last prompt and its reply, in tokens, and whether the server counted them.
        self.used_tokens = 0
        self.used_counted = False
        self._model: str | None = None
        self._style = Style()
        self._rewrites = self._last_output = self._replies = 0
        self._reply_ran_out = False

    def begin_turn(self) -> None:
        self._last_output = self._replies = 0
        self.strategy.begin_turn()
        self._offer_recall()

    async def prepare(
        self, system: str, tools: Sequence[ToolSpec], info: ModelInfo
    ) -> Sequence[ChatMessage]:
        """The history for the next request. It may add a tool, so ask for their specs after it."""
        self.measure(system, tools, info)
        self.strategy.apply_due_edits()
        ran_out, self._reply_ran_out = self._reply_ran_out, False
        if ran_out or self.overfull:
            self._refuse_if_too_large()
            await self._compact()
        # A model that can only chat has no use for the advice, and would answer it.
        if info.tools:
            self.strategy.tell_usage(self._replies)
        return self.view.messages()

    def observe(self, reply: Reply) -> None:
        self._replies += 1
        counted, view = reply.usage.prompt_tokens, self.view
        self.capacity.accepted(view.size, counted, text_only=not view.has_images)
        completion = reply.usage.completion_tokens or self.gauge.tokens(size_of(reply.text))
        used = self.estimate() + completion
        # It filled the window before giving anything to keep, so the next try needs more room.
        wasted = reply.finish == "length" and not (reply.text.strip() or reply.calls)
        self._reply_ran_out = wasted and self.capacity.filled_by(used)
        self._report(self.estimate() if self._reply_ran_out else used, counted=bool(counted))

    async def shrink(self, error: ModelError) -> bool:
        """True once a smaller request is ready. Otherwise it raises `error` with advice added."""
        size = self.view.size
        self.capacity.refused(size, error, text_only=not self.view.has_images)
        self._refuse_if_too_large()
        if self.capacity.refusals <= _MOST_REFUSALS and await self._compact():
            return True
        advice = "run /compact, or set context.compact to auto"
        if self._compacts:
            advice = self.capacity.dead_end(size)
        raise ModelError(f"{error}; {advice}", error.kind, overflow=True) from error

    def end_turn(self, answered: bool) -> None:
        self._last_output = 0
        self.capacity.give_up()
        self.strategy.end_turn(answered)
        # For the next worker, whose first request may be a large one.
        rate = round(self.gauge.chars_per_token, 2)
        if (
            self.gauge.learnt
            and abs(rate / self._first_gauge(self._model).chars_per_token - 1) > 0.05
        ):
            self._host.session.keep(_RATE, {"model": self._model, "chars_per_token": rate})

    def next_output_id(self) -> str:
        self._last_output = (self._last_output or self.transcript().highest_output) + 1
        return f"t{self._last_output}"

    def output_cap(self) -> int:
        cap = self._host.config.integer("max_tool_output_chars")
        return min(cap, self.capacity.output_cap) if self.measured else cap

    @property
    def measured(self) -> bool:
        """Whether the model's window is known yet."""
        return self._model is not None

    @property
    def gauge(self) -> Gauge:
        return self.capacity.gauge

    @property
    def tokens(self) -> int:
        return self.capacity.tokens

    @property
    def overfull(self) -> bool:
        return self.view.size > self.capacity.room

    def estimate(self) -> int:
        """The tokens of a request made now."""
        return self.gauge.used(self.capacity.fixed_size + self.view.size)

    def measure(self, system: str, tools: Sequence[ToolSpec], info: ModelInfo) -> None:
        """Bring the view and the sizes up to date, changing nothing in the session."""
        config, model = self._host.config, self._host.model_ref.name
        if model != self._model:
            self._model, self.capacity = model, Capacity(self._first_gauge(model))
        self.capacity.set_window(info, max_tokens(config, self._host.model_ref))
        self.capacity.set_system(system)
        self.capacity.set_tools(tools if info.tools else ())
        layers, images = self.strategy.settings.strategy, config.integer("image.max_per_request")
        self._style = Style(layers, info.tools, info.vision is not False, images)
        self.sync()

    def transcript(self) -> Transcript:
        """Up to date with the session."""
        session, rewrites = self._host.session, self._rewrites
        self._rewrites = session.rewrites
        self.view.transcript.sync(session.messages, only_appended=rewrites == session.rewrites)
        return self.view.transcript

    def sync(self) -> None:
        self.transcript()
        self.view.sync(self._style)

    def replace(self, messages: Mapping[int, Message]) -> None:
        """Save messages that have new edits or marks, by index."""
        if messages:
            self._host.session.replace_all(messages)
            self.sync()

    def compacted(self, marked: Mapping[int, Message]) -> None:
        self.replace(marked)
        self.strategy.emptied = True
        self._offer_recall()
        self.capacity.set_tools(self._host.tools.specs() if self._style.tools else ())
        self._report(self.estimate(), counted=False)

    @property
    def _compacts(self) -> bool:
        return self._host.config.text("context.compact") == "auto"

    async def _compact(self) -> bool:
        # Whatever the estimate says, the history as it is has proved too large.
        room = min(self.capacity.room, self.view.size)
        if room <= 0 or not self._compacts:
            return False
        from chi.window.compactor import Compactor

        return await Compactor(self._host, self, room).to_fit()

    def _refuse_if_too_large(self) -> None:
        """Only before the turn has work to lose; later, compaction cuts such a message short."""
        transcript = self.view.transcript
        entries = transcript.entries[transcript.task :]
        if not any(isinstance(entry, Step) for entry in entries):
            for entry in entries:
                if isinstance(entry, Remark) and entry.typed:
                    self.capacity.check_message(size_of(entry.message.content))

    def _offer_recall(self) -> None:
        if self.transcript().has_dropped:
            from chi.features.history.tools import recall_history

            self._host.tools.add(recall_history)
        else:
            self._host.tools.remove(RECALL_TOOL)

    def _report(self, tokens: int, *, counted: bool) -> None:
        self.used_tokens, self.used_counted = tokens, counted
        self._host.set_status(context_used=tokens, context_window=self.tokens)

    def _first_gauge(self, model: str | None) -> Gauge:
        gauge = Gauge(self._host.config.number("context.chars_per_token"))
        match self._host.session.record.chi.get(_RATE):
            case {"model": str(name), "chars_per_token": int(rate) | float(rate)} if name == model:
                gauge.assume(rate)
        return gauge

    def _load_image(self, ref: ImageRef) -> bytes | None:
        from chi.sessions.images import load_image

        return load_image(self._host.session.sidecar.path, ref)
