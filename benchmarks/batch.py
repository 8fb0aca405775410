"""How close `chi map` comes to the ideal time for a host's gate, and whether its memory is flat.

    python -m benchmarks.batch

Times are of the whole process. The ideal is items x the server's delay / the gate's width.
"""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.bench import Verdicts, fresh_chi
from tests.support.model_server import Reply

GATE, DELAY = 8, 0.1
FILLER = "Some words to fill the item. " * 30


def measured(chi, count, *arguments):
    """Seconds, and peak MiB, for `count` lines on stdin or for the files among `arguments`."""
    items, output = chi.workspace / "items", chi.workspace / "out.jsonl"
    items.write_text("".join(f"{number} {FILLER}\n" for number in range(count)))
    output.unlink(missing_ok=True)
    started, peak = time.perf_counter(), 0
    with items.open() as stdin:
        process = chi.start("map", "-m", "Go", "--output", output, *arguments, stdin=stdin)
    while process.poll() is None:
        with suppress(OSError, TypeError):  # It has just ended.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        time.sleep(0.02)
    seconds = time.perf_counter() - started
    assert chi.finish(process).code == 0 and output.read_text().count("\n") == count
    return seconds, peak


def main():
    verdicts = Verdicts()
    with fresh_chi() as chi:
        chi.configure(hosts={"test": {"max_concurrency": GATE}})
        chi.server.script = [Reply(FILLER, chunk=len(FILLER))]
        files = [chi.workspace / f"{number}.txt" for number in range(50)]
        for file in files:
            file.write_text(FILLER)
        print(f"50 files: {measured(chi, len(files), *files)[1]:.1f} MiB")
        small, large = (measured(chi, count, "--lines")[1] for count in (1000, 10_000))
        what = f"Memory at 10,000 items against 1,000 ({large:.1f} and {small:.1f} MiB)"
        verdicts.at_most(what, large / small, 1.1)

        chi.server.requests.clear()
        chi.server.script = [Reply("ok", delay=DELAY)]
        seconds, _ = measured(chi, 1000, "--lines")
        what = f"1,000 items of {DELAY} s at a gate of {GATE}, against the ideal"
        verdicts.at_most(what, seconds / (1000 * DELAY / GATE), 1.1)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
