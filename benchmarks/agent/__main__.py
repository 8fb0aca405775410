"""How many everyday chores an agent gets done with a model.

    python -m benchmarks.agent --model embedded:tiny [--agent pi] [--half report]

The tiers are: one step, a few steps, and mending a failing test. Each chore runs through the
agent's real command, confined to a fresh folder, against one server that stays up. Sampling is
greedy unless the agent asks otherwise. "Read" leaves out what the server had cached. A chore that
is cut off by a limit is still graded on what it left.
"""

import argparse
import asyncio
import difflib
import json
import os
import sys
import tempfile
import textwrap
import time
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import httpx

from benchmarks.agent import agents, reporting, tuning
from benchmarks.agent.chores import read_tree, write_tree
from benchmarks.agent.confinement import Confinement
from benchmarks.agent.meter import Meter, Served
from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.config.scaffold import TECHNIQUES
from chi.core.errors import ChiError
from chi.core.text import printable
from chi.models.embedded.download import ensure_model
from chi.models.embedded.files import model_path
from chi.models.embedded.lease import lease, stop_engines

HALVES = {"tune": tuning.CHORES, "report": reporting.CHORES}
_SUMS = ("damaged", "cut_off", "steps", "read", "written", "seconds")


@contextmanager
def serving(reference, scratch, threads):
    """A server that is running at a URL, or an engine of this run's own."""
    if "://" in reference:
        url, _, model = reference.partition("#")
        url = url.rstrip("/").removesuffix("/v1") + "/v1"
        listed = httpx.get(f"{url}/models", trust_env=False).raise_for_status().json()["data"]
        yield Served(url, model or listed[0]["id"])
        return
    # It leaves by itself soon after the lease ends, even if this process is killed.
    config = Config({"embedded": {"idle_minutes": 0.05, "threads": threads}})
    model = resolve_model(config, f"embedded:{reference.removeprefix('embedded:')}").id
    ensure_model(model, lambda line: print(line, file=sys.stderr))
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(scratch)), asyncio.Runner() as runner:
        held = AsyncExitStack()
        try:
            engine = runner.run(held.enter_async_context(lease(model, lambda: config)))
            # With timings on each token, a reply that the agent hangs up on is counted too.
            yield Served(
                engine.url, model_path(model).stem, engine.key, {"timings_per_token": True}
            )
        finally:
            runner.run(held.aclose())
            stop_engines()


def attempt(chore, agent, served, options):
    """The chore's figures, and what happened as lines of text."""
    with tempfile.TemporaryDirectory() as scratch:
        place = Confinement(Path(scratch))
        write_tree(place.folder, chore.before)
        command = agent.prepare(place.home, chore.prompt)
        with Meter(place.socket, served, options.steps, options.max_tokens).running() as meter:
            started = time.perf_counter()
            done = place.run(command, options.seconds, agent.variables, agent.readable)
            seconds = time.perf_counter() - started
        place.socket.unlink()
        if done and done.returncode and not meter.steps:
            raise ChiError(f"{options.agent} did not start: {done.stderr.strip()[-1000:]}")
        tree = read_tree(place.folder)
        solved = chore.solved(tree, done.stdout if done else "", place.passes)
    figures = {
        "chore": chore.name,
        "tier": chore.tier,
        "solved": solved,
        "damaged": len(chore.damaged(tree)),
        "cut_off": meter.out_of_steps or not done,
        "steps": len(meter.steps),
        "read": sum(step.read for step in meter.steps),
        "written": sum(step.written for step in meter.steps),
        "seconds": round(seconds, 1),
    }
    return figures, transcript(chore, meter.steps, done, tree)


