"""Replies of Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chi.core.events import EventSink
from chi.core.files import to_json
from chi.core.messages import ToolCall
from chi.core.text import well_formed
from chi.models.loose_json import count, mapping, mappings, number, string
from chi.models.types import ToolSpec
from chi.models.wire.decoder import ReplyDecoder


class MessagesDecoder(ReplyDecoder):
    def __init__(self, tools: Sequence[ToolSpec], emit: EventSink) -> None:
        super().__init__(tools, emit)
        # Each block as it opened, and the pieces that its deltas add to its fields.
        self._blocks: dict[int | None, tuple[dict[str, Any], dict[str, list[str]]]] = {}
        self._counts: dict[str, int] = {}

    def _read(self, data: dict[str, Any], *, whole: bool) -> None:
        match data.get("type"):
            case "content_block_delta":
                self._extend_block(count(data.get("index")), mapping(data.get("delta")))
            case "content_block_start":
                self._open_block(count(data.get("index")), mapping(data.get("content_block")))
            case "message_start":
                self._read_message(mapping(data.get("message")))
            case "message_delta":
                self._read_message({**mapping(data.get("delta")), "usage": data.get("usage")})
            case "message_stop":
                self.done = True
            case _ if whole and isinstance(data.get("content"), list):
                self._read_message(data)
                self.finish = self.finish or "stop"

    def _read_message(self, message: dict[str, Any]) -> None:
        for index, block in enumerate(mappings(message.get("content"))):
            self._open_block(index, block)
        if reason := string(message.get("stop_reason")):
            details = mapping(message.get("stop_details"))
            category = string(details.get("category"))
            error_text = (
                string(details.get("explanation")),
                category and f"(category: {category})",
            )
            self._end(reason, " ".join(filter(None, error_text)))
        usage, counts = mapping(message.get("usage")), self._counts
        for name, value in usage.items():
            if (figure := count(value)) is not None:
                counts[name] = max(figure, counts.get(name, 0))
        # `input_tokens` leaves out the tokens that were read from the cache or written to it.
        inputs = [figure for name, figure in counts.items() if name.endswith("input_tokens")]
        self._report(
            prompt_tokens=sum(inputs) if inputs else None,
            completion_tokens=counts.get("output_tokens"),
            cached_tokens=counts.get("cache_read_input_tokens"),
            cache_write_tokens=counts.get("cache_creation_input_tokens"),
            cost=number(usage.get("cost")),
            served_model=well_formed(string(message.get("model"))) or None,
        )

    def _open_block(self, index: int | None, block: dict[str, Any]) -> None:
        self._blocks[index] = block, {}
        self.size += len(to_json(block))
        self._add_text(string(block.get("text")))
        self._add_thinking(string(block.get("thinking")))
        if block.get("type") == "tool_use":
            name = string(block.get("name"))
            self._add_call(index, string(block.get("id")), name, block.get("input"))

    def _extend_block(self, index: int | None, delta: dict[str, Any]) -> None:
        block, added = self._blocks.get(index, ({}, {}))
        self._add_text(string(delta.get("text")))
        if thinking := string(delta.get("thinking")):
            self._add_thinking(thinking)
            added.setdefault("thinking", []).append(thinking)
        if signature := string(delta.get("signature")):
            self.size += len(signature)
            added.setdefault("signature", []).append(signature)
        if block.get("type") == "tool_use":
            self._add_call(index, "", "", delta.get("partial_json"))

    def _provider_data(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        """The reply's layout: thinking blocks whole, and `text` or `tool_use` for the others."""
        layout: list[Any] = []
        for block, added in self._blocks.values():
            if block.get("type") in ("thinking", "redacted_thinking"):
                joined = {key: string(block.get(key)) + "".join(added[key]) for key in added}
                layout.append(block | joined)
            elif block.get("type") in ("text", "tool_use"):
                layout.append(block["type"])
        return {"blocks": layout} if mappings(layout) else {}
