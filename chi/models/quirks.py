"""The error wordings and habits of particular servers, each with its source.

To support a new quirk, add a row.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple


class ErrorHint(Enum):
    """What an error message from a server means."""

    NO_FUNDS = auto()
    # Other requests in flight have reserved the account's credit for now.
    FUNDS_HELD = auto()
    OVERFLOW = auto()
    # The status is 429, but waiting won't help: the request alone exceeds a minute's allowance.
    OVER_ALLOWANCE = auto()
    # No retry can help, whatever the status.
    PERMANENT = auto()
    FILTERED = auto()
    NO_VISION = auto()
    NO_TOOLS = auto()
    NEEDS_RESPONSES = auto()
    NEEDS_THINKING_FIRST = auto()
    NEEDS_CALL_REASONING = auto()
    NEEDS_CALL_SIGNATURE = auto()
    # The server refuses something in the history.
    BAD_IMAGE = auto()
    BAD_THINKING = auto()
    BAD_STEP = auto()
    # These are matched against a reply's finish reason: it was filtered, cut at a limit, or
    # aborted.
    ENDED_FILTERED = auto()
    ENDED_CUT = auto()
    ENDED_ABORTED = auto()
    # These carry a number, in the last group of their pattern.
    WINDOW = auto()
    PROMPT = auto()
    PROMPT_AT_LEAST = auto()
    AFFORDABLE_CAP = auto()


class Wording(NamedTuple):
    hint: ErrorHint
    server: str
    # A regular expression, searched for in the whole error in lower case.
    pattern: str
    source: str


_RECORDED = "tests/cases/wire"
_REPORTS = "errors quoted in its users' reports"

WORDINGS = (
    Wording(ErrorHint.NO_FUNDS, "OpenAI", r"insufficient_quota", _RECORDED),
    Wording(ErrorHint.NO_FUNDS, "Anthropic", r"credit balance", _REPORTS),
    Wording(
        ErrorHint.NO_FUNDS,
        "gateways",
        r"monthly (?:\w+ ){0,3}(?:cap|limit|quota)"
        r"|spend(?:ing)?[ _](?:cap|limit)|weight_exceeds_budget",
        _REPORTS,
    ),
    Wording(ErrorHint.FUNDS_HELD, "OpenRouter", r"in[-_ ]flight", _REPORTS),
    Wording(ErrorHint.AFFORDABLE_CAP, "OpenRouter", r"can only afford (\d{1,9})", "oh-my-pi #9569"),
    Wording(
        ErrorHint.OVERFLOW,
        "llama.cpp",
        r"exceed_context_size_error|available context size",
        _RECORDED,
    ),
    Wording(ErrorHint.OVERFLOW, "vLLM, OpenRouter", r"maximum context length", _REPORTS),
    Wording(
        ErrorHint.OVERFLOW,
        "LM Studio",
        r"greater than the context length|context length of only"
        r"|context size has been exceeded",
        _REPORTS,
    ),
    Wording(ErrorHint.OVERFLOW, "Anthropic", r"prompt is too long|exceed context limit", _REPORTS),
    Wording(
        ErrorHint.OVERFLOW,
        "OpenAI",
        r"context_length_exceeded|exceeds? the context window",
        _REPORTS,
    ),
    Wording(
        ErrorHint.OVER_ALLOWANCE,
        "OpenAI",
        r"request too large for .{0,200} per min",
        "continue #11717",
    ),
    Wording(
        ErrorHint.OVERFLOW,
        "Ollama",
        r"(?:longer than|exceeds) the context length",
        f"its llm/llama_server.go, and {_REPORTS}",
    ),
    Wording(
        ErrorHint.OVERFLOW,
        "Together",
        r"longer than the model.?s context length",
        "pi's overflow.ts",
    ),
    Wording(ErrorHint.OVERFLOW, "Bedrock", r"input is too long for", "pi's overflow.ts"),
    Wording(ErrorHint.OVERFLOW, "Moonshot", r"exceeded model token limit", "pi's overflow.ts"),
    Wording(
        ErrorHint.OVERFLOW, "Copilot", r"prompt token count of \d+ exceeds", "pi's overflow.ts"
    ),
    Wording(ErrorHint.OVERFLOW, "MiniMax", r"context window exceeds limit", "pi's overflow.ts"),
    Wording(ErrorHint.OVERFLOW, "Z.ai", r"prompt exceeds max length", "pi's overflow.ts"),
    Wording(
        ErrorHint.OVERFLOW,
        "TGI",
        r"`inputs` (?:tokens \+ .{0,20} must be|must have less)",
        _REPORTS,
    ),
    Wording(ErrorHint.OVERFLOW, "Gemini", r"input token count .{0,20}exceeds", "pi's overflow.ts"),
    Wording(ErrorHint.OVERFLOW, "xAI", r"maximum prompt length is", "pi's overflow.ts"),
    Wording(ErrorHint.OVERFLOW, "Groq", r"reduce the length of the messages", "pi's overflow.ts"),
    Wording(
        ErrorHint.WINDOW,
        "most",
        r"context (?:length|size|window)(?: is| of only| of|:)? \(?(\d{3,9})",
        _RECORDED,
    ),
    Wording(ErrorHint.WINDOW, "LM Studio", r"n_ctx: ?(\d{3,9})", _REPORTS),
    Wording(ErrorHint.WINDOW, "Anthropic", r"(?:tokens|\+ \d+) > (\d{3,9})", _REPORTS),
    Wording(
        ErrorHint.WINDOW,
        "Gemini, xAI",
        r"(?:tokens allowed \(|prompt length is )(\d{3,9})",
        "pi's overflow.ts",
    ),
    # vLLM's number is only the window minus the reply's cap, plus one. It is no real count.
    Wording(ErrorHint.PROMPT_AT_LEAST, "vLLM", r"at least (\d{1,9}) input tokens", _REPORTS),
    Wording(
        ErrorHint.PROMPT,
        "vLLM, OpenAI, OpenRouter, Anthropic",
        r"(\d{1,9}) (?:in the messages"
        r"|of text input|input tokens|prompt tokens|tokens > |\+ \d+ > )",
        _REPORTS,
    ),
    Wording(
        ErrorHint.PROMPT,
        "llama.cpp, OpenAI, LM Studio",
        r"(?:request \(|resulted in |keep the first |n_keep: ?)(\d{1,9})",
        _RECORDED,
    ),
    Wording(
        ErrorHint.PROMPT,
        "Gemini, xAI",
        r"(?:input token count \(|request contains )(\d{1,9})",
        "pi's overflow.ts",
    ),
    Wording(
        ErrorHint.PERMANENT,
        "llama.cpp",
        r"jinja|raise_exception|template (?:error|exception)"
        r"|(?:render|apply)\w* .{0,30}template|failed to parse (?:tool call|messages)",
        _RECORDED,
    ),
    Wording(ErrorHint.PERMANENT, "LM Studio", r"unexpected endpoint", _RECORDED),
    Wording(
        ErrorHint.FILTERED,
        "Azure, OpenAI",
        r"content_filter|_policy_violation|bio_policy|invalid_prompt",
        "the openai SDK's error codes",
    ),
    Wording(ErrorHint.FILTERED, "DeepSeek", r"content exists risk", _REPORTS),
    Wording(
        ErrorHint.FILTERED,
        "Alibaba",
        r"data_?inspection_?failed|contain inappropriate content",
        _REPORTS,
    ),
    Wording(ErrorHint.FILTERED, "OpenRouter", r"your input was flagged", _REPORTS),
    Wording(
        ErrorHint.NO_VISION,
        "llama.cpp, vLLM, OpenAI, OpenRouter, Ollama",
        r"image input is not supported|not a multimodal model|image_url is only supported"
        r"|not support (?:image|vision|multimodal)|that support image input"
        r"|required for image input",
        _REPORTS,
    ),
    Wording(ErrorHint.NO_TOOLS, "Ollama", r"not support (?:tools|function call)", _REPORTS),
    Wording(
        ErrorHint.NEEDS_RESPONSES,
        "OpenAI",
        r"(?:use|only supported in) (?:the )?/?v1/responses"
        r"|use the responses api",
        "litellm #34569, pipecat #4043",
    ),
    Wording(
        ErrorHint.NEEDS_THINKING_FIRST,
        "Anthropic",
        r"expected .thinking. or .redacted_thinking.",
        _REPORTS,
    ),
    Wording(
        ErrorHint.NEEDS_CALL_REASONING,
        "DeepSeek, Moonshot",
        r"reasoning_content.{0,200}(?:missing|must be passed|required)"
        r"|(?:missing|required).{0,200}reasoning_content",
        _REPORTS,
    ),
    Wording(
        ErrorHint.NEEDS_CALL_SIGNATURE,
        "Gemini",
        r"missing a .?thought.signature",
        "its page on thought signatures",
    ),
    Wording(
        ErrorHint.BAD_IMAGE,
        "llama.cpp, Ollama, OpenAI, Anthropic",
        r"(?:load|decode|process|invalid|unsupported|too many)[ _](?:the )?image"
        r"|image(?:\.source|_parse_error|_too_| exceeds| dimensions| data| does not)",
        "cline #8977, ollama's openai/openai.go, the openai SDK's error codes",
    ),
    Wording(
        ErrorHint.BAD_THINKING,
        "Anthropic, Gemini",
        r"signature|messages\.\d+.{0,200}thinking",
        "opencode #48637",
    ),
    Wording(
        ErrorHint.BAD_THINKING,
        "OpenAI",
        r"invalid_encrypted_content|['\"]rs_\w+|type .reasoning.",
        _REPORTS,
    ),
    Wording(
        ErrorHint.BAD_STEP,
        "OpenAI, Anthropic",
        r"tool_result|tool_use\b|tool_calls\[|tool_call_id"
        r"|function_call|input\[\d+\]\.(?:name|output|arguments)|string_above_max_length",
        _REPORTS,
    ),
    Wording(
        ErrorHint.ENDED_FILTERED,
        "OpenAI, Anthropic",
        r"refusal|content_filter",
        "their SDKs' types",
    ),
    Wording(
        ErrorHint.ENDED_FILTERED,
        "Gemini",
        r"safety|recitation|blocklist|prohibited_content|spii",
        "its finish reasons",
    ),
    Wording(ErrorHint.ENDED_FILTERED, "Z.ai, Bedrock", r"sensitive|guardrail", _REPORTS),
    Wording(
        ErrorHint.ENDED_CUT,
        "OpenAI, Anthropic, Mistral",
        r"length|max_\w*tokens|context_window",
        "their SDKs' types",
    ),
    Wording(
        ErrorHint.ENDED_ABORTED,
        "vLLM, DeepSeek, Z.ai",
        r"abort|insufficient_system|network_error",
        _REPORTS,
    ),
)

# Gemini accepts this in place of a signature on a call that another model made.
FOREIGN_CALL = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}


class Habits(NamedTuple):
    source: str = ""
    # The limit on reply tokens to send when the user has set none.
    default_cap: int | None = None
    # The name of that limit in the chat API.
    cap_field: str = "max_tokens"
    takes_bearer: bool = True


_HABITS = {
    # Without a limit, OpenRouter reserves credit for the longest reply that the model can give.
    "openrouter.ai": Habits("oh-my-pi #9569", default_cap=32768),
    "api.openai.com": Habits("its SDK's types", cap_field="max_completion_tokens"),
    # Anthropic reads a bearer token as OAuth. Servers that imitate its API may still want one.
    "api.anthropic.com": Habits("its API overview", takes_bearer=False),
}


def habits(address: str) -> Habits:
    return _HABITS.get(address, Habits())


def has_hint(error_text: str, hint: ErrorHint) -> bool:
    return _found(error_text, hint) is not None


def hinted_number(error_text: str, hint: ErrorHint) -> int | None:
    found = _found(error_text, hint)
    return int(found[found.lastindex or 0]) if found else None


def _found(error_text: str, hint: ErrorHint) -> re.Match[str] | None:
    found = (re.search(row.pattern, error_text) for row in WORDINGS if row.hint is hint)
    return next(filter(None, found), None)
