"""How much real work an agent gets done with a model, in packages from PyPI and npm.

    python -m benchmarks.agent --model embedded:tiny [--agent pi] [--half report]

The work is everyday chores, and bugs that the package's tests catch. Each piece runs through the
agent's real command, confined to a fresh copy of its package, against one server that stays up. The
agent keeps its HOME through a run. Sampling is greedy unless the agent asks otherwise. "Read"
leaves out what the server had cached. Work that is cut off by a limit is graded on what it left.

The reporting half shows figures under numbers only, so that nothing can be fitted to it.
"""

import argparse
import asyncio
import difflib
import json
import os
import shutil
import sys
import tempfile
import textwrap
import time
import zlib
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import httpx

from benchmarks.agent import agents, reporting, tuning
from benchmarks.agent.chores import Bug
from benchmarks.agent.confinement import Confinement
from benchmarks.agent.meter import Meter, Served
from benchmarks.agent.packages import Downloads
from benchmarks.agent.project import changed_paths, project, read_tree
from benchmarks.agent.results import Results
from benchmarks.agent.verify import grader_faults
from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.core.errors import ChiError
from chi.core.text import printable
from chi.models.embedded.download import ensure_model
from chi.models.embedded.files import model_path
from chi.models.embedded.lease import lease, stop_engines

HALVES = {
    "tune": {work.name: work for work in tuning.WORK},
    "report": {f"item-{number:02}": work for number, work in enumerate(reporting.WORK, 1)},
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "chi-benchmarks")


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


def attempt(work, agent, served, home, options):
    """The work's figures, and what happened as lines of text."""
    with project(work.package, options.downloads, home) as place:
        work.prepare(place, options.downloads)
        before = read_tree(place.folder)
        with Meter(place.socket, served, options.requests, options.max_tokens).running() as meter:
            agent.set_up(place)
            tests = work.package.tests if isinstance(work, Bug) else None
            command = agent.command(work.prompt, tests)
            started = time.perf_counter()
            done = place.run(command, options.seconds, agent.variables, agent.readable)
            seconds = time.perf_counter() - started
        place.socket.unlink()
        if done and done.returncode and not meter.steps:
            why = done.stderr.strip()[-1000:] if options.half == "tune" else "try --half tune"
            raise ChiError(f"{options.agent} did not start: {why}")
        after, said = read_tree(place.folder), done.stdout if done else ""
        solved = work.solved(place, before, said, options.downloads)
    ended_well = bool(done) and done.returncode == 0
    figures = {
        "group": group_of(work),
        "solved": solved,
        "stray": len(work.stray_files(before, after)),
        "false_claim": not solved and ended_well and work.claims_success(said),
        "cut_off": meter.out_of_steps or not done,
        "requests": len(meter.steps),
        "read": sum(step.read for step in meter.steps),
        "written": sum(step.written for step in meter.steps),
        "seconds": round(seconds, 1),
    }
    return figures, transcript(meter.steps, done, before, after)


def group_of(work):
    return "bugs" if isinstance(work, Bug) else "chores"


def transcript(steps, done, before, after):
    earlier = []
    for step in steps:
        for at, message in enumerate(step.messages):
            if message["role"] not in ("system", "assistant") and [message] != earlier[at : at + 1]:
                yield f"{message['role']}: {str(message['content'])[:4000]}"
        yield f"model (read {step.read}, wrote {step.written}): {step.reply}"
        earlier = step.messages
    if done:
        yield f"said: {done.stdout.strip()}"
    yield f"exit {done.returncode}: {done.stderr.strip()}" if done else "out of time"
    for path in changed_paths(before, after):
        old, new = (tree.get(path, "").splitlines() for tree in (before, after))
        yield "\n".join(list(difflib.unified_diff(old, new, path, path, n=0, lineterm=""))[:30])


