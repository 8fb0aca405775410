"""How fast the embedded engine writes a rewrite and prose, with and without speculation.

    python -m benchmarks.generation MODEL.gguf [--threads 1] [--lookup 3,7 ...] [--slots 4]

Each setting has an engine of its own, and they take turns at each prompt, so that a change in the
machine's speed falls on all. Sampling is greedy, and thinking is off. The code to rewrite is from
Python's standard library.
"""

import argparse
import colorsys
import fnmatch
import inspect
import json
import shlex
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import xllamacpp

from chi.models.embedded.tuning import SPECULATION, Speculation, xllamacpp_params


def rewrite(function, change):
    code = textwrap.dedent(inspect.getsource(function))
    return f"```python\n{code}```\n{change} Reply with the whole function and nothing else."


PROMPTS = {
    "rewrite": [
        rewrite(shlex.quote, "Make it raise TypeError if s is not a str."),
        rewrite(fnmatch.filter, "Rename the variable result to kept."),
        rewrite(colorsys.rgb_to_hsv, "Make it return the hue in degrees."),
    ],
    "prose": [
        "Explain to a new colleague why database indexes speed up reads and slow down writes.",
        f"```python\n{inspect.getsource(shlex.quote)}```\nDescribe in plain words what this does.",
        "Write a short story about a lighthouse keeper.",
    ],
}
BATCHES = {
    "mostly writing": [
        f"Write a two-sentence apology to a customer. Order {number} came late, in a torn box."
        for number in range(4101, 4109)
    ],
    "mostly reading": [
        f"Say in five words what this code is about.\n\n{inspect.getsource(textwrap)[at:][:1200]}"
        for at in range(0, 9600, 1200)
    ],
}
_COUNTS = ("predicted_n", "draft_n", "draft_n_accepted")


class Engine:
    def __init__(self, options, speculation, slots=1):
        params = xllamacpp_params(options.model, 4096, options.threads, speculation)
        params.n_parallel, params.verbosity = slots, 0
        self._server, self._tokens = xllamacpp.Server(params), options.tokens

    def ask(self, prompt):
        """The server's timings."""
        request = {
            "messages": [{"role": "user", "content": prompt}],
            "temperature": 0,
            "max_tokens": self._tokens,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        url = f"{self._server.listening_address}/v1/chat/completions"
        answer = httpx.post(url, json=request, timeout=600, trust_env=False)
        return answer.raise_for_status().json()["timings"]


def compare_speculation(options):
    engines = {each: Engine(options, each) for each in (None, *options.lookup)}
    for kind in options.kind or PROMPTS:
        timings = {each: [] for each in engines}
        for prompt in PROMPTS[kind][: options.prompts]:
            for each, engine in engines.items():
                timings[each].append(engine.ask(prompt))
        plain = _speed(timings[None])
        for each, rows in timings.items():
            sums = {key: sum(row.get(key, 0) for row in rows) for key in _COUNTS}
            speed = {"a_second": round(_speed(rows), 1), "ratio": round(_speed(rows) / plain, 2)}
            print(json.dumps({"kind": kind, "lookup": each, **speed, **sums}), flush=True)


def _speed(rows):
    return 1000 * sum(row["predicted_n"] for row in rows) / sum(row["predicted_ms"] for row in rows)


def compare_slots(options):
    """Eight items at once, as `chi map` and RLM send them."""
    engines = {slots: Engine(options, SPECULATION, slots) for slots in (1, options.slots)}
    for kind, prompts in BATCHES.items():
        for slots, engine in engines.items():
            started = time.perf_counter()
            with ThreadPoolExecutor(len(prompts)) as pool:
                rows = list(pool.map(engine.ask, prompts))
            seconds = round(time.perf_counter() - started, 1)
            sums = {key: sum(row[key] for row in rows) for key in ("prompt_n", "predicted_n")}
            print(
                json.dumps({"kind": kind, "slots": slots, "seconds": seconds, **sums}), flush=True
            )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", type=Path)
    add("--threads", type=int, default=0)
    add("--tokens", type=int, default=200, help="the most in a reply (%(default)s)")
    add("--kind", action="append", choices=PROMPTS)
    add("--prompts", type=int, default=3, help="how many of each kind (%(default)s)")
    add(
        "--lookup",
        nargs="+",
        type=lambda text: Speculation(*map(int, text.split(","))),
        default=[SPECULATION],
        help="MATCH,DRAFT in tokens, if not the engine's own",
    )
    add("--slots", type=int, help="compare this many slots with one, instead")
    options = parser.parse_args()
    (compare_slots if options.slots else compare_speculation)(options)


if __name__ == "__main__":
    main()
