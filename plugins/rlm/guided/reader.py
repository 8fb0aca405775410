"""The narrow questions that guided mode puts to a model, one at a time."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from .. import prompts
from ..branch import Branch
from ..models import Form
from ..nodes import Node

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[["ModelReader", Item], Awaitable[Result]]
_CHOICE_TOKENS, _QUERY_TOKENS, _NOTE_TOKENS = 60, 300, 400
_MAX_LABELS, _QUESTION_CHARS = 12, 300
# The prompts ask for `unknown`, and models put it in their own words.
_NO_ANSWER = (
    r"(?is)\W*(?:unknown|none|null|n/?a|nothing)?\W*|.*\"unknown\b.*|.*\b(?:is|are) unknown\W*"
    r"|.*\b(?:text|passages?|code)\b[\w ]* (?:does|do)(?: not|n't) (?:\w+ly )?"
    r"(?:say|provide|mention|specify|contain|state|give|include).*"
    r"|.*\bnot (?:\w+ly )?(?:stated|specified|mentioned|provided) in the\b.*"
    r"|(?:there is )?no information.*"
)
_LEAD_IN = r"^According to the (?:text|code)[\w ]*, (?=[a-z]+ |\W|[A-Z\d])(.)"


class ModelReader(NamedTuple):
    """Questions of one kind start with the same words, which a server then reads only once."""

    branch: Branch
    # Its calls appear under this node of the progress tree.
    node: Node

    async def choose(self, kind: str, prompt: str, options: Sequence[str]) -> str:
        reply = await self._json(kind, prompt, answer={"type": "string", "enum": list(options)})
        return _option_in(reply, options)

    async def way(self, kind: str, question: str, options: Sequence[str]) -> tuple[str, str]:
        """One of the options, and what the model says that the question asks for.

        The description comes first in the reply, since a small model then chooses far better.
        """
        asks_for = {"type": "string", "maxLength": 30}
        answer = {"type": "string", "enum": list(options)}
        reply = await self._json(kind, question, asks_for=asks_for, answer=answer)
        return _option_in(reply, options), str(_field_in(reply, "asks_for"))

    async def answer(self, text: str, question: str, tokens: int) -> str:
        """Empty if the text doesn't say. A small model reads worse when it must write JSON."""
        prompt = prompts.text("answer", text=text, question=question)
        said = await self._ask(prompt, Form(most_tokens=tokens, about=text))
        plain = re.sub(_LEAD_IN, lambda found: found[1].upper(), said)
        return "" if re.fullmatch(_NO_ANSWER, said) else plain

    async def note(self, text: str, task: str) -> str:
        """On one part of the whole input, or on other notes."""
        said = await self.text("note", f"Text:\n{text}\n\nQuestion: {task}", _NOTE_TOKENS)
        return "" if re.fullmatch(_NO_ANSWER, said) else said

    async def text(self, kind: str, prompt: str, tokens: int = _CHOICE_TOKENS) -> str:
        reply = await self._json(kind, prompt, tokens, answer={"type": "string"})
        return str(_field_in(reply, "answer")).strip()

    async def labels(self, question: str) -> list[str]:
        label = {"type": "string", "minLength": 1, "maxLength": 40}
        schema = {"type": "array", "items": label, "minItems": 2, "maxItems": _MAX_LABELS}
        reply = await self._json("labels", question, _QUERY_TOKENS, answer=schema)
        said = _field_in(reply, "answer")
        found = said if isinstance(said, list) else re.findall(r'"([^"]+)"', str(said))
        return list(dict.fromkeys(str(label).strip() for label in found))[:_MAX_LABELS]

    async def query(self, kind: str, lines: list[str], question: str) -> str:
        form = Form(*_prefix(kind), most_tokens=_QUERY_TOKENS, about="writing SQL")
        reply = await self._ask("\n".join([*lines, f"Question: {question}"]), form)
        fenced = re.search(r"```(?:sql)?(.*?)(?:```|$)", reply, re.DOTALL | re.IGNORECASE)
        return (fenced[1] if fenced else reply).strip().rstrip(";").strip()

    async def question_odds(self, table: str, sql: str, question: str, model: str) -> float | None:
        """The log of the chance that the model would give this question as the query's comment.

        A weak model reads a query better than it writes one. The examples are numbered because
        llama.cpp gives no odds for tokens that it copies from a like place in the prompt.
        """
        prompt = prompts.text("sql-comment", table=table, sql=sql)
        text = f" {question[:_QUESTION_CHARS]}\n\n"
        with Node(self.node, "llm", "weighing a query", model):
            return await self.branch.tree.engine.ctx.log_likelihood(prompt, text, model=model)

    async def read_each(
        self, about: str, items: Iterable[Item], total: int, work: Work[Item, Result]
    ) -> list[Result]:
        """Return what `work` gives for each item, in order. Only a few are in memory at a time."""
        results: dict[int, Result] = {}
        waiting, began = enumerate(items), time.monotonic()

        async def take_turns() -> None:
            for at, item in waiting:
                results[at] = await work(self._replace(node=node), item)
                left = (time.monotonic() - began) / len(results) * (total - len(results))
                estimate = f", {left / 60:.0f} min left" if left > 60 else ""
                node.show(f"{len(results)} of {total}{estimate}")

        with Node(self.node, "batch", about) as node:
            node.show(f"0 of {total}")
            at_once = self.branch.tree.engine.settings.max_concurrent_subcalls
            workers = [asyncio.create_task(take_turns()) for _ in range(at_once)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
        return [results[at] for at in sorted(results)]

    async def _json(
        self, kind: str, prompt: str, tokens: int = _CHOICE_TOKENS, **fields: dict[str, Any]
    ) -> str:
        """Ask for an object, with the schema of each of its fields."""
        closed = {"required": list(fields), "additionalProperties": False}
        schema = {"type": "object", "properties": fields, **closed}
        return await self._ask(prompt, Form(*_prefix(kind), schema, tokens))

    async def _ask(self, prompt: str, form: Form) -> str:
        return (await self.branch.leaf(prompt, None, self.node, form._replace(exact=True))).strip()


def _option_in(reply: str, options: Sequence[str]) -> str:
    """A reply that names none of the options stands for the first."""
    said, longest_first = str(_field_in(reply, "answer")), sorted(options, key=len, reverse=True)
    return next((option for option in longest_first if option in said), options[0])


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
