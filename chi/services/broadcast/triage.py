"""Asking a model whether a note concerns a session. Anything but a clear no delivers it."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Sequence
from contextlib import aclosing
from typing import NamedTuple

from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import read_text
from chi.core.text import one_line
from chi.models.calls.pool import ModelPool
from chi.models.calls.side_call import ask_model
from chi.models.types import ChatMessage, Model, Reply, Request
from chi.window.tokens import clip

_NOTE_CHARS = 2000
_SCHEMA = {
    "type": "object",
    "properties": {"related": {"enum": ["yes", "no"]}},
    "required": ["related"],
    "additionalProperties": False,
}


class Verdict(NamedTuple):
    delivers: bool
    reason: str
    # What decided: all, tag, project, model, unchecked or owner.
    by: str
    # The model's probability of yes, if its server reports one.
    p: float | None = None


async def triage(config: Config, ref: ModelRef, note: str, cards: Sequence[str]) -> list[Verdict]:
    """Return a verdict for each session's card, all within `broadcast.triage_deadline`."""
    seconds = config.number("broadcast.triage_deadline")
    turns = asyncio.Semaphore(config.integer("broadcast.triage_parallel"))
    deadline = asyncio.get_running_loop().time() + seconds

    async def judge(model: Model, card: str) -> Verdict:
        try:
            async with asyncio.timeout_at(deadline), turns:
                reply = await ask_model(model, question(note, card), lambda _: None)
        except TimeoutError:
            return _unchecked(f"no verdict in {seconds:g} s")
        except ChiError as error:
            return _unchecked(one_line(str(error), 100))
        return verdict_in(reply, config.number("broadcast.threshold"))

    async with aclosing(ModelPool(lambda: config)) as pool:
        return await asyncio.gather(*(judge(pool.get(ref), card) for card in cards))


def question(note: str, card: str) -> Request:
    """Build the request.

    The note comes first, so that the server reads it once for all sessions.
    """
    system, ask = read_text(paths.bundled("share") / "prompts/triage.md").strip().split("\n\n")
    text = f"Note:\n{clip(note, _NOTE_CHARS)}\n\nSession:\n{card}\n\n{ask}"
    sampling = {"temperature": 0, "logprobs": True, "top_logprobs": 10}
    messages = [ChatMessage("user", text)]
    return Request(
        system, messages, thinking="off", max_tokens=24, sampling=sampling, schema=_SCHEMA
    )


def verdict_in(reply: Reply, threshold: float) -> Verdict:
    said = set(re.findall(r"\b(yes|no)\b", reply.text.lower()))
    if len(said) != 1:
        return _unchecked("the model's answer was unclear")
    p = _probability_of_yes(reply)
    delivers = "yes" in said if p is None else p >= threshold
    reason = "the model finds it " + ("related" if delivers else "unrelated")
    return Verdict(delivers, reason if p is None else f"{reason} (p {p:.2f})", "model", p)


def _probability_of_yes(reply: Reply) -> float | None:
    for chosen, odds in reply.token_odds:
        if _word(chosen) in ("yes", "no"):
            yes, no = (
                sum(
                    math.exp(min(value, 0)) for token, value in odds.items() if _word(token) == word
                )
                for word in ("yes", "no")
            )
            return round(yes / (yes + no), 3) if yes + no else None
    return None


def _word(token: str) -> str:
    return token.strip(' "\n').lower()


def _unchecked(why: str) -> Verdict:
    return Verdict(True, f"unchecked: {why}", "unchecked")
