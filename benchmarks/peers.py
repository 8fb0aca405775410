"""chi beside llm, pi and codex, interleaved against one instant mock. Needs Linux and npm.

    python -m benchmarks.peers [--runs N] [--peers FOLDER]

chi is built as a wheel and installed, and runs with its default settings and bundles. Where a
network namespace can be had, the measuring is done in one that has only loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import peer_setup
from benchmarks.bench import Verdicts, fresh_chi, long_session, milliseconds, process_status
from tests.support.model_server import call
from tests.support.wheel import install_wheel

STEPS = 520
LONG = 2000
IDLE_SECONDS = 10


def whole_commands(chi, command, peers, runs):
    """Median milliseconds by measure. The first round warms caches and is not counted."""
    times = defaultdict(list)

    def measure(name, arguments, expected="ok", **variables):
        time.sleep(0.8)  # Let the last command's background work end.
        elapsed, output = milliseconds(arguments, cwd=chi.workspace, env=os.environ | variables)
        assert expected in output, f"{name} printed {output!r}"
        times[name].append(elapsed)

    send = [command, "send", "--wait", "-m", "hi"]
    short, long = long_session(chi, 2), long_session(chi, LONG)
    for _ in range(runs + 1):
        measure("chi new", [*send, "--new"])
        # A spare serves only starters with its own locale variables.
        measure("chi new, no spare", [*send, "--new"], CHI_NO_SPARE_WORKER="1", LC_NAME="C")
        measure("chi follow-up", [*send, short])
        measure("chi follow-up, long", [*send, long])
        for name, peer in peers.items():
            measure(f"{name} new", peer.new, **peer.variables)
            measure(f"{name} follow-up", peer.follow_up, **peer.variables)
        measure("chi --version", [command, "--version"], "chi")
        measure("import click", [command.with_name("python"), "-c", "import click"], "")
    assert len(max((one.json for one in chi.server.requests), key=_length)["messages"]) > LONG
    return {name: median(values[1:]) for name, values in times.items()}, short


def _length(request):
    return len(request.get("messages", ()))


def step_gaps(chi, arguments, **variables):
    """Milliseconds from the end of each reply to the next request, in a turn of `read` calls."""
    for number in range(STEPS):
        (chi.workspace / f"{number}.txt").write_text(f"file {number}\n")
    chi.server.requests.clear()
    chi.server.script = [*(call("read", path=f"{number}.txt") for number in range(STEPS)), "ok"]
    milliseconds(arguments, cwd=chi.workspace, env=os.environ | variables)
    requests = chi.server.requests
    assert len(requests) == STEPS + 1 and f"file {STEPS - 1}" in str(requests[-1].messages[-3:])
    return [(after.arrived - before.finished) * 1000 for before, after in pairwise(requests)]


def tool_steps(chi, command, pi):
    """Medians over five turns each: of all steps, of steps 10-30, and of steps 490-510."""
    ours, theirs = [], []
    for _ in range(5):
        send = [command, "send", "--new", "--wait", "-m", "go"]
        ours.append(step_gaps(chi, send, CHI_TURN_MAX_ITERATIONS=str(STEPS + 1)))
        theirs.append(step_gaps(chi, pi.new, **pi.variables))
    spans = {"step": slice(None), "step 10": slice(10, 30), "step 500": slice(490, 510)}
    return {
        f"{name} {span}": median(gap for turn in turns for gap in turn[part])
        for name, turns in (("chi", ours), ("pi", theirs))
        for span, part in spans.items()
    }


def measure_all(command, peers_folder, runs):
    with fresh_chi() as chi:
        del os.environ["CHI_NO_SPARE_WORKER"]
        subprocess.run(["git", "init", "-q", chi.workspace], check=True)
        # A window that holds the long session, so that all of it is sent each time.
        chi.configure(hosts={"test": {"window_tokens": 1_000_000}})
        peers = peer_setup.configure(peers_folder, chi.home.parent / "peers", chi.server.url)
        ms, idle_session = whole_commands(chi, command, peers, runs)
        time.sleep(2)
        before = process_status(chi.pid(idle_session))
        time.sleep(IDLE_SECONDS)
        after = process_status(chi.pid(idle_session))
        ms |= tool_steps(chi, command, peers["pi"])

    print(f"Medians of {runs} runs, in milliseconds")
    for name, value in ms.items():
        print(f"  {name:24} {value:8.1f}")
    verdicts = Verdicts()
    for ours, theirs, target in (
        ("chi follow-up", "codex follow-up", 0.3),
        ("chi follow-up", "llm follow-up", 0.1),
        ("chi follow-up, long", "chi follow-up", 1.5),
        ("chi new", "codex new", 0.6),
        ("chi new", "llm new", 0.3),
        ("chi new", "pi new", 0.3),
        ("chi step", "pi step", 0.4),
        ("chi step 500", "chi step 10", 1.25),
        ("chi --version", "import click", 1.3),
    ):
        verdicts.at_most(f"{ours} / {theirs}", ms[ours] / ms[theirs], target)
    verdicts.at_most("idle worker, resident", after[0], 35, " MiB")
    verdicts.at_most(f"idle worker, wake-ups in {IDLE_SECONDS} s", after[2] - before[2], 0, "")
    return verdicts.exit_code


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--peers", type=Path, help="keep the peers here, to install them once")
    parser.add_argument("--chi", type=Path, help="measure this installed command, here and now")
    options = parser.parse_args()
    if options.chi:
        return measure_all(options.chi, options.peers.resolve(), options.runs)
    with tempfile.TemporaryDirectory() as name:
        peers = options.peers or Path(name) / "peers"
        peer_setup.install(peers)
        again = [sys.executable, "-m", "benchmarks.peers", "--runs", str(options.runs)]
        again += ["--peers", peers, "--chi", install_wheel(Path(name))]
        isolate = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        can_isolate = subprocess.run(["env", *isolate, "true"], capture_output=True).returncode == 0
        return subprocess.run([*isolate, *again] if can_isolate else again).returncode


if __name__ == "__main__":
    sys.exit(main())
