"""`analytics.json`: a record of each turn and tool call, and totals that follow from them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from chi.core.errors import StorageError
from chi.core.files import read_json_object, to_json, write_atomic
from chi.core.stamps import epoch
from chi.sessions.sidecar import Sidecar

StatsRecord = dict[str, Any]

# For each total in `tokens`, the key of a turn record that it adds up.
_TOKEN_SUMS = {
    "prompt_sum": "prompt_tokens_sum",
    "completion_sum": "completion_tokens",
    "cached_sum": "cached_tokens_sum",
    "cache_write_sum": "cache_write_tokens_sum",
    "reprefill_sum": "reprefill_tokens_sum",
    "reasoning_sum": "reasoning_tokens",
    "cost_sum": "cost",
    "decode_ms_sum": "decode_ms",
    "decode_tokens_sum": "decode_tokens",
}
_SUMMED = (*_TOKEN_SUMS.values(), "iterations", "gen_ms", "retries", "cuts", "capped")
# Facts about the session as a whole, which are stored rather than added up.
_FACTS = (
    "context",
    "memory_index",
    "profile",
    "profile_source",
    "served_model",
    "served_model_for",
)


def number(row: Mapping[str, Any], key: str) -> Any:
    """Read a number from a record. A missing or damaged field counts as 0."""
    value = row.get(key)
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else 0


def per_second(tokens: float, milliseconds: float) -> float | None:
    return round(tokens * 1000 / milliseconds, 1) if tokens and milliseconds else None


class Analytics:
    def __init__(self, sidecar: Sidecar) -> None:
        self._id, self._path = sidecar.id, sidecar.path / "analytics.json"
        self._saved = saved = read_json_object(self._path)
        self.facts: StatsRecord = {key: saved.get(key) for key in _FACTS}
        # Model calls between turns, such as recaps, with the keys of a turn record.
        self.side_calls: StatsRecord = (
            saved["side_calls"] if isinstance(saved.get("side_calls"), dict) else {}
        )
        self._started_at = saved.get("started_at")
        self._active_at = saved.get("last_activity_at")
        self._sums: defaultdict[str, Any] = defaultdict(int)
        self._by_tool: Counter[str] = Counter()
        self._token_sources: set[str] = set()
        self._last_timed: StatsRecord = {}
        # Records are encoded once, so that a save costs little however many there are.
        self._turns: list[bytes] = []
        self._tools: list[bytes] = []
        for key, add in (("turn_records", self.add_turn), ("tool_records", self.add_tool)):
            rows = saved.pop(key, None)
            for row in rows if isinstance(rows, list) else ():
                if isinstance(row, dict):
                    add(row)

    def add_turn(self, row: StatsRecord) -> None:
        self._turns.append(_line(row))
        for key in _SUMMED:
            self._sums[key] += number(row, key)
        if row.get("status") == "canceled":
            self._sums["cancellations"] += 1
        if row.get("token_source"):
            self._token_sources.add(str(row["token_source"]))
        if number(row, "decode_tps"):
            self._last_timed = row
        self._started_at = self._started_at or row.get("started_at")
        self._active_at = row.get("completed_at") or self._active_at

    def add_tool(self, row: StatsRecord) -> None:
        self._tools.append(_line(row))
        self._by_tool[str(row.get("tool"))] += 1
        if row.get("status") in ("error", "blocked"):
            self._sums["tool_errors"] += 1

    def totals(self, active: StatsRecord | None = None) -> StatsRecord:
        """Return everything but the records. `active` is the running turn's record so far."""
        unfinished = (self.side_calls, active or {})
        sums = {
            key: self._sums[key] + sum(number(row, key) for row in unfinished) for key in _SUMMED
        }
        sources = self._token_sources | {str(row.get("token_source") or "") for row in unfinished}
        sources.discard("")
        last = active if active and active.get("decode_tps") else self._last_timed
        tokens = {total: sums[key] for total, key in _TOKEN_SUMS.items()} | {
            "cost_sum": round(sums["cost"], 8),
            "avg_decode_tps": per_second(sums["decode_tokens"], sums["decode_ms"]),
            "last_decode_tps": number(last, "decode_tps") or None,
            "last_prefill_tps": number(last, "prefill_tps") or None,
            "tps_source": last.get("tps_source"),
            "source": "mixed" if len(sources) > 1 else next(iter(sources), None),
        }
        seconds = epoch(self._active_at) - epoch(self._started_at) if self._started_at else 0
        return {
            "session_id": self._id,
            "turns": len(self._turns),
            "cancellations": self._sums["cancellations"],
            "tokens": tokens,
            **self.facts,
            "tool_calls_total": self._by_tool.total(),
            "tool_calls_by_tool": dict(self._by_tool.most_common()),
            "tool_errors": self._sums["tool_errors"],
            "iterations_total": sums["iterations"],
            "gen_latency_ms": sums["gen_ms"],
            **{key: sums[key] for key in ("retries", "cuts", "capped")},
            "started_at": self._started_at,
            "last_activity_at": self._active_at,
            "session_duration_ms": max(round(seconds * 1000), 0),
            **({"side_calls": self.side_calls} if self.side_calls else {}),
        }

    def save(self) -> None:
        """Save without syncing, and ignore failures: statistics must not slow or fail a turn."""
        with suppress(StorageError):
            write_atomic(self._path, self.render(), sync=False)

    def render(self) -> Iterator[bytes]:
        """Yield the file's bytes, with each record on one line."""
        idle: StatsRecord = {"active_turn": None, "active_tools": []}
        ours = self.totals() | idle
        unknown = {key: value for key, value in self._saved.items() if key not in ours}
        yield to_json(ours | unknown, indent=2).removesuffix("\n}").encode()
        for key, lines in (("turn_records", self._turns), ("tool_records", self._tools)):
            yield f',\n  "{key}": ['.encode() + b",".join(lines) + (b"\n  ]" if lines else b"]")
        yield b"\n}\n"


def _line(row: StatsRecord) -> bytes:
    return b"\n    " + to_json(row).encode()
