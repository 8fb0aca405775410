"""Replies of OpenAI's Responses API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chi.core.events import EventSink
from chi.core.files import to_json
from chi.core.messages import ToolCall
from chi.core.text import well_formed
from chi.models.faults import from_response
from chi.models.loose_json import count, mapping, mappings, number, string
from chi.models.types import ToolSpec
from chi.models.wire.decoder import ReplyDecoder

_REPLAYED = ("type", "id", "summary", "content", "encrypted_content")


class ResponsesDecoder(ReplyDecoder):
    """Streams deltas for display, but takes calls and reasoning from the finished items."""

    def __init__(self, tools: Sequence[ToolSpec], emit: EventSink) -> None:
        super().__init__(tools, emit)
        self._items: list[dict[str, Any]] = []
        # The item that the last delta of text, and of thinking, belonged to.
        self._places: dict[str, object] = {}

    def _read(self, data: dict[str, Any], *, whole: bool) -> None:
        if whole:
            if isinstance(data.get("output"), list):
                self._read_response(data)
            return
        delta = string(data.get("delta"))
        match string(data.get("type")).removeprefix("response."):
            case "output_text.delta":
                self._add_text(self._separator("text", data) + delta)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._add_thinking(self._separator("thinking", data) + delta)
            case "refusal.delta":
                self._add_refusal(delta)
            case "function_call_arguments.delta":
                self.size += len(delta)
            case "output_item.added":
                # Count this as progress for the first-token timeout, as hidden reasoning may take
                # minutes.
                self.size += 1
            case "output_item.done":
                self._take(mapping(data.get("item")))
            case "completed" | "incomplete" | "failed":
                self._read_response(mapping(data.get("response")))
                self._read_timings(mapping(data.get("timings")))
                self.done = True
            case _ if "prompt_progress" in data:
                self._read_progress(mapping(data["prompt_progress"]))

    def _separator(self, kind: str, data: dict[str, Any]) -> str:
        """Return a blank line if this delta starts a new item or summary, or else ""."""
        place = data.get("item_id"), data.get("summary_index")
        before, self._places[kind] = self._places.get(kind, place), place
        return "" if before == place else "\n\n"

    def _take(self, item: dict[str, Any]) -> None:
        self._items.append(item)
        self.size += len(string(item.get("encrypted_content")))
        if item.get("type") == "function_call":
            call_id, name = string(item.get("call_id")), string(item.get("name"))
            self._add_call(len(self._items), call_id, name, item.get("arguments"))

    def _read_response(self, response: dict[str, Any]) -> None:
        if response.get("status") == "failed" or response.get("error"):
            error = response.get("error") or "the reply ended in an error"
            raise from_response(200, to_json({"error": error}))
        for item in mappings(response.get("output"))[len(self._items) :]:
            self._take(item)
        # Add any text that no delta brought.
        if "text" not in self._places:
            self._add_text(self._joined("message", "text"))
        if "thinking" not in self._places:
            self._add_thinking(self._joined("reasoning", "text"))
        if not self._refusal:
            self._add_refusal(self._joined("message", "refusal"))
        reason = string(mapping(response.get("incomplete_details")).get("reason"))
        is_cut = response.get("status") == "incomplete" and reason != "content_filter"
        self._end("length" if is_cut else reason)
        usage = mapping(response.get("usage"))
        inputs = mapping(usage.get("input_tokens_details"))
        outputs = mapping(usage.get("output_tokens_details"))
        self._report(
            prompt_tokens=count(usage.get("input_tokens")),
            completion_tokens=count(usage.get("output_tokens")),
            cached_tokens=count(inputs.get("cached_tokens")),
            cache_write_tokens=count(inputs.get("cache_write_tokens")),
            reasoning_tokens=count(outputs.get("reasoning_tokens")),
            cost=number(usage.get("cost")),
            served_model=well_formed(string(response.get("model"))) or None,
        )

    def _joined(self, kind: str, key: str) -> str:
        items = (item for item in self._items if item.get("type") == kind)
        parts = (
            part for item in items for part in mappings(item.get("content") or item.get("summary"))
        )
        return "\n\n".join(filter(None, (string(part.get(key)) for part in parts)))

    def _provider_data(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        """The reply's layout: reasoning items whole, and the places of the text and the calls."""
        layout: list[dict[str, Any]] = []
        for item in self._items:
            if item.get("type") in ("message", "function_call"):
                layout.append({key: item[key] for key in ("type", "phase") if item.get(key)})
            # Skip reasoning that has only an id, since the server stores nothing that the id could
            # name.
            elif item.get("type") == "reasoning" and any(map(item.get, _REPLAYED[3:])):
                layout.append({"summary": []} | {k: item[k] for k in _REPLAYED if item.get(k)})
        return {"items": layout} if any(len(entry) > 1 for entry in layout) else {}
