"""What a step costs with each basic tool, guardrails on, and what a flood of output costs.

    python -m benchmarks.tools

A step is the time from the end of one response to the next request, in a real worker.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest import mock

from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer, call, run

STEPS = 40
FLOOD_BYTES = 2 << 30
MAX_GROWTH_MIB = 64
KINDS = {
    "read": lambda n: call("read", path="notes", start_line=n + 1, end_line=n + 1),
    "execute, a plain line": lambda n: run(f"echo {n}"),
    "execute, a parsed line": lambda n: run(f"(n={n}; echo $n)"),
    "edit": lambda n: call("edit", path="notes", old_text=f"line {n}\n", new_text=f"new {n}\n"),
}


def step_ms(chi, make_call):
    first = len(chi.server.requests)
    chi.server.script = [*map(make_call, range(STEPS)), "done"]
    chi.say(chi.new(), "go")
    pairs = pairwise(chi.server.requests[first:])
    return 1000 * median(after.arrived - before.finished for before, after in pairs)


def resident_mib(pid):
    if sys.platform == "linux":
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def flood(chi):
    """The seconds that it takes, and the most that the worker grows meanwhile."""
    session = chi.new()
    chi.server.script = [run("true"), "ready", run(f"yes | head -c {FLOOD_BYTES}"), "done"]
    chi.say(session, "go")
    pid, started = chi.pid(session), time.monotonic()
    before = peak = resident_mib(pid)
    sent = chi.client.send(session, "flood")
    while chi.client.wait(sent, timeout=0.02).status == "running":
        peak = max(peak, resident_mib(pid))
    assert f"total_bytes={FLOOD_BYTES}" in chi.server.requests[-1].last
    return time.monotonic() - started, peak - before


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        home, workspace = Path(folder, "home"), Path(folder, "work")
        workspace.mkdir()
        (workspace / "notes").write_text("".join(f"line {n}\n" for n in range(1000)))
        with mock.patch.dict(os.environ, isolated_environment(home), clear=True):
            chi = Chi(home, workspace, server)
            try:
                for name, make_call in KINDS.items():
                    print(f"{name:24} {step_ms(chi, make_call):6.2f} ms a step (median)")
                seconds, growth = flood(chi)
            finally:
                end_workers(home)
    met = growth <= MAX_GROWTH_MIB
    print(
        f"{FLOOD_BYTES >> 30} GiB of output: {seconds:.1f} s, worker grew by {growth:.1f} MiB "
        f"(target: at most {MAX_GROWTH_MIB}, {'met' if met else 'MISSED'})"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