def transcript(chore, steps, done, tree):
    earlier = []
    for step in steps:
        for at, message in enumerate(step.messages):
            if message["role"] not in ("system", "assistant") and [message] != earlier[at : at + 1]:
                yield f"{message['role']}: {str(message['content'])[:1500]}"
        yield f"model: {step.reply}"
        earlier = step.messages
    yield f"exit {done.returncode}: {done.stderr.strip()}" if done else "out of time"
    if chore.answer:
        yield f"wanted: {chore.answer}, and none of {', '.join(chore.rivals)}"
    for path in sorted(tree.keys() | chore.after.keys()):
        wanted, got = (each.get(path, "(no file)").splitlines() for each in (chore.after, tree))
        diff = difflib.unified_diff(wanted, got, f"wanted {path}", "got", n=0, lineterm="")
        if shown := list(diff)[:20]:
            yield "\n".join(shown)


def table(results):
    yield f"{'tier':<5}{'solved':>10}" + "".join(f"{name.replace('_', ' '):>9}" for name in _SUMS)
    for tier in (*sorted({result["tier"] for result in results}), "all"):
        rows = [result for result in results if tier in (result["tier"], "all")]
        solved = f"{sum(row['solved'] for row in rows)} of {len(rows)}"
        sums = "".join(f"{sum(row[name] for row in rows):>9,.0f}" for name in _SUMS)
        yield f"{tier:<5}{solved:>10}{sums}"


def parse_options(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks.agent",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--model", required=True, metavar="REF", help="embedded:NAME, FILE.gguf or URL[#MODEL]")
    add("--agent", choices=("chi", "pi"), default="chi")
    add("--scaffold", help="chi's scaffold")
    add("--without", action="append", default=[], choices=TECHNIQUES, help="one of its techniques")
    add("--temperature", type=float, default=0, help="for an agent that sets none (%(default)s)")
    add("--half", choices=HALVES, default="tune")
    add("--tier", action="append", type=int, choices=(1, 2, 3))
    add("--only", action="append", metavar="NAME", help="a chore, such as add-2, or a kind: add")
    add("-v", "--verbose", action="store_true", help="show each chore's calls and results")
    add("--steps", type=int, default=12, help="the most requests in a chore (%(default)s)")
    add("--seconds", type=float, default=180, help="the most time for a chore (%(default)s)")
    add("--max-tokens", type=int, default=512, help="the most in one reply (%(default)s)")
    add("--threads", type=int, help="for the engine, if not chi's choice")
    add("--peers", type=Path, help="keep pi here, to install it once")
    options = parser.parse_args(arguments)
    if options.verbose and options.half == "report":
        parser.error("-v shows only the tuning half, so that nothing is fitted to the other")
    if options.agent == "pi" and (options.scaffold or options.without):
        parser.error("--scaffold and --without are chi's")
    only = {name for names in options.only or () for name in names.split(",")}
    half = HALVES[options.half]
    if unknown := only - {name for chore in half for name in (chore.name, chore.kind)}:
        parser.error(f"no chore is named {min(unknown)}: {', '.join(each.name for each in half)}")
    options.chores = [
        chore
        for chore in half
        if chore.tier in (options.tier or [chore.tier])
        and (not only or only & {chore.name, chore.kind})
    ]
    if not options.chores:
        parser.error("--only names no chore of that tier")
    return options


def main(arguments=None):
    options, results = parse_options(arguments), []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if obstacle := Confinement(scratch).obstacle():
            raise ChiError(f"a model's commands run only when confined, and {obstacle}")
        served = stack.enter_context(serving(options.model, scratch, options.threads))
        served = served._replace(temperature=options.temperature)
        if options.agent == "pi":
            agent = agents.Pi((options.peers or scratch).resolve())
        else:
            agent = agents.Chi(served.model, options.scaffold, options.without)
        for chore in options.chores:
            figures, happened = attempt(chore, agent, served, options)
            results.append(figures)
            print(json.dumps(figures), flush=True)
            for entry in happened if options.verbose else ():
                print(textwrap.indent(printable(entry), "      ")[4:], flush=True)
    print("", *table(results), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (ChiError, httpx.HTTPError) as error:
        sys.exit(f"error: {error}")
