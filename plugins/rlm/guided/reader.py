"""What guided mode asks of a leaf, and how its reply is checked against what it was shown."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

from .. import prompts
from ..context.terms import stems
from ..models import Form
from ..nodes import Node
from . import english
from .passages import Passage
from .words import Word, words_of

Leaf = Callable[[str, Node, Form], Awaitable[str]]
# A text, a question, and the node that the leaf hangs from.
Ask = Callable[[str, str, Node], Awaitable[str]]
_SHORT_TOKENS, _LONG_TOKENS = 80, 400
# Of the words that an answer adds to its question, the share that its source must have.
_GROUNDED = 0.6
_NO_ANSWER = (
    r"(?i)\W*(?:unknown|none|null|n/?a|nothing|not (?:found|known|stated|specified|mentioned)"
    r"|.*\b(?:text|passage|notes?) (?:does|do)(?: not|n't) .*|no information.*)?\W*"
)


def _schema(answer: dict[str, Any]) -> dict[str, Any]:
    closed = {"required": ["answer"], "additionalProperties": False}
    return {"type": "object", "properties": {"answer": answer}, **closed}


_TEXT = _schema({"type": "string"})
_YES_OR_NO = _schema({"type": "string", "enum": ["yes", "no"]})
_VERDICT = _schema({"type": "string", "enum": ["yes", "no", "unknown"]})


class Reader:
    """Leaves of one kind start with the same words, which a server then reads only once."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf

    async def extract(self, text: str, question: str, parent: Node) -> str:
        """A few of the text's words; empty if it doesn't say."""
        return await self._ask("extract", _TEXT, _SHORT_TOKENS, text, question, parent)

    async def explain(self, text: str, question: str, parent: Node) -> str:
        return await self._ask("explain", _TEXT, _LONG_TOKENS, text, question, parent)

    async def note(self, text: str, task: str, parent: Node) -> str:
        """On one part of the whole input, or on other notes."""
        return await self._ask("note", _TEXT, _LONG_TOKENS, text, task, parent)

    async def judge(self, text: str, question: str, parent: Node) -> str:
        """`yes`, `no`, or empty."""
        return _verdict(await self._ask("judge", _VERDICT, _SHORT_TOKENS, text, question, parent))

    async def counts(self, line: str, question: str, parent: Node) -> bool:
        """Whether the line is one of those that a count or a list is after."""
        said = await self._ask("count", _YES_OR_NO, _SHORT_TOKENS, line, question, parent)
        return _verdict(said) == "yes"

    async def _ask(
        self, kind: str, schema: dict[str, Any], tokens: int, text: str, question: str, parent: Node
    ) -> str:
        form = Form(*_prefix(kind), schema, tokens, about=text)
        reply = await self._leaf(f"Text:\n{text}\n\nQuestion: {question}", parent, form)
        said = _answer_in(reply).strip()
        return "" if re.fullmatch(_NO_ANSWER, said) else said


@cache
def _prefix(kind: str) -> tuple[str, list[tuple[str, str]]]:
    """Its instructions, and its worked examples. Without those, a small model says "unknown"."""
    system, *examples = prompts.text(kind).split("\n\n---\n")
    pairs = (example.split("\nAnswer: ") for example in examples)
    return system, [(prompt, json.dumps({"answer": answer})) for prompt, answer in pairs]


def _verdict(said: str) -> str:
    found = re.match(r"\W*(yes|no)\b", said.lower())
    return found[1] if found else ""


def _answer_in(reply: str) -> str:
    """A server without structured output may send JSON in a fence, or prose; any may cut it."""
    if not (found := re.search(r'"answer"\s*:\s*(?:"((?:[^"\\]|\\.)*)|([^,}]*))', reply)):
        return reply
    try:
        return str(json.loads(f'"{found[1]}"', strict=False) if found[2] is None else found[2])
    except ValueError:
        return found[1]


def news(answer: str, question: str) -> list[Word]:
    """The words that an answer adds to its question."""
    asked = set(stems([question])[0])
    return [word for word in words_of(answer) if not asked.issuperset(word.stems)]


def closest(words: Sequence[Word], passages: Sequence[Passage]) -> list[Passage]:
    """The fewest passages that have as many of the words as can be had."""
    missing, chosen = list(words), []
    while missing and passages:
        best = max(passages, key=lambda passage: sum(passage.has(w.stems) for w in missing))
        if (left := [word for word in missing if not best.has(word.stems)]) == missing:
            break
        missing = left
        chosen.append(best)
    return chosen


def support(
    words: Sequence[Word], passages: Sequence[Passage], least: float = _GROUNDED
) -> list[Passage]:
    """The closest passages; or none, if they lack a name, a number or many other words."""
    chosen = closest(words, passages)
    missing = [word for word in words if not any(one.has(word.stems) for one in chosen)]
    lacking = any(word.is_name for word in missing) or len(missing) > (1 - least) * len(words)
    return [] if lacking else chosen


def fits(answer: str, question: str) -> bool:
    return all(needed.search(answer) for asks, needed in english.EXPECTED if asks.search(question))
