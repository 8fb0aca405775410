"""What a second `chi rlm` over many unchanged files costs, beside the first.

    python -m benchmarks.rlm_rerun [--files 100000]

Each run is the installed command, with a scripted model. The second has another question, and the
third is a replay.
"""

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.harness import CHI, isolated_environment
from tests.support.model_server import ModelServer
from tests.support.rlm import guided, submit

TARGET = 0.15


def write_files(folder: Path, count: int) -> int:
    """Each is 30 lines of the standard library under a line of its own."""
    sources = sorted(Path(os.__file__).parent.glob("*.py"))
    lines = [line for source in sources for line in source.read_bytes().splitlines(keepends=True)]
    chance, size = random.Random(0), 0
    for number in range(count):
        path = folder / str(number // 500) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = chance.randrange(len(lines))
        fact = b"Crate K%d holds leeks.\n" % number
        size += path.write_bytes(b"".join([fact, *lines[start : start + 30]]))
    return size


def cost(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds by the clock, and of CPU."""

    def now() -> tuple[float, float]:
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = now()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    after = now()
    if not done.stdout.startswith("leeks"):
        sys.exit(done.stdout + done.stderr)
    return after[0] - before[0], after[1] - before[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=100_000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as name, ModelServer() as server:
        home = Path(name)
        print(f"{count:,} files, {write_files(home / 'files', count) / 1e6:.0f} MB")
        config = home / ".config/samagotchi/config.yml"
        config.parent.mkdir(parents=True)
        config.write_text(f"hosts: {{test: {{url: '{server.url}', api: openai}}}}")
        for mode, script in (("guided", guided(answer="leeks")), ("code", [submit("'leeks'")])):
            server.script = script
            shutil.rmtree(home / ".cache", ignore_errors=True)
            command = [str(CHI), "rlm", "--mode", mode, "--model=test:mock", str(home / "files")]
            runs = [
                cost([*command, "-m", f"What does crate K{n} hold?"], isolated_environment(home))
                for n in (1, 2, 2)
            ]
            for kind, first, *later in zip(("clock", "CPU"), *runs, strict=True):
                costs = ", ".join(f"{one:.1f} s ({one / first:.2f}x)" for one in later)
                print(f"{mode}, {kind}: {first:.1f} s, then {costs}; target {TARGET}x")


if __name__ == "__main__":
    main()
