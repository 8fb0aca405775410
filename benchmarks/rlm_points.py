"""Fits the points by which guided mode chooses among a weak model's queries.

    python -m benchmarks.rlm_points --model embedded:tiny questions.jsonl

Each line of the file has a `file`, a `question` and `expected`, the values that a right answer
holds; `null` if the table can't answer. The model is asked each question, and every choice among
queries is kept. The points are then those of a logistic model of these choices, held close to the
present ones, which they replace in points.json. The points also decide which queries are found, so
run it twice after a new sign.
"""

import argparse
import asyncio
import json
import math
from collections import defaultdict
from contextlib import aclosing, chdir
from pathlib import Path
from unittest import mock

from benchmarks.rlm_corpus import Case, file_cases
from chi.plugin import standalone
from plugins.rlm import cli
from plugins.rlm.engine import RlmEngine
from plugins.rlm.guided import candidates, compute
from plugins.rlm.guided.computed import Computed
from plugins.rlm.guided.query_signs import Signs
from plugins.rlm.run import Run

# The options of one choice, each with whether it is right. The last is that no query is.
Choice = list[tuple[Signs, bool]]
_STEPS, _RATE = 150, 0.15
# How firmly a sign is held to its present points, or a new one to none.
_KEEPING, _SHRINKING = 15.0, 1.5
# A choice that the points can't explain may have a wrong label, so it stops counting.
_MISLABELLED = 0.003


def is_right(case: Case, computed: Computed) -> bool:
    """Stricter than the benchmark: a long list that merely holds the answer is wrong."""
    result, expected = computed.result, case.expected
    if expected is None:
        return False
    if expected in ([], [0]) and result.rows_matched == 0:
        return "GROUP" not in computed.sql
    is_comparison = len(result.rows) == 2 and isinstance(expected[0] if expected else 0, str)
    is_short = len(result.rows) <= len(expected) or is_comparison or len(expected) > 1
    return is_short and len(result.rows) <= 14 and case.is_right(computed.written)


def recording(case: Case, choices: list[Choice]):
    """While it is entered, each choice among queries is added to `choices`."""

    def chances(ranked, none_right):
        options = [(dict(one.signs), is_right(case, one.computed)) for one in ranked]
        is_missed = not any(right for _, right in options)
        choices.append([*options, (none_right | candidates.NONE_RIGHT, is_missed)])
        return candidates.chances(ranked, none_right)

    return mock.patch.object(compute, "chances", chances)


def fitted(choices: list[Choice]) -> Signs:
    """By gradient descent with Adam's steps, on the log of the chance of a right option."""
    sparse = [[([p for p in signs.items() if p[1]], ok) for signs, ok in one] for one in choices]
    present = candidates.POINTS
    points = {name: 0.0 for one in sparse for signs, _ in one for name, _ in signs} | present
    mean, spread = defaultdict(float), defaultdict(float)
    for step in range(1, _STEPS + 1):
        slope = {
            name: _KEEPING * (value - present[name]) if name in present else _SHRINKING * value
            for name, value in points.items()
        }
        for options in sparse:
            odds = [math.exp(sum(points[n] * v for n, v in signs)) for signs, _ in options]
            total, right = sum(odds), sum(o for o, (_, ok) in zip(odds, options, strict=True) if ok)
            trust = right / (right + _MISLABELLED * total)
            for own, (signs, ok) in zip(odds, options, strict=True):
                pull = trust * (own / total - (own / right if ok else 0))
                for name, value in signs:
                    slope[name] += pull * value
        for name, value in slope.items():
            mean[name] = 0.9 * mean[name] + 0.1 * value
            spread[name] = 0.99 * spread[name] + 0.01 * value**2
            size = math.sqrt(spread[name] / (1 - 0.99**step)) + 1e-6
            points[name] -= _RATE * (1 - step / _STEPS) * mean[name] / (1 - 0.9**step) / size
    return {name: round(points[name], 2) for name in sorted(points)}


async def choices_of(case: Case, model: str) -> list[Choice]:
    choices: list[Choice] = []
    with chdir(case.source.parent), recording(case, choices):
        async with standalone("rlm", model=model) as ctx:
            settings = {"enable_memory": False, "mode": "guided"}
            async with aclosing(
                RlmEngine(ctx, sandboxed=True, verbose=False, **settings)
            ) as engine:
                library = engine.new_library()
                packed = await cli._pack(engine, library, [case.source.name])
                run = await Run.root(engine, library, packed, case.question, replay=False)
                await run.finish()
    return choices


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("questions", type=Path, nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--output", type=Path, default=candidates.POINTS_FILE)
    options = parser.parse_args(arguments)
    cases = [case for file in options.questions for case in file_cases(file)]
    choices = [one for case in cases for one in asyncio.run(choices_of(case, options.model))]
    options.output.write_text(json.dumps(fitted(choices), indent=2) + "\n")
    print(f"Fitted to {len(choices)} choices, for {len(cases)} questions")


if __name__ == "__main__":
    main()
