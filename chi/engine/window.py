"""The model's window: what each request of a session holds, so that it always fits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from chi.context import edits
from chi.context.capacity import Capacity
from chi.context.entries import Remark, Step
from chi.context.settings import Settings, resolve
from chi.context.tokens import FRAME_SIZE, Gauge, size_of, tools_size
from chi.context.transcript import Transcript
from chi.context.usage_lines import Fill, read_thresholds, usage_line
from chi.context.view import Style, View
from chi.core.errors import ModelError
from chi.core.messages import ImageRef, Message
from chi.models.types import ChatMessage, ModelInfo, Reply, ToolSpec

if TYPE_CHECKING:
    from chi.context.batches import Batches
    from chi.engine.host import Host

# Under the record's `chi` key: the model, and its characters per token as last learnt.
_RATE = "token_rate"
_MOST_REFUSALS = 8
_SHORTEST_REPLY_TOKENS = 64


class Window:
    """One per session: `host.part(Window)`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.view = View(Transcript(), self._load_image)
        self.settings = Settings()
        self.capacity = Capacity(
            ModelInfo(1, ""), Gauge(host.config.number("context.chars_per_token"))
        )
        # The last prompt and its reply, in tokens, and whether the server counted them.
        self.used_tokens = 0
        self.used_counted = False
        self._model: str | None = None
        self._style = Style()
        self._system_size = self._tools_size = 0
        self._tools: Sequence[ToolSpec] = ()
        self._last_output = self._rewrites = 0
        self._replies = 0
        self._reply_ran_out = False

    @property
    def gauge(self) -> Gauge:
        return self.capacity.gauge

    @property
    def tokens(self) -> int:
        return self.capacity.tokens

    @property
    def measured(self) -> bool:
        """Whether the model's window is known yet."""
        return self._model is not None

    def estimate(self) -> int:
        """The tokens of a request made now."""
        return self.gauge.used(self.capacity.fixed_size + self.view.size)

    def fill(self) -> Fill:
        host, budget = self._host, self.settings.budget_tokens
        thresholds = read_thresholds(host.config.words("context.status_thresholds"), host.warn)
        return Fill(self.estimate(), self.tokens, budget, thresholds, self.gauge.has_count)

    def output_cap(self) -> int:
        cap = self._host.config.integer("max_tool_output_chars")
        return min(cap, self.capacity.output_cap) if self.measured else cap

    def next_output_id(self) -> str:
        if not self._last_output:
            self._last_output = self.transcript().highest_output
        self._last_output += 1
        return f"t{self._last_output}"

    def begin_turn(self) -> None:
        """Take the settings that the turn will keep, and offer the tools that go with them."""
        host = self._host
        self.settings = resolve(
            host.session.record.llm_context, host.model_ref, host.config, host.warn
        )
        self._last_output = self._replies = 0
        self._withdraw_groundless_edits()
        self._offer_forget()
        self._offer_recall(self.view.transcript.has_dropped)

    def measure(self, system: str, tools: Sequence[ToolSpec], info: ModelInfo) -> None:
        """Bring the view and the sizes up to date, changing nothing in the session."""
        config, model = self._host.config, self._host.model_ref.name
        if model != self._model:
            self.capacity = Capacity(info, self._first_gauge(model))
        elif info.window_tokens != self.capacity.info.window_tokens:
            self.capacity = Capacity(info, self.gauge)
        self._model, self._system_size = model, FRAME_SIZE + size_of(system)
        self.capacity.info = info
        self.capacity.max_tokens = config.integer("default.max_tokens")
        max_images = config.integer("image.max_per_request")
        self._style = Style(
            self.settings.strategy, info.tools, info.vision is not False, max_images
        )
        self._count_tools(tools)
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

    async def prepare(
        self, system: str, tools: Sequence[ToolSpec], info: ModelInfo
    ) -> Sequence[ChatMessage]:
        """The history for the next request. It may add a tool, so ask for their specs after it."""
        self.measure(system, tools, info)
        self.apply_due_edits()
        ran_out, self._reply_ran_out = self._reply_ran_out, False
        if ran_out or self.view.size > self.capacity.room:
            self._refuse_if_too_large()
            await self._compact()
        self._tell_usage()
        return self.view.messages()

    def observe(self, reply: Reply) -> None:
        self._replies += 1
        counted, view = reply.usage.prompt_tokens, self.view
        self.capacity.accepted(view.size, counted, text_only=not view.has_images)
        completion = reply.usage.completion_tokens or self.gauge.tokens(size_of(reply.text))
        used = self.estimate() + completion
        # It filled the window before giving anything to keep, so the next try needs more room.
        wasted = reply.finish == "length" and not (reply.text.strip() or reply.calls)
        self._reply_ran_out = wasted and used >= self.tokens - _SHORTEST_REPLY_TOKENS
        self._report(self.estimate() if self._reply_ran_out else used, counted=bool(counted))

    async def shrink(self, error: ModelError) -> bool:
        """After the server refused a request as too large: whether a smaller one is ready."""
        size = self.view.size
        self.capacity.refused(size, error, text_only=not self.view.has_images)
        self._refuse_if_too_large()
        if self.capacity.refusals <= _MOST_REFUSALS and await self._compact():
            return True
        if self._host.config.text("context.compact") == "off":
            advice = "run /compact, or set context.compact to auto"
        else:
            fixed = self.gauge.tokens(self.capacity.fixed_size)
            advice = (
                f"about {fixed:,} tokens are the system prompt and tools, and the other "
                f"{self.gauge.tokens(size):,} can't be cut further: give the server a larger "
                "window, or use chi rlm for a large input"
            )
        raise ModelError(f"{error}; {advice}", error.kind, overflow=True) from error

    def end_turn(self, answered: bool) -> None:
        self._last_output = 0
        self.capacity.give_up()
        self._withdraw_groundless_edits()
        if answered and self.settings.strategy:
            self.edit(self._batches.at_turn_end(self.settings))
        self._keep_rate()

    def apply_due_edits(self) -> None:
        if self.settings.strategy:
            full = self.fill().below_top == 0 or self.view.size > self.capacity.room
            self.edit(self._batches.before_request(self.settings, nearly_full=full))

    @cached_property
    def _batches(self) -> Batches:
        from chi.context.batches import Batches

        return Batches(self.view, str(self._host.cwd))

    def edit(self, changes: Iterable[edits.Change]) -> None:
        self._replace(edits.edited(self._host.session.messages, changes))

    def store(self, marked: Mapping[int, Message]) -> None:
        """Save compaction's marks."""
        self._replace(marked)
        self._offer_recall(True)
        self._count_tools(self._host.tools.specs())
        self._report(self.estimate(), counted=False)

    def _replace(self, messages: Mapping[int, Message]) -> None:
        if messages:
            self._host.session.replace_all(messages)
            self.sync()

    async def _compact(self) -> bool:
        # Whatever the estimate says, the history as it is has proved too large.
        room = min(self.capacity.room, self.view.size)
        if room <= 0 or self._host.config.text("context.compact") == "off":
            return False
        from chi.engine.compactor import Compactor

        return await Compactor(self._host, self, room).to_fit()

    def _refuse_if_too_large(self) -> None:
        """Only before the turn has work to lose; later, compaction cuts such a message short."""
        transcript = self.view.transcript
        task = transcript.turn_starts[-1] if transcript.turn_starts else 0
        entries = transcript.entries[task:]
        if any(isinstance(entry, Step) for entry in entries):
            return
        typed = [each.message for each in entries if isinstance(each, Remark) and each.typed]
        size = max((size_of(message.content) for message in typed), default=0)
        # A short message isn't to blame, and may yet fit: the sizes are estimates.
        limit = max(self.capacity.spare_tokens - _SHORTEST_REPLY_TOKENS, self.tokens // 8)
        if self.gauge.tokens(size) > limit:
            raise self.capacity.too_large(size)

    def _tell_usage(self) -> None:
        config = self._host.config
        # A model that can only chat has no use for the advice, and would answer it.
        if not (config.flag("context.status") and self._style.tools):
            return
        entries = self.view.transcript.entries
        if entries and entries[-1].message.kind == "context":
            return
        cadence = config.integer("context.status_cadence")
        line = usage_line(
            self.view.transcript,
            self.fill(),
            forget=edits.FORGET in self.settings.strategy,
            first_request=self._replies == 0,
            anyway=bool(cadence and self._replies and self._replies % cadence == 0),
        )
        if line:
            self._host.session.append(line)
            self.sync()

    def _withdraw_groundless_edits(self) -> None:
        """A rollback, an undo or a fork may have taken the read that made an older one stale."""
        transcript = self.transcript()
        if transcript.shortened:
            transcript.shortened = False
            found = ((output, edits.edit_of(output)) for output in transcript.outputs.values())
            highest = transcript.highest_output
            self.edit([(output, None) for output, edit in found if edit and edit.cause > highest])

    def _offer_forget(self) -> None:
        if edits.FORGET not in self.settings.strategy:
            self._host.tools.remove("forget_outputs")
        else:
            from chi.engine.history_tools import forget_tool

            self._host.tools.add(forget_tool(self._host.config.text("llm_context.policy")))

    def _offer_recall(self, offered: bool) -> None:
        if not offered:
            self._host.tools.remove("recall")
        else:
            from chi.engine.history_tools import recall

            self._host.tools.add(recall)

    def _count_tools(self, tools: Sequence[ToolSpec]) -> None:
        tools = tools if self._style.tools else ()
        if tools is not self._tools:
            self._tools, self._tools_size = tools, tools_size(tools)
        self.capacity.fixed_size = self._system_size + self._tools_size

    def _report(self, tokens: int, *, counted: bool) -> None:
        self.used_tokens, self.used_counted = tokens, counted
        self._host.set_status(context_used=tokens, context_window=self.tokens)

    def _first_gauge(self, model: str) -> Gauge:
        gauge = Gauge(self._host.config.number("context.chars_per_token"))
        match self._host.session.record.chi.get(_RATE):
            case {"model": name, "chars_per_token": int(rate) | float(rate)} if name == model:
                gauge.assume(rate)
        return gauge

    def _keep_rate(self) -> None:
        """For the next worker, whose first request may be a large one."""
        if self._model is None:
            return
        rate = self.gauge.chars_per_token
        if abs(rate / self._first_gauge(self._model).chars_per_token - 1) > 0.05:
            self._host.session.keep(
                _RATE, {"model": self._model, "chars_per_token": round(rate, 2)}
            )

    def _load_image(self, ref: ImageRef) -> bytes | None:
        from chi.sessions.images import load_image

        return load_image(self._host.session.sidecar.path, ref)
