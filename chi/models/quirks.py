"""What particular servers say and need, with where that is known from. A new quirk is a row."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple


class ErrorHint(Enum):
    """What a server's wording means."""

    NO_FUNDS = auto()
    # Other requests hold the account's credit for now.
    FUNDS_HELD = auto()
    OVERFLOW = auto()
    # A 429, but no wait makes room for a request that is over a whole minute's allowance.
    OVER_ALLOWANCE = auto()
    # No retry can help, whatever the status.
    HOPELESS = auto()
    FILTERED = auto()
    NO_VISION = auto()
    NO_TOOLS = auto()
    NEEDS_RESPONSES = auto()
    NEEDS_THINKING_FIRST = auto()
    NEEDS_CALL_REASONING = auto()
    NEEDS_CALL_SIGNATURE = auto()
    # It refuses something in the history.
    BAD_IMAGE = auto()
    BAD_THINKING = auto()
    BAD_STEP = auto()
    # Of the reason that a reply ended: it was withheld, hit a limit, or the server gave up on it.
    ENDED_FILTERED = auto()
    ENDED_CUT = auto()
    ENDED_ABORTED = auto()
    # These hold a figure, in their pattern's last group.
    WINDOW = auto()
    PROMPT = auto()
    PROMPT_AT_LEAST = auto()
    AFFORDABLE_CAP = auto()


class Wording(NamedTuple):
    means: ErrorHint
    server: str
    # Searched for in the whole error, in lower case.
    pattern: str
    source: str


_RECORDED = "tests/cases/wire"
_REPORTS = "errors quoted in its users' reports"
_M, _W = ErrorHint, Wording

