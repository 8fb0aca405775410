"""A session's totals as `/stats` and `chi sessions stats` show them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from chi.core.text import thousands
from chi.features.stats.analytics import StatsRecord, number

_LABEL_WIDTH = 18
_TOKEN_SOURCES = {
    "server": "server-reported",
    "estimate": "estimated (chars/4)",
    "mixed": "server-reported, some estimated",
}
_TOKEN_PARTS = {
    "cache_write_sum": "cache writes",
    "reprefill_sum": "re-prefilled",
    "reasoning_sum": "reasoning",
}


def stats_text(totals: StatsRecord, llm_context: str | None) -> str:
    return _aligned(_rows(totals, llm_context))


def cost_text(totals: StatsRecord) -> str:
    rows = dict(_rows(totals, None))
    rows["cost"] = rows["cost"] or "none reported by the model's server"
    rows["model time"] = f"{totals['gen_latency_ms'] / 1000:.1f}s"
    labels = ("cost", "tokens in/out", "model time", "turns", "context used")
    return _aligned((label, rows[label]) for label in labels)


def _aligned(rows: Iterator[tuple[str, object]]) -> str:
    return "\n".join(f"{label + ':':<{_LABEL_WIDTH}}{value}" for label, value in rows if value)


def _rows(totals: StatsRecord, llm_context: str | None) -> Iterator[tuple[str, object]]:
    tokens, context = totals["tokens"], _block(totals["context"])
    used, window = number(context, "used_tokens"), number(context, "window_tokens")
    cost = tokens["cost_sum"]
    yield "turns", str(totals["turns"])
    yield "tool calls", f"{totals['tool_calls_total']} ({totals['tool_errors']} errors)"
    yield "  by tool", ", ".join(f"{name}={n}" for name, n in totals["tool_calls_by_tool"].items())
    yield "iterations", str(totals["iterations_total"])
    yield "tokens in/out", _tokens(tokens)
    yield "speed", _speed(tokens)
    yield "cost", cost and f"${cost:.{4 if cost < 0.01 else 2}f} (this session only)"
    yield "gen latency (ms)", str(round(totals["gen_latency_ms"]))
    yield "cancellations", str(totals["cancellations"])
    yield "retries", str(totals["retries"])
    yield "thinking cuts", str(totals["cuts"])
    yield "output cap hits", str(totals["capped"])
    yield "context used", used and f"{used} tokens" + (f" ({used / window:.1%})" if window else "")
    yield "context window", window and f"{window} tokens ({context.get('window_source')})"
    yield (
        "prompt profile",
        totals["profile"] and f"{totals['profile']} ({totals['profile_source']})",
    )
    yield "memory index", _memory_index(_block(totals["memory_index"]))
    yield "llm context", llm_context
    served, asked = totals["served_model"], totals["served_model_for"]
    yield (
        "served model",
        served and f"{served}" + (f" (asked for {asked})" if asked and asked != served else ""),
    )


def _block(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _tokens(tokens: StatsRecord) -> str:
    prompt, cached = tokens["prompt_sum"], tokens["cached_sum"]
    source = _TOKEN_SOURCES.get(tokens["source"], "n/a")
    parts = [f"{prompt}/{tokens['completion_sum']} (all requests, {source})"]
    if cached:
        parts.append(f"cached {cached}" + (f" ({cached / prompt:.0%})" if prompt else ""))
    parts += [f"{label} {tokens[key]}" for key, label in _TOKEN_PARTS.items() if tokens[key]]
    return ", ".join(parts)


def _speed(tokens: StatsRecord) -> str:
    if not tokens["last_decode_tps"]:
        return ""
    source = "server" if tokens["tps_source"] == "server" else "estimate"

    def rate(key: str) -> str:
        return f"{'' if source == 'server' else '~'}{thousands(round(tokens[key]))} tok/s"

    prompt = f", {rate('last_prefill_tps')} prompt" if tokens["last_prefill_tps"] else ""
    average = f", avg {rate('avg_decode_tps')}" if tokens["avg_decode_tps"] else ""
    return f"{rate('last_decode_tps')} out{prompt} (last, {source}){average}"


def _memory_index(index: Mapping[str, Any]) -> str:
    scopes = [scope for scope in ("system", "project") if scope in index]
    sizes = {scope: round(number(_block(index[scope]), "tokens")) for scope in scopes}
    parts = ", ".join(f"{scope} {thousands(tokens)}" for scope, tokens in sizes.items())
    return parts and f"~{thousands(sum(sizes.values()))} tokens in this session's prompt ({parts})"
