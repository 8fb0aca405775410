"""A model on a server: sending it requests, and learning from its refusals what to leave out."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial

from chi.config import model_options
from chi.config.hosts import TINY, ModelRef
from chi.config.load import Config
from chi.config.secrets import key_values, without_keys
from chi.core.errors import ModelError
from chi.core.events import (
    Event,
    EventSink,
    Notice,
    PromptRead,
    TextDelta,
    TextDiscarded,
    ThinkingDelta,
)
from chi.core.files import to_json
from chi.models.calls import json_tool_calls, rejected_history
from chi.models.calls.adjusting import adjusted, api_for
from chi.models.calls.exchange import Timeouts, exchange
from chi.models.calls.likelihood import log_likelihood
from chi.models.calls.looping import unless_looping
from chi.models.calls.retry import Gate
from chi.models.calls.thinking_budget import ThinkingBudget
from chi.models.calls.traffic import Traffic
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog import lookup
from chi.models.catalog.entries import ModelFacts
from chi.models.embedded.files import EngineFiles, model_path, needs_download
from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.loose_json import mappings, parse
from chi.models.quirks import habits
from chi.models.types import ModelInfo, Reply, Request, ToolSpec
from chi.models.wire import encoding as wire
from chi.models.wire.call_pieces import with_unique_ids
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.history import EncodedHistory

# How long to trust the window that a server reported, and how soon to ask again if it was starting.
_FACTS_SECONDS, _NO_FACTS_SECONDS = 60, 5
# How long to trust a window that only an overflow error stated. The server may get more room later.
_OVERFLOW_SECONDS = 600
_MAX_ADJUSTMENTS = 8
_MAX_MARKS_SAVED = 500
_LOW_CREDIT_NOTE = "replies are capped at what it can pay for"
_MAX_CHARS_PER_TOKEN = 8
_FITS_ANY_WINDOW_CHARS = 8000


class ServerModel:
    def __init__(
        self,
        ref: ModelRef,
        server: HostClient,
        gate: Callable[[int | None], Gate],
        config: Callable[[], Config],
    ) -> None:
        """`gate` returns the host's gate, given the number of slots that the server reports."""
        self.ref = ref
        self._server, self._gate, self._config = server, gate, config
        self._traffic = Traffic(ref.host)
        self._facts = ModelFacts()
        self._remembered = ModelFacts()
        self._ask_again_at = 0.0
        self._overflow_window: int | None = None
        self._overflow_expires_at = 0.0
        self._thinking_budget = ThinkingBudget(ref, config)
        self._info_lock = asyncio.Lock()
        # Each step asks for these, and they seldom change.
        self._describe = lru_cache(1)(lambda config, *facts: lookup.describe(config, ref, *facts))
        self._key_values = lru_cache(1)(key_values)
        self._warnings_given: set[str] = set()
        learned = catalog_cache.learned(ref.host, ref.id)
        self._refused, self._left_out = (
            _names(learned.get("refused")),
            _names(learned.get("left_out")),
        )

    async def info(self) -> ModelInfo:
        async with self._info_lock:
            if time.monotonic() >= self._ask_again_at:
                await self._ask_server()
        facts = self._facts
        if not facts.window and time.monotonic() < self._overflow_expires_at:
            facts = facts._replace(window=self._overflow_window)
        if "tools" in self._refused:
            facts = facts._replace(tools=False)
        if "vision" in self._refused:
            facts = facts._replace(vision=False)
        return self._describe(self._config(), facts, self._remembered)

    async def _ask_server(self) -> None:
        load_seconds = self._config().number("server.read_timeout")
        started, wait = time.monotonic(), _FACTS_SECONDS
        try:
            self._facts = await lookup.ask_server(self._server, self.ref, load_seconds)
        except ModelError:  # The request that follows will meet the same error, and report it.
            if not self.ref.host.remote and time.monotonic() - started < 1:
                wait = _NO_FACTS_SECONDS
        self._ask_again_at = time.monotonic() + wait
        if not (self._facts.window and self._facts.parameters):
            self._remembered = lookup.remembered(self.ref)

    async def complete(self, request: Request, emit: EventSink) -> Reply:
        if request.warms_up:
            return await self._traffic.run_while_idle(self._ask_with_saved_cache(request, emit))
        if self.ref.name == TINY:
            await self._download(emit)
        with nullcontext() if self.ref.host.remote else self._traffic.request():
            return await self._ask_with_saved_cache(request, emit)

    async def log_likelihood(self, prompt: str, text: str, emit: EventSink) -> float | None:
        if not (await self.info()).takes_grammar:
            return None
        config = self._config()
        seconds = config.number("server.read_timeout")
        attempt = partial(log_likelihood, self._server, self.ref.id, prompt, text, seconds)
        try:
            with nullcontext() if self.ref.host.remote else self._traffic.request():
                return await self._gate(self._facts.slots).call(attempt, config, emit)
        except Fault as fault:
            raise self._server.explain(fault) from None

    async def _ask_with_saved_cache(self, request: Request, emit: EventSink) -> Reply:
        await self.info()
        if not self.ref.host.embedded:
            return await self._ask_with_limits(request, emit)
        from chi.models.embedded.priming import Primer

        def progress_only(event: Event) -> None:
            if isinstance(event, PromptRead):
                emit(event)

        async def send(sent: Request) -> Reply:
            return await self._ask_with_limits(sent, progress_only if sent.warms_up else emit)

        if not request.warms_up and (
            notice := EngineFiles.of(model_path(self.ref.id)).take_notice()
        ):
            self._warn_once(emit, notice)
        return await Primer(self.ref.id, self._config).send_with_cache(
            request, self._facts.build, send
        )

    async def _ask_with_limits(self, request: Request, emit: EventSink) -> Reply:
        """Send the request, and cut a reply that thinks for too long or repeats itself."""
        send = partial(unless_looping, send=self._ask)
        return await self._thinking_budget.keep(request, self._facts, emit, send)

    async def _ask(self, request: Request, emit: EventSink) -> Reply:
        try:
            reply, options = await self._negotiate(request, self._options(request), emit)
        except Fault as fault:
            self._learn_from(fault)
            causes_of_failure = rejected_history.causes_of_failure(
                fault.kind, fault.error_text, request.messages
            )
            self._keep_leaving_out(causes_of_failure, request)
            if (
                fault.kind == "refused"
                and request.session_id
                and request.messages[1:]
                and not causes_of_failure
            ):
                fault.with_advice(
                    "if the cause is in an earlier turn, /rewind goes back to before it"
                )
            raise self._server.explain(fault) from None
        blocks = mappings((reply.provider_data or {}).get("blocks"))
        if not reply.thinking and any(block.get("type") == "thinking" for block in blocks):
            options = options._replace(refused=options.refused | {wire.UNASKED_THINKING})
        self._remember(options, emit)
        self._warn_of_oddities(request, options, reply, emit)
        if reply.calls:
            taken = EncodedHistory.of(request.messages).call_ids
            reply = replace(reply, calls=with_unique_ids(reply.calls, taken))
        if reply.provider_data:
            data = {"model": self.ref.qualified, **reply.provider_data}
            reply = replace(reply, provider_data=data)
        return _without_keys(reply, self._key_values(self._config()))

    async def _download(self, emit: EventSink) -> None:
        """Download the tiny model if it is missing.

        A session may have been started when the name `embedded:tiny` stood for another model.
        """
        if needs_download(self.ref.id):
            from chi.models.embedded.download import DownloadError, ensure_model_in_subprocess

            try:
                await ensure_model_in_subprocess(
                    self.ref.id, lambda line: self._warn_once(emit, line)
                )
            except DownloadError as error:
                raise ModelError(str(error)) from error
            self._ask_again_at = 0

    def _options(self, request: Request) -> EncodingOptions:
        config, ref = self._config(), self.ref
        cap = request.max_tokens or model_options.max_tokens(config, ref)
        return EncodingOptions(
            ref,
            model_options.thinking_level(config, ref, request.thinking)[0],
            cap or habits(ref.host.address).default_cap,
            {**dict(self._facts.sampling), **request.sampling, **model_options.sampling(ref)},
            config.text("cache.ttl"),
            request.session_id if config.text("cache.key") == "session" else None,
            self._refused,
            llama_cpp=self._facts.is_llama_cpp,
        )

    async def _negotiate(
        self, request: Request, options: EncodingOptions, emit: EventSink
    ) -> tuple[Reply, EncodingOptions]:
        """Send the request and, each time that it is refused, retry without the likely cause."""
        known = left_out = rejected_history.in_session(self._left_out, request.session_id)
        first_cap, repeated = options.max_tokens, False
        for tries_left in reversed(range(_MAX_ADJUSTMENTS + 1)):
            native = self._facts.tools is not False and "tools" not in options.refused
            clean = rejected_history.without(request, left_out)
            sent = json_tool_calls.as_sent(clean, native=native)
            try:
                if sent is clean:
                    reply = await self._send(sent, request.tools, options, emit)
                else:
                    reading = json_tool_calls.JsonReplyReader(emit)
                    reply = await self._send(sent, request.tools, options, reading.hear)
                    reply = reading.read(reply)
            except Fault as fault:
                tried, before = len(left_out - known), (options, left_out)
                error_text = (
                    fault.error_text if fault.kind == "bad_request" and not fault.overflow else ""
                )
                # Leave out what costs least first: stale thinking, then an option, then part of the
                # history.
                left_out |= rejected_history.stale_thinking(error_text, request.messages)
                if (
                    left_out == before[1]
                    and (options := adjusted(sent, options, fault)) == before[0]
                ):
                    left_out |= rejected_history.suspects(
                        error_text, request.messages, left_out, tried
                    )
                if (options, left_out) == before and tries_left:
                    guessed = rejected_history.guesses(error_text, request.messages, left_out)
                    # Retry once unchanged before guessing, as the error may be a passing one.
                    if guessed and not repeated:
                        repeated = True
                        continue
                    left_out |= guessed
                if (options, left_out) == before or not tries_left:
                    raise
                if fault.kind == "credits" and options.max_tokens != first_cap:
                    self._warn_once(
                        emit, f"credit on {self.ref.host.name} is low; {_LOW_CREDIT_NOTE}"
                    )
            else:
                self._keep_leaving_out(left_out - known, request)
                return reply, options
        raise AssertionError("the last try returns or raises")

    async def _send(
        self,
        request: Request,
        tools: Sequence[ToolSpec],
        options: EncodingOptions,
        emit: EventSink,
    ) -> Reply:
        """Encode and send one request under the retry policy. The reply may call only `tools`."""
        config, api = self._config(), api_for(options)
        body = api.encode(request, options)
        headers = {"Session-Id": request.session_id} if request.session_id else {}
        first_token = model_options.first_token_timeout(config, self.ref)
        timeouts = Timeouts(config.number("server.read_timeout"), first_token)
        shown = False

        def relay(event: Event) -> None:
            nonlocal shown
            shown = shown or isinstance(event, TextDelta | ThinkingDelta)
            emit(event)

        async def attempt() -> Reply:
            nonlocal shown
            decoder, shown = api.decoder(tools, relay), False
            # Here llama.cpp and Ollama report even a cut reply as complete, so the decoder counts
            # tokens.
            if api.path == "/responses":
                decoder.cap = options.max_tokens
                decoder.window = None if self.ref.host.remote else self._facts.window
            try:
                reply = await exchange(self._server, api.path, body, headers, decoder, timeouts)
            except Fault as fault:
                fault.args = (self._server.masked(str(fault)),)
                if shown:
                    emit(TextDiscarded("retry"))
                raise
            return reply if request.schema is None else _with_answer_from_thinking(reply, emit)

        if request.warms_up:
            return await attempt()
        return await self._gate(self._facts.slots).call(attempt, config, emit)

    def _learn_from(self, fault: Fault) -> None:
        if fault.kind == "vision_unsupported":
            self._refused |= {"vision"}  # Stop sending the images in the history.
        if fault.window_tokens:
            self._facts = self._facts._replace(window=fault.window_tokens)
            self._overflow_window = fault.window_tokens
            self._overflow_expires_at = time.monotonic() + _OVERFLOW_SECONDS
        if fault.kind == "connection":
            self._ask_again_at = 0  # The server may come back with another model.

    def _keep_leaving_out(self, marks: rejected_history.Marks, request: Request) -> None:
        if new := rejected_history.to_keep(marks, request.session_id) - self._left_out:
            self._left_out |= new
            saved = [*sorted(new), *sorted(self._left_out - new)][:_MAX_MARKS_SAVED]
            catalog_cache.learn(self.ref.host, self.ref.id, left_out=saved)

    def _remember(self, options: EncodingOptions, emit: EventSink) -> None:
        """Remember the refusals behind a request that succeeded, so that no wrong guess is kept."""
        if not (new := options.refused - self._refused - {wire.THINKING_NOW}):
            return
        self._refused |= new
        # Don't save these, since another conversation or a fix on the server may cure them.
        passing = {"tools", "vision"}
        lasting = sorted(r for r in self._refused - passing if not r.startswith(wire.ONE_SCHEMA))
        catalog_cache.learn(self.ref.host, self.ref.id, refused=lasting)
        if wire.CHAT_API in new:
            self._warn_once(
                emit,
                f"{self.ref.name} needs the Responses API, so chi uses that; "
                f"`api: responses` in hosts.{self.ref.host.name} saves it the asking",
            )
        chosen = {"reasoning_effort", "reasoning.effort", "thinking"}
        chosen |= set(model_options.sampling(self.ref))
        for name in sorted({refusal.partition("=")[0] for refusal in new} & chosen):
            self._warn_once(emit, f"{self.ref.name} refuses `{name}`, so chi leaves it out")

    def _warn_of_oddities(
        self, request: Request, options: EncodingOptions, reply: Reply, emit: EventSink
    ) -> None:
        if options.thinking == "off" and reply.thinking:
            self._warn_once(emit, f"{self.ref.name} thinks although thinking is off")
        left_out = rejected_history.in_session(self._left_out, request.session_id)
        for warning in rejected_history.warnings(request.messages, left_out):
            self._warn_once(emit, warning)
        read = reply.usage.prompt_tokens or 0
        # llama.cpp and remote providers refuse a prompt that is too long, but Ollama cuts it
        # silently.
        if read and not (self.ref.host.remote or self._facts.is_llama_cpp):
            sent = len(request.system) + EncodedHistory.of(request.messages).chars
            if sent > max(read * _MAX_CHARS_PER_TOKEN, _FITS_ANY_WINDOW_CHARS):
                self._warn_once(
                    emit,
                    f"{self._server.label} read far fewer tokens than were sent, so it may be "
                    "cutting the prompt; for Ollama, raise OLLAMA_CONTEXT_LENGTH",
                )

    def _warn_once(self, emit: EventSink, text: str) -> None:
        if text not in self._warnings_given:
            self._warnings_given.add(text)
            emit(Notice(text, "warning"))


def _with_answer_from_thinking(reply: Reply, emit: EventSink) -> Reply:
    """Move an answer out of the reasoning, where LM Studio puts it.

    LM Studio applies a schema from a thinking model's first token, and labels the output as
    reasoning.
    """
    if reply.text or reply.calls or reply.finish != "stop" or parse(reply.thinking) is None:
        return reply
    emit(TextDelta(reply.thinking))
    return replace(reply, text=reply.thinking, thinking="", provider_data=None)


def _names(saved: object) -> frozenset[str]:
    return frozenset(map(str, saved) if isinstance(saved, list) else ())


def _without_keys(reply: Reply, keys: list[str]) -> Reply:
    """Mask API keys in a reply, so that a model that has seen one can't store it in the session."""
    parts = [reply.text, reply.thinking, reply.provider_data, [c.arguments for c in reply.calls]]
    written = to_json(parts)
    if (masked := without_keys(written, keys)) == written:
        return reply
    text, thinking, data, arguments = parse(masked, otherwise=parts)
    calls = tuple(replace(c, arguments=a) for c, a in zip(reply.calls, arguments, strict=True))
    return replace(reply, text=text, thinking=thinking, provider_data=data, calls=calls)
