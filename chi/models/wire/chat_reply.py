"""Replies of the OpenAI-compatible chat API."""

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

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")


class ChatDecoder(ReplyDecoder):
    def __init__(self, tools: Sequence[ToolSpec], emit: EventSink) -> None:
        super().__init__(tools, emit)
        self._reasoning_field = ""
        self._details: list[dict[str, Any]] = []

    def _read(self, data: dict[str, Any], *, whole: bool) -> None:
        if data.get("usage") or "timings" in data:
            self._read_usage(data)
        elif not self.size:
            self._report(served_model=_served_model(data))
        if "prompt_progress" in data:
            self._read_progress(mapping(data["prompt_progress"]))
        choices = data.get("choices")
        if not choices or not isinstance(choices, list):
            return
        choice = mapping(choices[0])
        finish = string(choice.get("finish_reason")).lower()
        if finish == "error" or choice.get("error"):
            error = choice.get("error") or data.get("message") or "the reply ended in an error"
            raise from_response(200, to_json({"error": error}))
        if choice.get("logprobs"):
            self._read_odds(mapping(choice["logprobs"]))
        message = mapping(choice.get("message"))
        if delta := mapping(choice.get("delta")):
            self._read_delta(delta, whole=False)
        elif message and not self.size:
            # Once anything has been streamed, `message` would only repeat it.
            self._read_delta(message, whole=True)
        if finish or (whole and message):
            self._end(finish, _filters(mapping(choice.get("content_filter_results"))))

    def _read_odds(self, logprobs: dict[str, Any]) -> None:
        for chosen in mappings(logprobs.get("content")):
            odds = {
                string(one.get("token")): one["logprob"]
                for one in mappings(chosen.get("top_logprobs"))
                if isinstance(one.get("logprob"), int | float)
            }
            self._token_odds.append((string(chosen.get("token")), odds))

    def _read_delta(self, delta: dict[str, Any], *, whole: bool) -> None:
        content = delta.get("content")
        if isinstance(content, str):
            self._add_text(content)
            if len(delta) == 1:
                return
        for part in mappings(content):
            self._add_text(string(part.get("text")))
            for thought in mappings(part.get("thinking")):
                self._add_thinking(string(thought.get("text")))
        self._add_refusal(string(delta.get("refusal")))
        if field := next((name for name in _REASONING_FIELDS if string(delta.get(name))), None):
            self._reasoning_field = self._reasoning_field or field
            self._add_thinking(delta[field])
        for detail in mappings(delta.get("reasoning_details")):
            self.size += len(to_json(detail))
            self._details.append(detail)
        for position, call in enumerate(mappings(delta.get("tool_calls"))):
            function = mapping(call.get("function"))
            self._add_call(
                position if whole else count(call.get("index")),
                string(call.get("id")),
                string(function.get("name")),
                function.get("arguments"),
                call.get("extra_content"),
            )

    def _read_usage(self, data: dict[str, Any]) -> None:
        usage, timings = mapping(data.get("usage")), mapping(data.get("timings"))
        self._read_timings(timings)
        prompt = mapping(usage.get("prompt_tokens_details"))
        completion = mapping(usage.get("completion_tokens_details"))
        cached = prompt.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))
        self._report(
            prompt_tokens=count(usage.get("prompt_tokens")),
            completion_tokens=count(usage.get("completion_tokens")),
            cached_tokens=count(timings.get("cache_n") if cached is None else cached),
            cache_write_tokens=count(prompt.get("cache_write_tokens")),
            reasoning_tokens=count(completion.get("reasoning_tokens")),
            cost=number(usage.get("cost")),
            served_model=_served_model(data),
        )

    def _provider_data(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        if self._details:
            data["fields"] = {"reasoning_details": _join_details(self._details)}
        elif self._reasoning_field:
            data["fields"] = {self._reasoning_field: self._thinking.all()}
        if any(call.extra for call in calls):  # Gemini puts its reasoning's signature on the calls.
            data["calls"] = [call.extra for call in calls]
        return data


def _served_model(data: dict[str, Any]) -> str | None:
    return well_formed(string(data.get("model"))) or None


def _filters(results: dict[str, Any]) -> str:
    """Name the content filters that Azure says blocked the reply."""
    struck = [name for name, result in results.items() if mapping(result).get("filtered")]
    return f"its content filter struck ({', '.join(struck)})" if struck else ""


def _join_details(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the fragments of each reasoning block, since OpenRouter wants the blocks back whole."""
    runs: list[list[dict[str, Any]]] = []
    for piece in pieces:
        last = runs[-1][-1] if runs else {}
        same_block = all(piece.get(key) == last.get(key) for key in ("type", "index"))
        if same_block and piece.get("type") in ("reasoning.text", "reasoning.summary"):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    blocks = []
    for run in runs:
        block = run[0] | {key: value for piece in run for key, value in piece.items() if value}
        for key in {"text", "summary"} & block.keys():
            block[key] = "".join(string(piece.get(key)) for piece in run)
        blocks.append(block)
    return blocks
