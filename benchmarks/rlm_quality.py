"""How often `chi rlm` is right on 1,000 windows of real text, beside two simpler ways to ask.

    python -m benchmarks.rlm_quality --model embedded:tiny [--half tuning] [FLAGS OF chi rlm]

It uses your config.yml, and spends real tokens. Look at the tuning half to improve anything, and
at the reporting half only to report.
"""

import argparse
import asyncio
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.rlm_corpus import HALVES, Case, cases, plant
from chi.plugin import Context, standalone

WAYS = ("rlm", "search", "cut")
_INSTRUCTIONS = 'Answer the question from the text, briefly. If it does not say, reply "unknown".'
_REPLY_TOKENS = 64
_LINES_PASTED = 10


class Attempt(NamedTuple):
    text: str
    # Prompt tokens that no cache served.
    tokens_read: int


class Ways:
    def __init__(
        self, ctx: Context, files: dict[str, str], window: int, command: list[str]
    ) -> None:
        self._ctx, self._command = ctx, command
        # Code has a little over three characters to a token.
        self._start = "\n".join(files.values())[: (window - 4 * _REPLY_TOKENS) * 3]
        self._files = files

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect(":memory:")
        db.execute("CREATE VIRTUAL TABLE lines USING fts5(text, tokenize = porter)")
        lines = (line.strip() for text in self._files.values() for line in text.split("\n"))
        db.executemany("INSERT INTO lines VALUES (?)", ((line,) for line in lines if line))
        return db

    async def rlm(self, question: str) -> Attempt:
        command = [*self._command, "-m", question]
        done = await asyncio.to_thread(subprocess.run, command, stdout=subprocess.PIPE, text=True)
        if not done.stdout:
            sys.exit(done.returncode)
        outcome = json.loads(done.stdout)
        return Attempt(outcome["text"] * (outcome["status"] == "answered"), outcome["tokens_read"])

    async def search(self, question: str) -> Attempt:
        """The best lines of one search, pasted into one prompt."""
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        query = "SELECT text FROM lines WHERE lines MATCH ? ORDER BY rank LIMIT ?"
        best = self._db.execute(query, (words, _LINES_PASTED))
        return await self._ask("\n".join(line[:300] for (line,) in best), question)

    async def cut(self, question: str) -> Attempt:
        """As much of the input as the window holds."""
        return await self._ask(self._start, question)

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    async def _ask(self, text: str, question: str) -> Attempt:
        reply = await self._ctx.ask_model(
            f"Text:\n{text}\n\nQuestion: {question}",
            system=_INSTRUCTIONS,
            max_tokens=_REPLY_TOKENS,
            sampling={"temperature": 0},
        )
        return Attempt(reply, (reply.prompt_tokens or 0) - (reply.cached_tokens or 0))


async def score(name: str, way: Callable[[str], Awaitable[Attempt]], asked: list[Case]) -> str:
    """A row of the table. Each attempt is told on stderr."""
    right: dict[str, list[bool]] = {}
    read = []
    for case in asked:
        attempt = await way(case.question)
        right.setdefault(case.kind, []).append(passed := case.is_right(attempt.text))
        read += [attempt.tokens_read] * (case.kind == "single")
        said = attempt.text.strip().partition("\n")[0][:100]
        print(name, "right" if passed else "WRONG", case.question, "→", said, file=sys.stderr)
    right["all"] = [passed for kind in right.values() for passed in kind]
    counts = ", ".join(f"{kind} {sum(marks)}/{len(marks)}" for kind, marks in right.items())
    tokens = (
        f"; a single fact read {statistics.median(read):,.0f} tokens, at most {max(read):,}"
        if read
        else ""
    )
    return f"{name}: {counts}{tokens}"


async def measure(options: argparse.Namespace, flags: list[str], folder: Path) -> None:
    asked = [case for case in cases() if case.half == options.half]
    asked = [case for case in asked if case.kind in (options.kind or [case.kind])]
    command = [str(Path(sys.executable).with_name("chi")), "rlm", str(folder), "--format=json"]
    command += ["--set=enable_memory=false", "--model", options.model, *flags]
    async with standalone("rlm", model=options.model) as ctx:
        window = (await ctx.model_info()).window_tokens
        files = plant(folder, options.windows * window * 4)
        print(f"{sum(map(len, files.values())):,} characters; a window of {window:,} tokens")
        with closing(Ways(ctx, files, window, command)) as ways:
            for name in options.way or WAYS:
                print(await score(name, getattr(ways, name), asked), flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__.partition("\n")[0],
        epilog="Other flags go to `chi rlm`.",
        allow_abbrev=False,
    )
    parser.add_argument("--model", required=True)
    parser.add_argument("--half", choices=HALVES, default="reporting")
    parser.add_argument("--way", choices=WAYS, action="append", help="default: all")
    kinds = list(dict.fromkeys(case.kind for case in cases()))
    parser.add_argument("--kind", choices=kinds, action="append", help="default: all")
    parser.add_argument("--windows", type=int, default=1000, help="the input's size")
    options, flags = parser.parse_known_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options, flags, Path(folder)))


if __name__ == "__main__":
    main()
