"""How much a real server must read, and how long the first token takes, for chi and for pi.

    python -m benchmarks.first_token [--model embedded:tiny] [--runs N] [--peers FOLDER]

All take turns at one embedded engine. Each reply is one token long, so seconds are those of the
whole command up to its first token, and no tool can be called. Tokens are counted by the engine.
The limit is a bare request that holds only the question.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import httpx

from benchmarks import peer_setup
from benchmarks.bench import Verdicts, fresh_chi
from chi.config.hosts import resolve_model
from chi.config.load import Config, load_config
from chi.core import paths
from chi.models.embedded.download import ensure_model
from chi.models.embedded.files import model_path
from chi.models.embedded.lease import lease, stop_engines
from tests.support.harness import CHI

CASES = ("same project", "follow-up", "another project", "after a restart")
_COUNTRIES = itertools.cycle(("France", "Peru", "Japan", "Kenya", "Norway", "Chile", "Egypt"))
# One token of a tool call is no answer, and a follow-up would then carry a note that says so.
_SAMPLING = {"temperature": 0, "logit_bias": [["<tool_call>", False]]}
_INSTRUCTIONS = "".join(
    f"- Module {n} keeps its tests beside it, and logs through the shared logger.\n"
    for n in range(100)
)


class Engine:
    def __init__(self, model):
        self.model = model

    def start(self):
        async def locate():
            async with lease(self.model, load_config) as endpoint:
                return endpoint

        self.url, self.key = asyncio.run(locate())

    def request(self, method, path, **options):
        url, headers = self.url.removesuffix("/v1") + path, {"Authorization": f"Bearer {self.key}"}
        response = httpx.request(method, url, headers=headers, trust_env=False, **options)
        return response.raise_for_status()

    def tokens_read(self):
        metrics = self.request("GET", "/metrics").text
        return int(float(re.search(r"(?m)^llamacpp:prompt_tokens_total (\S+)", metrics)[1]))


def run(command, folder, **variables):
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, **options)
    assert done.returncode == 0, f"{command[0]}: {done.stderr}"


def agents(engine, peers, home):
    """Each asks a question in a folder, in a new session or in its last one there."""

    def chi(scaffold):
        def ask(question, folder, again):
            session = ["--last"] if again else ["--new", "--scaffold", scaffold]
            run([CHI, "send", "--wait", *session, "-m", question], folder)

        return ask

    def pi(question, folder, again):
        model = {"id": "mock", "maxTokens": 1}
        provider = {"baseUrl": engine.url, "api": "openai-completions", "apiKey": engine.key}
        settings = {"providers": {"mock": provider | {"models": [model]}}}
        (home / "pi/.pi/agent/models.json").write_text(json.dumps(settings))
        run([*(peer.follow_up if again else peer.new)[:-1], question], folder, **peer.variables)

    def bare(question, folder, again):
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": 1}
        engine.request("POST", "/v1/chat/completions", json=body, timeout=600)

    peer = peer_setup.configure(peers, home, "")["pi"]
    return {"chi, lean": chi("lean"), "chi, full": chi("full"), "pi": pi, "limit": bare}


def project(parent):
    folder = Path(tempfile.mkdtemp(prefix="project-", dir=parent))
    subprocess.run(["git", "init", "-qb", "main", folder], check=True)
    (folder / "main.py").write_text('print("hello")\n')
    return folder


def timed(ask, folder, again=False):
    time.sleep(0.3)  # Let the last command's background work end.
    started = time.perf_counter()
    ask(f"What is the capital of {next(_COUNTRIES)}?", folder, again)
    return time.perf_counter() - started


def beside_pi(engine, askers, parent, runs):
    """(tokens, seconds) by agent and case."""
    figures, usual = defaultdict(list), project(parent)

    def measure(name, case, folder):
        before = engine.tokens_read()
        seconds = timed(askers[name], folder, again=case == "follow-up")
        figures[name, case].append((engine.tokens_read() - before, seconds))

    engine.start()
    for _, name in itertools.product(range(runs), askers):
        timed(askers[name], usual)
        measure(name, "same project", usual)
        measure(name, "follow-up", usual)
        measure(name, "another project", project(parent))
        stop_engines()
        engine.start()
        measure(name, "after a restart", usual)
    return {key: tuple(map(median, zip(*each, strict=True))) for key, each in figures.items()}


def from_nothing(ask, parent):
    """Seconds with no engine running, under a long AGENTS.md: with no saved cache, and with one."""
    folder = project(parent)
    (folder / "AGENTS.md").write_text(_INSTRUCTIONS)
    stop_engines()
    shutil.rmtree(paths.prompt_cache_dir())
    cold = timed(ask, folder)
    stop_engines()
    return cold, timed(ask, folder)


def report(figures, restarts):
    names = list(dict.fromkeys(name for name, _ in figures))
    print(f"{'tokens read, seconds':22}" + "".join(f"{name:>16}" for name in names))
    for case in CASES:
        cells = ("{:>9,.0f}{:>7.2f}".format(*figures[name, case]) for name in names)
        print(f"{case:22}" + "".join(cells))
    verdicts = Verdicts()
    for name, (cold, restored) in restarts.items():
        for case, (at, unit) in itertools.product(CASES, enumerate(("tokens", "seconds"))):
            ratio = figures[name, case][at] / figures["pi", case][at]
            verdicts.at_most(f"{name} / pi, {case}, {unit}", ratio, 0.1 if case in CASES[2:] else 1)
        verdicts.at_most(f"{name}, {restored:.1f} s against {cold:.1f} cold", restored / cold, 0.25)
    return verdicts.exit_code


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="embedded:tiny", help="embedded:NAME or FILE.gguf")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", type=Path, help="keep pi here, to install it once")
    options = parser.parse_args()
    model = resolve_model(Config(), f"embedded:{options.model.removeprefix('embedded:')}").id
    ensure_model(model, lambda line: print(line, file=sys.stderr))
    engine = Engine(str(model_path(model)))
    with tempfile.TemporaryDirectory() as scratch:
        peers = (options.peers or Path(scratch)).resolve()
        peer_setup.install_from_npm(peers, "pi")
        with fresh_chi() as chi:
            del os.environ["CHI_NO_SPARE_WORKER"], os.environ["CHI_EMBEDDED_THREADS"]
            default = {"model": f"embedded:{engine.model}", "max_tokens": 1}
            chi.configure(default=default, models={engine.model: {"sampling": _SAMPLING}})
            chi.configure(retry={"empty_answer": 0})
            askers = agents(engine, peers, Path(scratch, "homes"))
            try:
                figures = beside_pi(engine, askers, chi.home, options.runs)
                ours = (name for name in askers if name.startswith("chi"))
                restarts = {name: from_nothing(askers[name], chi.home) for name in ours}
            finally:
                stop_engines()
    return report(figures, restarts)


if __name__ == "__main__":
    sys.exit(main())