# fmt: off
WORDINGS = (
    _W(_M.NO_FUNDS, "OpenAI", r"insufficient_quota", _RECORDED),
    _W(_M.NO_FUNDS, "Anthropic", r"credit balance", _REPORTS),
    _W(_M.NO_FUNDS, "gateways", r"monthly (?:\w+ ){0,3}(?:cap|limit|quota)"
       r"|spend(?:ing)?[ _](?:cap|limit)|weight_exceeds_budget", _REPORTS),
    _W(_M.FUNDS_HELD, "OpenRouter", r"in[-_ ]flight", _REPORTS),
    _W(_M.AFFORDABLE_CAP, "OpenRouter", r"can only afford (\d{1,9})", "oh-my-pi #9569"),

    _W(_M.OVERFLOW, "llama.cpp", r"exceed_context_size_error|available context size", _RECORDED),
    _W(_M.OVERFLOW, "vLLM, OpenRouter", r"maximum context length", _REPORTS),
    _W(_M.OVERFLOW, "LM Studio", r"greater than the context length|context length of only"
       r"|context size has been exceeded", _REPORTS),
    _W(_M.OVERFLOW, "Anthropic", r"prompt is too long|exceed context limit", _REPORTS),
    _W(_M.OVERFLOW, "OpenAI", r"context_length_exceeded|exceeds? the context window", _REPORTS),
    _W(_M.OVER_ALLOWANCE, "OpenAI", r"request too large for .{0,200} per min", "continue #11717"),
    _W(_M.OVERFLOW, "Ollama", r"(?:longer than|exceeds) the context length",
       f"its llm/llama_server.go, and {_REPORTS}"),
    _W(_M.OVERFLOW, "Together", r"longer than the model.?s context length", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "Bedrock", r"input is too long for", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "Moonshot", r"exceeded model token limit", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "Copilot", r"prompt token count of \d+ exceeds", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "MiniMax", r"context window exceeds limit", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "Z.ai", r"prompt exceeds max length", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "TGI", r"`inputs` (?:tokens \+ .{0,20} must be|must have less)", _REPORTS),
    _W(_M.OVERFLOW, "Gemini", r"input token count .{0,20}exceeds", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "xAI", r"maximum prompt length is", "pi's overflow.ts"),
    _W(_M.OVERFLOW, "Groq", r"reduce the length of the messages", "pi's overflow.ts"),

    _W(_M.WINDOW, "most", r"context (?:length|size|window)(?: is| of only| of|:)? \(?(\d{3,9})",
       _RECORDED),
    _W(_M.WINDOW, "LM Studio", r"n_ctx: ?(\d{3,9})", _REPORTS),
    _W(_M.WINDOW, "Anthropic", r"(?:tokens|\+ \d+) > (\d{3,9})", _REPORTS),
    _W(_M.WINDOW, "Gemini, xAI", r"(?:tokens allowed \(|prompt length is )(\d{3,9})",
       "pi's overflow.ts"),
    # It is the window less the cap, plus one: no count of anything.
    _W(_M.PROMPT_AT_LEAST, "vLLM", r"at least (\d{1,9}) input tokens", _REPORTS),
    _W(_M.PROMPT, "vLLM, OpenAI, OpenRouter, Anthropic", r"(\d{1,9}) (?:in the messages"
       r"|of text input|input tokens|prompt tokens|tokens > |\+ \d+ > )", _REPORTS),
    _W(_M.PROMPT, "llama.cpp, OpenAI, LM Studio",
       r"(?:request \(|resulted in |keep the first |n_keep: ?)(\d{1,9})", _RECORDED),
    _W(_M.PROMPT, "Gemini, xAI", r"(?:input token count \(|request contains )(\d{1,9})",
       "pi's overflow.ts"),

    _W(_M.HOPELESS, "llama.cpp", r"jinja|raise_exception|template (?:error|exception)"
       r"|(?:render|apply)\w* .{0,30}template|failed to parse (?:tool call|messages)", _RECORDED),
    _W(_M.HOPELESS, "LM Studio", r"unexpected endpoint", _RECORDED),
    _W(_M.FILTERED, "Azure, OpenAI", r"content_filter|_policy_violation|bio_policy|invalid_prompt",
       "the openai SDK's error codes"),
    _W(_M.FILTERED, "DeepSeek", r"content exists risk", _REPORTS),
    _W(_M.FILTERED, "Alibaba", r"data_?inspection_?failed|contain inappropriate content", _REPORTS),
    _W(_M.FILTERED, "OpenRouter", r"your input was flagged", _REPORTS),
    _W(_M.NO_VISION, "llama.cpp, vLLM, OpenAI, OpenRouter, Ollama",
       r"image input is not supported|not a multimodal model|image_url is only supported"
       r"|not support (?:image|vision|multimodal)|that support image input"
       r"|required for image input", _REPORTS),
    _W(_M.NO_TOOLS, "Ollama", r"not support (?:tools|function call)", _REPORTS),

    _W(_M.NEEDS_RESPONSES, "OpenAI", r"(?:use|only supported in) (?:the )?/?v1/responses"
       r"|use the responses api", "litellm #34569, pipecat #4043"),
    _W(_M.NEEDS_THINKING_FIRST, "Anthropic", r"expected .thinking. or .redacted_thinking.",
       _REPORTS),
    _W(_M.NEEDS_CALL_REASONING, "DeepSeek, Moonshot",
       r"reasoning_content.{0,200}(?:missing|must be passed|required)"
       r"|(?:missing|required).{0,200}reasoning_content", _REPORTS),
    _W(_M.NEEDS_CALL_SIGNATURE, "Gemini", r"missing a .?thought.signature",
       "its page on thought signatures"),

    _W(_M.BAD_IMAGE, "llama.cpp, Ollama, OpenAI, Anthropic",
       r"(?:load|decode|process|invalid|unsupported|too many)[ _](?:the )?image"
       r"|image(?:\.source|_parse_error|_too_| exceeds| dimensions| data| does not)",
       "cline #8977, ollama's openai/openai.go, the openai SDK's error codes"),
    _W(_M.BAD_THINKING, "Anthropic, Gemini", r"signature|messages\.\d+.{0,200}thinking",
       "opencode #48637"),
    _W(_M.BAD_THINKING, "OpenAI", r"invalid_encrypted_content|['\"]rs_\w+|type .reasoning.",
       _REPORTS),
    _W(_M.BAD_STEP, "OpenAI, Anthropic", r"tool_result|tool_use\b|tool_calls\[|tool_call_id"
       r"|function_call|input\[\d+\]\.(?:name|output|arguments)|string_above_max_length", _REPORTS),

    _W(_M.ENDED_FILTERED, "OpenAI, Anthropic", r"refusal|content_filter", "their SDKs' types"),
    _W(_M.ENDED_FILTERED, "Gemini", r"safety|recitation|blocklist|prohibited_content|spii",
       "its finish reasons"),
    _W(_M.ENDED_FILTERED, "Z.ai, Bedrock", r"sensitive|guardrail", _REPORTS),
    _W(_M.ENDED_CUT, "OpenAI, Anthropic, Mistral", r"length|max_\w*tokens|context_window",
       "their SDKs' types"),
    _W(_M.ENDED_ABORTED, "vLLM, DeepSeek, Z.ai", r"abort|insufficient_system|network_error",
       _REPORTS),
)
# fmt: on

# Gemini takes this as the signature of a call that another model made.
FOREIGN_CALL = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}


class Habits(NamedTuple):
    source: str = ""
    # The cap to send when none is set.
    default_cap: int | None = None
    # The cap's name on the chat API.
    cap_field: str = "max_tokens"
    takes_bearer: bool = True


_HABITS = {
    # Without a cap, it holds credit for the model's most.
    "openrouter.ai": Habits("oh-my-pi #9569", default_cap=32768),
    "api.openai.com": Habits("its SDK's types", cap_field="max_completion_tokens"),
    # It reads a bearer token as OAuth; those that imitate it may want one.
    "api.anthropic.com": Habits("its API overview", takes_bearer=False),
}


def habits(address: str) -> Habits:
    return _HABITS.get(address, Habits())


def says(said: str, means: ErrorHint) -> bool:
    return _found(said, means) is not None


def figure(said: str, means: ErrorHint) -> int | None:
    found = _found(said, means)
    return int(found[found.lastindex or 0]) if found else None


def _found(said: str, means: ErrorHint) -> re.Match[str] | None:
    found = (re.search(row.pattern, said) for row in WORDINGS if row.means is means)
    return next(filter(None, found), None)
