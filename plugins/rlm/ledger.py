"""Tracks sub-calls, so that none is paid for twice and no task recurses into itself.

A wrong answer costs more than a repeated call. So leaves match only byte for byte, and a child
matches only one over the same context whose task says the same with words added or dropped.
"""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from chi.plugin.helpers import one_line

_SHARE_SECONDS = 600
_LIVE_SHOWN, _DONE_SHOWN, _CLAIMS_KEPT, _ROWS_LISTED = 8, 6, 4000, 50
_NEAR, _NEAR_ON_SAME_PATHS = 0.8, 0.7
_BOILERPLATE = (
    r"(?i)\b(?:do not|don't|never) (?:edit|modify|change)(?: (?:any )?(?:files?|code)| anything)?"
    r"(?=[.!]|$)|\bno edits(?=[.!]|$)|(?:^|(?<=[.!] ))read[- ]only(?=[.!]|$)"
)
# A quotation is one word.
_WORD = r"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)|\S+"""
_QUALIFIER = "not|no|never|non|none|without|except|excluding|only|unless|nor|neither"


class Brief(NamedTuple):
    """A child's task, with the context and paths that it covers."""

    task: str
    context: str
    paths: tuple[str, ...]
    words: tuple[str, ...]

    @classmethod
    def of(cls, task: str, context: str, paths: Iterable[str] = ()) -> Brief:
        found = re.findall(_WORD, re.sub(_BOILERPLATE, "", task.strip()))
        words = filter(None, (word.rstrip(".,;:!?") for word in found))
        # Case counts in names and quotations, and not in plain words.
        plain = (w.lower() if w.isalpha() and w.istitle() else w for w in words)
        return cls(task, context, tuple(sorted(paths)), tuple(plain))

    def resembles(self, other: Brief, threshold: float = _NEAR) -> bool:
        if self.context != other.context or _literals(self.words) != _literals(other.words):
            return False
        shorter, longer = sorted((self.words, other.words), key=len)
        rest = iter(longer)
        mine, theirs = set(self.words), set(other.words)
        shared_enough = len(mine & theirs) >= threshold * len(mine | theirs)
        return shared_enough and all(word in rest for word in shorter)


def _literals(words: tuple[str, ...]) -> list[str]:
    """Return the words that change a task's meaning: numbers, operators, names and negations."""
    return [w for w in words if re.fullmatch(_QUALIFIER, w) or not (w.isalpha() and w.islower())]


class Result(NamedTuple):
    text: str
    # True if the result is complete and depends on no error.
    sound: bool


@dataclass
class LedgerEntry:
    kind: str
    label: str
    model: str
    brief: Brief | None = None
    depth: int = 0
    # pending, running, done or error
    state: str = "pending"
    text: str = ""
    ended: asyncio.Event = field(default_factory=asyncio.Event)


Work = Callable[[LedgerEntry], Awaitable[Result]]


class Ledger:
    def __init__(self, enabled: Callable[[], bool]) -> None:
        self.echoes = 0
        self._enabled = enabled
        self._claims: dict[str, LedgerEntry] = {}

    def is_echo(self, asked: Brief | str, ancestors: Iterable[Brief]) -> bool:
        """Whether a call repeats the task of one of `ancestors`, the runs above it."""
        echo = self._enabled() and any(
            asked == above.task if isinstance(asked, str) else asked.resembles(above)
            for above in ancestors
        )
        if echo:
            self.echoes += 1
        return echo

    async def leaf(self, model: str, prompt: str, work: Work, system: str = "") -> str:
        key = _key("llm", model, system, prompt)
        if (earlier := self._claims.get(key)) and await self._succeeds(earlier):
            return earlier.text
        return await self._run(key, LedgerEntry("llm", one_line(prompt[:200], 60), model), work)

    async def child(self, model: str, brief: Brief, depth: int, work: Work) -> str:
        key = _key("rlm", model, brief.context, repr(brief.paths), repr(brief.words))

        def usable(claim: LedgerEntry) -> bool:
            # Wait only for runs at least as deep, which rules out a deadlock through the gates.
            return claim.state == "done" or (claim.state != "error" and claim.depth >= depth)

        if (same := self._claims.get(key)) and usable(same):
            if await self._succeeds(same):
                return same.text
        else:
            near = next(filter(usable, self._near(model, brief)), None)
            if near and await self._succeeds(near):
                return f"{near.text}\n\n[Shared from a nearly identical task: {near.label}]"
        claim = LedgerEntry("rlm", one_line(brief.task, 60), model, brief, depth)
        return await self._run(key, claim, work)

    def table(self) -> str:
        return self._listed(_ROWS_LISTED, _ROWS_LISTED) or "No claims yet. echo_rejected=0"

    def block(self) -> str:
        """List the claims for a run's prompt. The text is empty if there are none."""
        return self._listed(_LIVE_SHOWN, _DONE_SHOWN)

    def _listed(self, most_live: int, most_ended: int) -> str:
        live = [claim for claim in self._claims.values() if not claim.ended.is_set()]
        ended = [claim for claim in self._claims.values() if claim.ended.is_set()]
        if not (live or ended or self.echoes):
            return ""
        rows = [f"{c.state} {c.kind}: {c.label}" for c in live[:most_live] + ended[-most_ended:]]
        totals = f"Claims: {len(live)} live, {len(ended)} ended, echo_rejected={self.echoes}"
        return "\n".join([totals, *rows])

    def _near(self, model: str, brief: Brief) -> Iterable[LedgerEntry]:
        for claim in self._claims.values():
            if claim.brief and claim.model == model:
                same_paths = bool(brief.paths) and claim.brief.paths == brief.paths
                if brief.resembles(claim.brief, _NEAR_ON_SAME_PATHS if same_paths else _NEAR):
                    yield claim

    async def _succeeds(self, claim: LedgerEntry) -> bool:
        if not claim.ended.is_set():
            try:
                await asyncio.wait_for(claim.ended.wait(), _SHARE_SECONDS)
            except TimeoutError:
                return False
        return claim.state == "done"

    async def _run(self, key: str, claim: LedgerEntry, work: Work) -> str:
        if self._enabled():
            self._claims[key] = claim
            if len(self._claims) > _CLAIMS_KEPT:
                del self._claims[next(iter(self._claims))]
        result = Result("", sound=False)
        try:
            result = await work(claim)
            return result.text
        finally:
            claim.state, claim.text = ("done", result.text) if result.sound else ("error", "")
            claim.ended.set()


def _key(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()
