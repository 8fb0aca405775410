"""The narrow questions that guided mode puts to a model, one at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

from .. import prompts
from ..models import Form
from ..nodes import Node

Leaf = Callable[[str, Node, Form], Awaitable[str]]
_CHOICE_TOKENS, _QUERY_TOKENS, _NOTE_TOKENS = 60, 300, 400
_MAX_LABELS = 12
# The prompts ask for `unknown`, and models put it in their own words.
_NO_ANSWER = (
    r"(?is)\W*(?:unknown|none|null|n/?a|nothing)?\W*|.*\"unknown\b.*|.*\b(?:is|are) unknown\W*"
    r"|.*\b(?:text|passages?|code)\b[\w ]* (?:does|do)(?: not|n't) (?:\w+ly )?"
    r"(?:say|provide|mention|specify|contain|state|give|include).*"
    r"|.*\bnot (?:\w+ly )?(?:stated|specified|mentioned|provided) in the\b.*"
    r"|(?:there is )?no information.*"
)
_LEAD_IN = r"^According to the (?:text|code)[\w ]*, (?=[a-z]+ |\W|[A-Z\d])(.)"


class ModelReader:
    """Questions of one kind start with the same words, which a server then reads only once."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf

    async def choose(self, kind: str, prompt: str, options: Sequence[str], node: Node) -> str:
        answer = {"type": "string", "enum": list(options)}
        return _option_in(await self._json(kind, prompt, answer, _CHOICE_TOKENS, node), options)

    async def way(
        self, kind: str, question: str, options: Sequence[str], node: Node
    ) -> tuple[str, str]:
        """One of the options, and what the model says that the question asks for.

        The description comes first in the reply, since a small model then chooses far better.
        """
        fields = {
            "asks_for": {"type": "string", "maxLength": 30},
            "answer": {"type": "string", "enum": list(options)},
        }
        form = Form(*_prefix(kind), _object_of(fields), _CHOICE_TOKENS, exact=True)
        reply = await self._leaf(question, node, form)
        return _option_in(_field_in(reply, "answer"), options), str(_field_in(reply, "asks_for"))

    async def selects_by(self, question: str, options: Sequence[str], node: Node) -> str:
        """Which of the options describes how a question picks its rows."""
        fields = {
            "selects_by": {"type": "string", "enum": list(options)},
            "answer": {"type": "string", "enum": ["match", "judge"]},
        }
        form = Form(*_prefix("way-rows"), _object_of(fields), _CHOICE_TOKENS, exact=True)
        return str(_field_in(await self._leaf(question, node, form), "selects_by"))

    async def answer(self, text: str, question: str, tokens: int, node: Node) -> str:
        """Empty if the text doesn't say. A small model reads worse when it must write JSON."""
        prompt = prompts.text("answer", text=text, question=question)
        said = await self._leaf(prompt, node, Form(most_tokens=tokens, about=text, exact=True))
        if re.fullmatch(_NO_ANSWER, said.strip()):
            return ""
        return re.sub(_LEAD_IN, lambda found: found[1].upper(), said.strip())

    async def note(self, text: str, task: str, node: Node) -> str:
        """On one part of the whole input, or on other notes."""
        said = await self.text("note", f"Text:\n{text}\n\nQuestion: {task}", node, _NOTE_TOKENS)
        return "" if re.fullmatch(_NO_ANSWER, said) else said

    async def text(self, kind: str, prompt: str, node: Node, tokens: int = _CHOICE_TOKENS) -> str:
        return str(await self._json(kind, prompt, {"type": "string"}, tokens, node)).strip()

    async def labels(self, question: str, node: Node) -> list[str]:
        label = {"type": "string", "minLength": 1, "maxLength": 40}
        schema = {"type": "array", "items": label, "minItems": 2, "maxItems": _MAX_LABELS}
        said = await self._json("labels", question, schema, _QUERY_TOKENS, node)
        found = said if isinstance(said, list) else re.findall(r'"([^"]+)"', str(said))
        return list(dict.fromkeys(str(label).strip() for label in found))[:_MAX_LABELS]

    async def query(self, kind: str, prompt: str, grammar: str | None, node: Node) -> str:
        form = Form(*_prefix(kind), None, _QUERY_TOKENS, "writing SQL", exact=True, grammar=grammar)
        reply = await self._leaf(prompt, node, form)
        fenced = re.search(r"```(?:sql)?(.*?)(?:```|$)", reply, re.DOTALL | re.IGNORECASE)
        return (fenced[1] if fenced else reply).strip().rstrip(";").strip()

    async def _json(
        self, kind: str, prompt: str, answer: dict[str, Any], tokens: int, node: Node
    ) -> Any:
        form = Form(*_prefix(kind), _object_of({"answer": answer}), tokens, exact=True)
        return _field_in(await self._leaf(prompt, node, form), "answer")


def _option_in(said: Any, options: Sequence[str]) -> str:
    """A reply that names none of the options stands for the first."""
    longest_first = sorted(options, key=len, reverse=True)
    return next((option for option in longest_first if option in str(said)), options[0])


def _object_of(fields: dict[str, Any]) -> dict[str, Any]:
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


@cache
def _prefix(kind: str) -> tuple[str, list[tuple[str, str]]]:
    """A file's instructions, and the worked examples below them."""
    system, *examples = prompts.text(kind).split("\n\n---\n")
    parts = (example.rpartition("\nReply: ") for example in examples)
    return system, [(prompt, reply) for prompt, _, reply in parts]


def _field_in(reply: str, name: str) -> Any:
    """A server without structured output may send JSON in a fence, or prose; any may cut it."""
    if not (key := re.search(rf'"{name}"\s*:\s*', reply)):
        return reply
    value = reply[key.end() :]
    for ending in ("", '"'):
        try:
            return json.JSONDecoder(strict=False).raw_decode(value + ending)[0]
        except ValueError:
            continue
    return value.strip('"')
