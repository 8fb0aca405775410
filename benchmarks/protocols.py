"""How soon `chi acp` and `chi mcp` answer `initialize`, from the start of the process."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.bench import Verdicts, fresh_chi, milliseconds
from tests.support.harness import CHI

RUNS = 25
REQUEST = b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}\n'


def until_answered(command):
    started = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([CHI, command], **pipes) as server:
        server.stdin.write(REQUEST)
        response = server.stdout.read(1 << 16)
        elapsed = (time.perf_counter() - started) * 1000
    assert b'"protocolVersion"' in response, response
    return elapsed


def main():
    with fresh_chi():
        baseline = [sys.executable, "-c", "import click"]
        runs = [
            (milliseconds(baseline)[0], until_answered("acp"), until_answered("mcp"))
            for _ in range(RUNS)
        ]
    click, acp, mcp = map(median, zip(*runs, strict=True))
    print(f"import click {click:.0f} ms, chi acp {acp:.0f} ms, chi mcp {mcp:.0f} ms")
    verdicts = Verdicts()
    verdicts.at_most("chi acp answers initialize, against import click", acp / click, 2)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
