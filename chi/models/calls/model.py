"""A model on a server: what it is asked, and what is learned from how it answers."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from chi.config import model_options
from chi.config.hosts import TINY, ModelRef
from chi.config.load import Config
from chi.config.secrets import mask
from chi.core import paths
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
from chi.models.calls import spelled
from chi.models.calls.exchange import Timeouts, exchange
from chi.models.calls.retry import Gate
from chi.models.calls.traffic import Traffic
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog import lookup
from chi.models.catalog.entries import Facts
from chi.models.embedded.files import needs_download
from chi.models.faults import Fault
from chi.models.http.server import Server
from chi.models.loose_json import parse
from chi.models.types import ModelInfo, Reply, Request, ToolSpec
from chi.models.wire import encoding as wire
from chi.models.wire.call_pieces import with_unique_ids
from chi.models.wire.encoding import Options
from chi.models.wire.history import History

# How long a server's word on its window holds, and how soon one that is starting is asked again.
_FACTS_SECONDS, _NO_FACTS_SECONDS = 60, 5
_OPENROUTER_MAX_TOKENS = 32768
_LEAST_USEFUL_CAP = 1024
_MAX_ADJUSTMENTS = 6
_MOST_CHARS_PER_TOKEN = 8
_FITS_ANY_WINDOW_CHARS = 8000


class ServedModel:
    def __init__(
        self,
        ref: ModelRef,
        server: Server,
        gate: Callable[[int | None], Gate],
        config: Callable[[], Config],
    ) -> None:
        """`gate` gives the host's gate, given how many slots the server says it has."""
        self.ref = ref
        self._server, self._gate, self._config = server, gate, config
        self._traffic = Traffic(
            ref.host.file_in(paths.state_dir() / "traffic").with_suffix(".lock")
        )
        self._facts = Facts()
        self._remembered = Facts()
        self._ask_again_at = 0.0
        self._asking = asyncio.Lock()
        self._said: set[str] = set()
        refused = catalog_cache.learned(ref.host, ref.id).get("refused")
        self._refused = frozenset(map(str, refused) if isinstance(refused, list) else ())

    async def info(self) -> ModelInfo:
        async with self._asking:
            if time.monotonic() >= self._ask_again_at:
                await self._ask_server()
        facts = self._facts
        if "tools" in self._refused:
            facts = facts._replace(tools=False)
        if "vision" in self._refused:
            facts = facts._replace(vision=False)
        return lookup.describe(self._config(), self.ref, facts, self._remembered)

    async def _ask_server(self) -> None:
        load_seconds = self._config().number("server.read_timeout")
        started, wait = time.monotonic(), _FACTS_SECONDS
        try:
            self._facts = await lookup.ask_server(self._server, self.ref, load_seconds)
        except ModelError:  # The request that follows will report it.
            if not self.ref.host.remote and time.monotonic() - started < 1:
                wait = _NO_FACTS_SECONDS
        self._ask_again_at = time.monotonic() + wait
        if not (self._facts.window and self._facts.parameters):
            self._remembered = lookup.remembered(self.ref)

    async def complete(self, request: Request, emit: EventSink) -> Reply:
        if request.warms_up:
            return await self._traffic.giving_way(self._primed(request, emit))
        if self.ref.name == TINY:
            await self._download(emit)
        with nullcontext() if self.ref.host.remote else self._traffic.request():
            return await self._primed(request, emit)

    async def _primed(self, request: Request, emit: EventSink) -> Reply:
        await self.info()
        if not self.ref.host.embedded:
            return await self._ask(request, emit)
        from chi.models.embedded.priming import Primer

        def progress_only(event: Event) -> None:
            if isinstance(event, PromptRead):
                emit(event)

        async def send(sent: Request) -> Reply:
            return await self._ask(sent, progress_only if sent.warms_up else emit)

        return await Primer(self.ref.id, self._config).around(request, self._facts.build, send)

    async def _ask(self, request: Request, emit: EventSink) -> Reply:
        try:
            reply, options = await self._negotiate(request, self._options(request), emit)
        except Fault as fault:
            self._learn_from(fault)
            raise self._server.explain(fault) from None
        self._remember(options, emit)
        self._check(request, options, reply, emit)
        if reply.calls:
            taken = History.of(request.messages).call_ids
            reply = replace(reply, calls=with_unique_ids(reply.calls, taken))
        if reply.provider_data:
            data = {"model": self.ref.qualified, **reply.provider_data}
            reply = replace(reply, provider_data=data)
        return _without_keys(reply, self._config())

    async def _download(self, emit: EventSink) -> None:
        """A session may be older than the model that its name now stands for."""
        if needs_download(self.ref.id):
            from chi.models.embedded.download import DownloadError, ensure_model_apart

            try:
                await ensure_model_apart(self.ref.id, lambda line: self._say_once(emit, line))
            except DownloadError as error:
                raise ModelError(str(error)) from error
            self._ask_again_at = 0

    def _options(self, request: Request) -> Options:
        config, ref = self._config(), self.ref
        cap = request.max_tokens or model_options.max_tokens(config, ref)
        if not cap and ref.host.address == "openrouter.ai":
            cap = _OPENROUTER_MAX_TOKENS  # Without one, it holds credit for the model's most.
        return Options(
            ref,
            model_options.thinking_level(config, ref, request.thinking)[0],
            cap or None,
            {**request.sampling, **model_options.sampling(ref)},
            config.text("cache.ttl"),
            request.session_id if config.text("cache.key") == "session" else None,
            self._refused,
            progress=bool(self._facts.slots),
        )

    async def _negotiate(
        self, request: Request, options: Options, emit: EventSink
    ) -> tuple[Reply, Options]:
        """Send, and send again without whatever optional part the server names in refusing."""
        api = _api(self.ref)
        for tries_left in reversed(range(_MAX_ADJUSTMENTS + 1)):
            native = self._facts.tools is not False and "tools" not in options.refused
            sent = spelled.as_sent(request, native=native)
            try:
                if sent is request:
                    return await self._send(api, sent, request.tools, options, emit), options
                reading = spelled.SpelledReply(emit)
                reply = await self._send(api, sent, request.tools, options, reading.hear)
                return reading.read(reply), options
            except Fault as fault:
                before = options
                if sent.tools and re.search(r"not support (tools|function call)", fault.said):
                    options = options._replace(refused=options.refused | {"tools"})
                else:
                    options = _adjusted(api, sent, options, fault)
                if options == before or not tries_left:
                    raise
        raise AssertionError("the last try returns or raises")

    async def _send(
        self,
        api: wire.Api,
        request: Request,
        tools: Sequence[ToolSpec],
        options: Options,
        emit: EventSink,
    ) -> Reply:
        """`tools` are those that the reply may call."""
        config, body = self._config(), api.encode(request, options)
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
            try:
                return await exchange(self._server, api.path, body, headers, decoder, timeouts)
            except Fault as fault:
                fault.args = (self._server.masked(str(fault)),)
                if shown:
                    emit(TextDiscarded("retry"))
                raise

        if request.warms_up:
            return await attempt()
        return await self._gate(self._facts.slots).call(attempt, config, emit)

    def _learn_from(self, fault: Fault) -> None:
        if fault.kind == "vision_unsupported":
            self._refused |= {"vision"}  # So that images in the history stop being sent.
        if fault.window_tokens:
            self._facts = self._facts._replace(window=fault.window_tokens)
            catalog_cache.learn(self.ref.host, self.ref.id, window=fault.window_tokens)
        if fault.kind == "connection":
            self._ask_again_at = 0  # It may come back with another model.

    def _remember(self, options: Options, emit: EventSink) -> None:
        """Only what led to an answer is remembered: a wrong guess must not stick."""
        if not (new := options.refused - self._refused):
            return
        self._refused |= new
        # These are cured by another conversation or by a fix on the server.
        passing = {wire.SIGNED_THINKING, "tools", "vision"}
        lasting = sorted(r for r in self._refused - passing if not r.startswith(wire.ONE_SCHEMA))
        catalog_cache.learn(self.ref.host, self.ref.id, refused=lasting)
        chosen = {*model_options.sampling(self.ref), "reasoning_effort", "thinking"}
        for name in sorted({refusal.partition("=")[0] for refusal in new} & chosen):
            self._say_once(emit, f"{self.ref.name} refuses `{name}`, so chi leaves it out")

    def _check(self, request: Request, options: Options, reply: Reply, emit: EventSink) -> None:
        if options.thinking == "off" and reply.thinking:
            self._say_once(emit, f"{self.ref.name} thinks although thinking is off")
        read = reply.usage.prompt_tokens or 0
        # llama.cpp (it has slots) and providers refuse a long prompt; Ollama cuts it silently.
        if read and not (self.ref.host.remote or self._facts.slots):
            sent = len(request.system) + History.of(request.messages).chars
            if sent > max(read * _MOST_CHARS_PER_TOKEN, _FITS_ANY_WINDOW_CHARS):
                self._say_once(
                    emit,
                    f"{self._server.label} read far fewer tokens than were sent, so it may be "
                    "cutting the prompt; for Ollama, raise OLLAMA_CONTEXT_LENGTH",
                )

    def _say_once(self, emit: EventSink, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            emit(Notice(text, "warning"))


def _api(ref: ModelRef) -> wire.Api:
    if ref.host.api == "anthropic":
        from chi.models.wire.messages_request import MESSAGES

        return MESSAGES
    from chi.models.wire.chat_request import CHAT

    return CHAT


def _adjusted(api: wire.Api, request: Request, options: Options, fault: Fault) -> Options:
    """Options that may get past `fault`; the same ones if nothing suggests itself."""
    if fault.overflow:
        room = (fault.window_tokens or 0) - (fault.prompt_tokens or 10**9)
        capped = options.max_tokens or (10**9 if options.ref.host.api == "anthropic" else 0)
        return options._replace(max_tokens=room) if _LEAST_USEFUL_CAP <= room < capped else options
    if fault.kind != "bad_request":
        return options
    adjusted = options._replace(
        refused=options.refused | api.refusals(fault.said, request, options)
    )
    return options if api.encode(request, adjusted) == api.encode(request, options) else adjusted


def _without_keys(reply: Reply, config: Config) -> Reply:
    """A model that has got hold of a key must not write it into the session."""
    parts = [reply.text, reply.thinking, reply.provider_data, [c.arguments for c in reply.calls]]
    written = to_json(parts)
    if (masked := mask(written, config)) == written:
        return reply
    text, thinking, data, arguments = parse(masked, otherwise=parts)
    calls = tuple(replace(c, arguments=a) for c, a in zip(reply.calls, arguments, strict=True))
    return replace(reply, text=text, thinking=thinking, provider_data=data, calls=calls)
