"""Decoding a response's bytes into a `Reply`: the part that all the APIs share."""

from __future__ import annotations

import codecs
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from chi.core.events import EventSink, PromptRead, ThinkingDelta
from chi.core.files import to_json
from chi.core.messages import ToolCall
from chi.core.text import well_formed
from chi.models.faults import Fault, from_response, refusal, status_within
from chi.models.loose_json import count, mapping, number, parse
from chi.models.quirks import ErrorHint, has_hint
from chi.models.types import Reply, ToolSpec, Usage
from chi.models.wire.call_pieces import CallPieces
from chi.models.wire.live_text import LiveText
from chi.models.wire.markup import parse_markup
from chi.models.wire.sse import SseDecoder

# The limit on a reply's text, reasoning and arguments together.
MAX_REPLY_CHARS = 16_000_000
# The limit on bytes that add nothing to the reply, such as one endless line or endless comments.
MAX_USELESS_BYTES = 64 * 2**20
# A server may stop this many tokens short of its window.
_WINDOW_SLACK = 2
_NOT_A_STREAM = (b"{", b"[", b"<")
_PROGRESS_FIELDS = ("cache", "processed", "total")


class _TextBuffer:
    """Text that arrives in pieces. A piece may end between the halves of a surrogate pair."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._all = io.StringIO()

    def take(self, *, last: bool) -> str:
        """Return the text that has arrived since the last call."""
        text, self.pieces = "".join(self.pieces), []
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            text, self.pieces = text[:-1], [text[-1]]
        text = well_formed(text)
        self._all.write(text)
        return text

    def all(self) -> str:
        return self._all.getvalue()


class ReplyDecoder(ABC):
    """Decodes the body of a 200 response. Call `feed`, then `close`; both may raise a `Fault`."""

    def __init__(self, tools: Sequence[ToolSpec], emit: EventSink) -> None:
        # Why the model stopped, once the server has said.
        self.finish = ""
        # Whether the stream's end marker has come.
        self.done = False
        # Characters of the reply so far.
        self.size = 0
        # A reply with this many tokens counts as cut, whatever the server says.
        self.cap: int | None = None
        # So does a reply that, together with its prompt, fills a window of this many tokens.
        self.window: int | None = None
        self._tools, self._emit = tools, emit
        # Pieces of the explanation, once the reply has been refused or filtered.
        self._refusal: list[str] = []
        self._usage: dict[str, Any] = {}
        self._token_odds: list[tuple[str, dict[str, float]]] = []
        self._text, self._thinking, self._calls = _TextBuffer(), _TextBuffer(), CallPieces()
        self._live = LiveText(emit, calls_possible=bool(tools))
        self._sse: SseDecoder | None = None
        # The body is collected here until it proves to be a stream.
        self._body = bytearray()
        self._useless_bytes = 0

    @abstractmethod
    def _read(self, data: dict[str, Any], *, whole: bool) -> None:
        """Take in one event, or with `whole` a reply that wasn't streamed."""

    @abstractmethod
    def _provider_data(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        """Return the opaque data that this model needs back with the message in later requests."""

    def feed(self, chunk: bytes) -> None:
        size, self._useless_bytes = self.size, self._useless_bytes + len(chunk)
        if self._sse is None:
            chunk = self._sniff(chunk)
        if self._sse is not None:
            for name, data in self._sse.feed(chunk):
                self._on_event(name, data)
        if self.size > MAX_REPLY_CHARS:
            raise Fault(
                f"sent a reply over the limit of {MAX_REPLY_CHARS:,} characters", "protocol"
            )
        if self.size > size:
            self._useless_bytes = 0
            self._flush(last=False)
        elif self._useless_bytes > MAX_USELESS_BYTES:
            limit = f"{MAX_USELESS_BYTES >> 20} MiB"
            raise Fault(f"sent over the limit of {limit} without adding to its reply", "protocol")

    def close(self) -> Reply:
        if self._sse is not None:
            for name, data in self._sse.close():
                self._on_event(name, data, maybe_cut=True)
        elif self._body:
            self._on_body(self._body.decode(errors="replace"))
        if self._refusal:
            raise refusal(well_formed("".join(self._refusal)))
        if not (self.finish or self.done):
            raise Fault("ended its reply before it was complete", "connection", transient=True)
        self._flush(last=True)
        cut = self.finish == "length" or self._ran_out_of_room()
        calls = self._calls.calls(cut=cut)
        text, thinking, leaked = parse_markup(self._text.all(), () if calls else self._tools)
        self._live.settle(text)
        thinking = "\n\n".join(filter(None, (self._thinking.all().strip(), thinking)))
        # Pass the data through JSON, so that no lone surrogate reaches a file or a request.
        kept = parse(to_json(found)) if (found := self._provider_data(calls)) else None
        finish, usage = "length" if cut else "stop", Usage(**self._usage)
        odds = tuple(self._token_odds)
        return Reply(text, thinking, tuple(calls) or leaked, finish, usage, kept, odds)

    def _ran_out_of_room(self) -> bool:
        written = self._usage.get("completion_tokens", 0)
        room = (self.window or math.inf) - self._usage.get("prompt_tokens", 0) - _WINDOW_SLACK
        return bool(written and written >= min(self.cap or math.inf, room))

    def _sniff(self, chunk: bytes) -> bytes:
        """Tell a stream from a plain body by its first byte, as content types are often wrong.

        Return the bytes so far once it proves to be a stream.
        """
        self._body += chunk
        if self._body.startswith(_NOT_A_STREAM) or codecs.BOM_UTF8.startswith(self._body[:4]):
            return b""
        self._body = self._body.removeprefix(codecs.BOM_UTF8).lstrip()
        if not self._body or self._body.startswith(_NOT_A_STREAM):
            return b""
        self._sse = SseDecoder()
        return bytes(self._body)

    def _on_body(self, body: str) -> None:
        data = parse(body)
        if data is None and not body.startswith("<"):
            raise Fault("sent JSON that is malformed or cut short", "protocol", transient=True)
        if not _is_error(mapping(data)):
            self._read(mapping(data), whole=True)
        if not self.finish:
            raise from_response(200, body)

    def _on_event(self, name: str, text: str, *, maybe_cut: bool = False) -> None:
        if self.done:
            return
        data = parse(text)
        if name == "error" or (isinstance(data, dict) and _is_error(data)):
            raise from_response(200, text)
        if isinstance(data, dict):
            self._read(data, whole=False)
        elif text.strip() == "[DONE]":
            self.done = True
        elif "\n" in text:  # The server sent several events with no blank line between them.
            *lines, final = text.split("\n")
            for line in lines:
                self._on_event(name, line)
            self._on_event(name, final, maybe_cut=maybe_cut)
        elif text.lstrip().startswith("{") and not (maybe_cut or self.finish):
            raise Fault("sent an event that is not valid JSON", "protocol", transient=True)

    def _add_text(self, text: str) -> None:
        if text:
            self.size += len(text)
            self._text.pieces.append(text)

    def _add_thinking(self, text: str) -> None:
        if text:
            self.size += len(text)
            self._thinking.pieces.append(text)

    def _add_refusal(self, text: str) -> None:
        if text:
            self.size += len(text)
            self._refusal.append(text)

    def _end(self, reason: str, explanation: str = "") -> None:
        """Finish the reply. `reason` is the server's own word for why it ended."""
        word = reason.partition(":")[0]
        if has_hint(word, ErrorHint.ENDED_ABORTED):
            raise from_response(200, to_json({"error": f"the reply ended with `{reason}`"}))
        if has_hint(word, ErrorHint.ENDED_FILTERED) and not self._refusal:
            self._add_refusal(explanation or f"the reply ended with `{reason}`")
        self.finish = "length" if has_hint(word, ErrorHint.ENDED_CUT) else self.finish or "stop"

    def _add_call(
        self, index: int | None, call_id: str, name: str, arguments: object, extra: object = None
    ) -> None:
        if not isinstance(arguments, str):
            arguments = to_json(arguments) if arguments else ""
        self.size += len(name) + len(arguments)
        self._calls.add(index, call_id, name, arguments, extra)

    def _read_progress(self, progress: dict[str, Any]) -> None:
        cached, done, total = (count(progress.get(key)) or 0 for key in _PROGRESS_FIELDS)
        if cached <= done <= total and cached < total:
            self._emit(PromptRead(done - cached, total - cached))

    def _read_timings(self, timings: dict[str, Any]) -> None:
        self._report(
            decode_ms=number(timings.get("predicted_ms")),
            prefill_tps=number(timings.get("prompt_per_second")),
        )

    def _report(self, **figures: object) -> None:
        self._usage |= {name: value for name, value in figures.items() if value is not None}

    def _flush(self, *, last: bool) -> None:
        if self._thinking.pieces and (thinking := self._thinking.take(last=last)):
            self._emit(ThinkingDelta(thinking))
        if self._text.pieces:
            self._live.feed(self._text.take(last=last))


def _is_error(data: dict[str, Any]) -> bool:
    if data.get("error") or "error" in (data.get("object"), data.get("type")):
        return True
    is_flat = isinstance(data.get("message"), str) and not data.get("choices")
    return is_flat and status_within(data) is not None
