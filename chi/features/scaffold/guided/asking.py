"""Narrow questions to the model, outside the conversation.

Each kind of question has a prompt in `share/prompts/guided/`: an instruction, then worked examples.
That part never changes, so a local server reads it once.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from chi.core import paths
from chi.features.scaffold.guided.steps import GiveUpError
from chi.memory.scopes import read_small
from chi.models.calls.side_call import ask_model
from chi.models.loose_json import parse
from chi.models.types import ChatMessage, Reply, Request
from chi.runtime import Runtime

_COMMAND_TOKENS = 16


@cache
def _prompt(name: str) -> tuple[str, tuple[ChatMessage, ...]]:
    text = read_small(paths.bundled("share") / "prompts" / "guided" / f"{name}.md")
    system, *parts = re.split(r"(?m)^(user|assistant):[ \n]", text)
    examples = map(ChatMessage, parts[::2], map(str.strip, parts[1::2]))
    return system.strip(), tuple(examples)


class Asker:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def line(self, prompt: str, question: str, max_tokens: int = 24) -> str:
        reply = await self._send(self._request(prompt, question, max_tokens))
        return reply.text.strip().partition("\n")[0].strip("` ")

    async def command(self, prompt: str, question: str, names: Sequence[str]) -> tuple[str, str]:
        """One of `names`, and the rest of the line that the model writes after it."""
        request = self._request(prompt, question, _COMMAND_TOKENS)
        if (await self._runtime.models.get().info()).takes_grammar:
            request = replace(request, grammar=f'root ::= ({_alternatives(names)}) (" " [^\\n]*)?')
        line = (await self._send(request)).text.strip().partition("\n")[0].strip("` ")
        name, _, rest = line.partition(" ")
        if name not in names:
            name, rest = await self.choose(prompt, question, names), line
        return name, rest.strip("'\" ")

    async def choose(
        self, prompt: str, question: str, options: Sequence[str], temperature: float = 0
    ) -> str:
        """One of `options`; the first, if a server that can't be held to them gives another."""
        return await self._one_of(prompt, question, options, temperature) or options[0]

    async def copied(self, prompt: str, question: str, excerpts: Sequence[str]) -> str:
        """One of these parts of the user's message. It goes into a file, so none is a default."""
        if excerpts and (excerpt := await self._one_of(prompt, question, excerpts, 0)):
            return excerpt
        raise GiveUpError("the model didn't find the value in the message; put it in quotes")

    async def _one_of(
        self, prompt: str, question: str, options: Sequence[str], temperature: float
    ) -> str:
        if len(options := list(dict.fromkeys(options))) == 1:
            return options[0]
        request = self._request(prompt, question, max(map(len, options)) + 4, temperature)
        if (await self._runtime.models.get().info()).takes_grammar:
            request = replace(request, grammar=f"root ::= {_alternatives(options)}")
        else:
            request = replace(request, schema={"type": "string", "enum": options})
        text = (await self._send(request)).text.strip()
        said = text if text in options else str(parse(text, otherwise=text))
        return max((each for each in options if said.startswith(each)), key=len, default="")

    async def text(
        self, prompt: str, question: str, max_tokens: int, temperature: float = 0
    ) -> str:
        return (await self._send(self._request(prompt, question, max_tokens, temperature))).text

    async def block(
        self,
        prompt: str,
        question: str,
        max_tokens: int,
        temperature: float = 0,
    ) -> list[str] | None:
        """The lines of the reply's code block. None if it was cut off."""
        request = self._request(prompt, question, max_tokens, temperature)
        if (await self._runtime.models.get().info()).takes_grammar:
            request = replace(request, grammar=_ONE_BLOCK)
        reply = await self._send(request)
        if found := re.search(r"(?ms)^ *```[^\n]*\n(.*?)^ *```", reply.text):
            return found[1].splitlines()
        return reply.text.strip("\n").splitlines() if reply.finish == "stop" else None

    async def replacement(self, prompt: str, question: str, line: str, temperature: float) -> str:
        """What the model would put in place of `line`; empty if it gives nothing.

        Asked for a whole function, a weak model often copies it. A diff has to differ.
        """
        request = self._request(prompt, f"{question}\n- {line}", len(line) + 30, temperature)
        if (await self._runtime.models.get().info()).takes_grammar:
            request = replace(request, grammar='root ::= "+ " [^\\n]+')
        reply = await self._send(request)
        found = re.search(r"(?m)^\+(.+)", reply.text)
        return found[1].strip() if found and reply.finish == "stop" else ""

    def _request(
        self, prompt: str, question: str, max_tokens: int, temperature: float = 0
    ) -> Request:
        system, examples = _prompt(prompt)
        return Request(
            system,
            [*examples, ChatMessage("user", self._runtime.session.mask(question))],
            fixed_messages=len(examples),
            thinking="off",
            max_tokens=max_tokens,
            sampling={"temperature": temperature},
        )

    async def _send(self, request: Request) -> Reply:
        return await ask_model(self._runtime.models.get(), request, self._runtime.bus.emit)


# A code block with nothing before or after it, since every word costs a slow model time.
# The closing fence and its line breaks may be one token, which must be allowed whole.
_ONE_BLOCK = r"""root ::= "```" [a-z]{0,12} "\n" line* "```" "\n"{0,2}
line ::= " "* ("`"{0,2} [^` \n] [^\n]*)? "\n"
"""


def _alternatives(options: Sequence[str]) -> str:
    return " | ".join(json.dumps(option, ensure_ascii=False) for option in dict.fromkeys(options))


def fenced(lines: Sequence[str]) -> str:
    return "\n".join(["```", *lines, "```"])