def parse_options(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks.agent",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    task = parser.add_mutually_exclusive_group(required=True).add_argument
    task("--model", metavar="REF", help="embedded:NAME, FILE.gguf or URL[#MODEL]")
    task("--verify", action="store_true", help="download, plant the bugs and test the graders")
    add("--agent", choices=("chi", "pi"), default="chi")
    add("--half", choices=HALVES, default="tune")
    add("--only", metavar="NAMES", help="chores, bugs, or names, kinds and packages, with commas")
    add("--results", type=Path, metavar="FILE", help="add figures here, and skip what it holds")
    add("--minutes", type=float, help="start nothing more after this long")
    add("-v", "--verbose", action="store_true", help="show each request, reply and change")
    add("--attempts", type=int, default=5, help="chi's, at a bug; 0 omits --check (%(default)s)")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="for the agent")
    add("--temperature", type=float, default=0, help="for an agent that sets none (%(default)s)")
    add("--requests", type=int, default=100, help="the most for one piece of work (%(default)s)")
    add("--seconds", type=float, default=600, help="the most for one piece of work (%(default)s)")
    add("--max-tokens", type=int, default=2048, help="the most in one reply (%(default)s)")
    add("--threads", type=int, help="for the engine, if not chi's choice")
    add("--cache", type=Path, default=CACHE, help="for packages and pi (%(default)s)")
    options = parser.parse_args(arguments)
    if options.verbose and options.half == "report":
        parser.error("-v shows only the tuning half, so that nothing is fitted to the other")
    if not all("=" in pair for pair in options.env):
        parser.error("--env takes NAME=VALUE")
    labels = {
        name: _labels(name, work, options.half) for name, work in HALVES[options.half].items()
    }
    only = set(options.only.split(",")) if options.only else set()
    if unknown := only.difference(*labels.values()):
        parser.error(f"nothing is named {min(unknown)}: {', '.join(labels)}")
    options.work = {
        name: work for name, work in HALVES[options.half].items() if not only or only & labels[name]
    }
    options.downloads = Downloads(options.cache.resolve())
    return options


def _labels(name, work, half):
    """What `--only` knows a piece of work by."""
    revealing = {work.kind, work.package.name} if half == "tune" else set()
    return {name, group_of(work), *revealing}


def verify(options):
    faults = [
        f"{name}: {fault}"
        for name, work in options.work.items()
        for fault in grader_faults(work, options.downloads)
    ]
    if faults:
        raise ChiError("\n".join(("some graders are wrong", *faults)))
    print(f"{len(options.work)} graders pass a right solution, and fail a wrong one and none")


def agent_home(options, run, results, scratch):
    """A run that is resumed has the HOME that it left, and a new run has an empty one."""
    if not options.results:
        return scratch / "home"
    key = zlib.crc32(f"{options.results.resolve()} {run}".encode())
    home = options.downloads.folder / f"home-{key:08x}"
    if not results.rows:
        shutil.rmtree(home, ignore_errors=True)
    return home


def measure(options, scratch):
    started = time.monotonic()
    settings = (f"attempts={options.attempts}", f"temperature={options.temperature}", *options.env)
    run = " ".join((options.half, options.agent, Path(options.model).name, *settings))
    results = Results(options.results, run)
    home = agent_home(options, run, results, scratch)
    waiting = [name for name in options.work if name not in results.rows]
    with ExitStack() as stack:
        if waiting:
            served = stack.enter_context(serving(options.model, scratch, options.threads))
            served = served._replace(temperature=options.temperature)
            agent = chosen_agent(options, served)
        while waiting and not (
            options.minutes and time.monotonic() - started > options.minutes * 60
        ):
            name = waiting.pop(0)
            figures, happened = attempt(options.work[name], agent, served, home, options)
            results.add({"name": name, **figures})
            print(json.dumps(results.rows[name]), flush=True)
            for entry in happened if options.verbose else ():
                print(textwrap.indent(printable(entry), "      ")[4:], flush=True)
    print("", *results.table(), sep="\n")
    if waiting:
        print(f"{len(waiting)} left; with --results, the same command goes on from here")


def chosen_agent(options, served):
    variables = dict(pair.split("=", 1) for pair in options.env)
    if options.agent == "pi":
        return agents.Pi(options.downloads.folder, variables)
    return agents.Chi(served.model, variables, options.attempts)


def main(arguments=None):
    options = parse_options(arguments)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if obstacle := Confinement(scratch, scratch / "home").obstacle():
            raise ChiError(f"a model's commands run only when confined, and {obstacle}")
        if options.verify:
            verify(options)
        else:
            measure(options, scratch)


if __name__ == "__main__":
    try:
        main()
    except (ChiError, httpx.HTTPError) as error:
        sys.exit(f"error: {error}")
