"""The RLM engine on the Python standard library, against pi-rlm's figures. Linux only.

    python -m benchmarks.rlm [--scale 10]

Each measurement runs in a process of its own, through the `repl` tool and real sandboxes. CPU
time is the host's and the sandboxes' together. pi-rlm's figures are quoted, not measured here;
the plain BM25 build is measured, and shows how this machine compares.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

SEARCH = 'assert search("socket timeout retry")'
LEAVES, LEAF_SECONDS, GATE = 200, 0.1, 8
# Ten times the corpus may cost this many times as much, for each time.
LINEAR = 1.3


def write_corpus(folder, copies):
    """Copies differ in their last line, since equal files would be indexed only once."""
    library, size, count = Path(os.__file__).parent, 0, 0
    for source in library.rglob("*.py"):
        if "site-packages" not in source.parts:
            for copy in range(copies):
                target = folder / str(copy) / source.relative_to(library)
                target.parent.mkdir(parents=True, exist_ok=True)
                size += target.write_bytes(source.read_bytes() + b"\n# copy %d\n" % copy)
                count += 1
    return f"{count:,} files, {size / 1e6:.1f} MB"


def family(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(p for path in lists for kid in path.read_text().split() for p in family(kid))]


def cpu_seconds():
    others = (Path(f"/proc/{pid}/schedstat").read_text() for pid in family(os.getpid())[1:])
    return time.process_time() + sum(int(text.split()[0]) for text in others) / 1e9


def peak_megabytes():
    """The peaks of the host and the zygote, and what the sandbox doesn't share with the zygote."""
    *parents, sandbox = family(os.getpid())
    peaks = "".join(Path(f"/proc/{pid}/status").read_text() for pid in parents)
    private = Path(f"/proc/{sandbox}/smaps_rollup").read_text()
    sizes = re.findall(r"(?:VmHWM|Private_Clean|Private_Dirty):\s*(\d+)", peaks + private)
    return sum(map(int, sizes)) * 1024 / 1e6


@asynccontextmanager
async def session():
    from chi.plugin import standalone
    from plugins.rlm.native import Native

    async def timed(code, clock=cpu_seconds):
        start = clock()
        result = await native.repl(code)
        assert not result.failed, result.text
        return clock() - start

    async with standalone("rlm") as ctx:
        native = Native(ctx)
        try:
            yield native, timed
        finally:
            await native.close()


async def measure_search():
    from plugins.rlm.context.library import SourceLibrary
    from plugins.rlm.repl import Repl

    async with session() as (native, timed):
        figures = {"load": await timed("pass"), "search": await timed(SEARCH)}
        figures["grep"] = await timed('assert grep_context("^class ")["total"] > 7000')
        figures["memory"] = peak_megabytes()
        edited, edits, starts = Path("0/argparse.py"), [], []
        original = edited.read_bytes()
        for _ in range(5):
            word = f"zq{time.time_ns()}"
            edited.write_bytes(original + f"# {word}\n".encode())
            edits.append(await timed(f'assert search("{word}")[0]["path"] == "{edited}"'))
        edited.write_bytes(original)
        library = SourceLibrary(native.engine.workspace, Path.cwd(), native.engine.ctx.mask)
        await library.add(library.locate("."))
        for _ in range(9):
            start, child = time.perf_counter(), Repl(native.engine, library.snapshot, None, False)
            assert not (await child.run("assert len(context) > 1000")).raised
            starts.append(time.perf_counter() - start)
            await child.close()
        return figures | {"edit": statistics.median(edits), "child": statistics.median(starts)}


async def measure_leaves():
    async with session() as (_, timed):
        await timed('await_task(llm_query("warm up"))')
        check = "prompts = [f'{} {{n}}' for n in range({})]\nassert llm_batch(prompts) == prompts"
        seconds = await timed(check.format("leaf", LEAVES), time.perf_counter)
        await timed(check.format("burst", LEAVES))
        return {"seconds": seconds}


async def measure_baseline():
    """Postings for 40-line windows in dicts, with names split as the engine splits them."""
    texts = [path.read_text(errors="replace") for path in Path().rglob("*.py")]
    start, postings, number = time.process_time(), defaultdict(list), 0
    words = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
    for lines in map(str.splitlines, texts):
        for at in range(0, len(lines), 40):
            terms = map(str.lower, words.findall("\n".join(lines[at : at + 40])))
            for term, count in Counter(terms).items():
                postings[term].append((number, count))
            number += 1
    return {"seconds": time.process_time() - start}


def report(what, value, unit, theirs, share):
    met = value <= theirs * share
    target = f"target {theirs * share:.4g}, pi-rlm {theirs:g}"
    print(f"{what:<28}{value:>8.3f} {unit:<6} {target:<30} {'met' if met else 'MISSED'}")
    return met


def compare(measure, top, scale, refused):
    print(f"corpus: {write_corpus(top / 'corpus', 1)}")
    baseline = measure("baseline", "corpus")["seconds"]
    first, second = measure("search", "corpus"), measure("search", "corpus")
    print(f"{'plain BM25 build':<28}{baseline:>8.3f} s CPU")
    print(f"{'packing and first sandbox':<28}{first['load']:>8.3f} s CPU")
    print(f"{'grep_context, every line':<28}{first['grep']:>8.3f} s CPU")
    met = [
        report("first search", first["search"], "s CPU", 3.0, 1 / 2),
        report("first search, second run", second["search"], "s CPU", 3.0, 1 / 20),
        report("edit, re-index and search", first["edit"], "s CPU", 3.6, 1 / 100),
        report("child start", first["child"], "s", 0.53, 1 / 10),
        report("peak memory", first["memory"], "MB", 297, 1 / 2),
    ]
    print(f"first search / plain BM25 build: {first['search'] / baseline:.2f}")
    (top / "empty").mkdir()
    ratio = measure("leaves", "empty")["seconds"] / (LEAVES * LEAF_SECONDS / GATE)
    met += [ratio <= 1.15, bool(refused)]
    verdict = "met" if ratio <= 1.15 else "MISSED"
    print(f"{LEAVES} leaves at a gate of {GATE}: {ratio:.3f} x the ideal, target 1.15: {verdict}")
    print(f"a burst of {len(refused)} 429s lost none of {LEAVES} leaves")
    if scale > 1:
        print(f"corpus x {scale}: {write_corpus(top / 'large', scale)}")
        large = measure("search", "large")
        for name in ("load", "search", "edit", "child", "memory"):
            growth = large[name] / first[name]
            met.append(growth <= scale * LINEAR)
            print(
                f"  {name:<8}{large[name]:>9.3f}  x {growth:.1f}  {'met' if met[-1] else 'MISSED'}"
            )
    return all(met)


def main(scale):
    from tests.support.harness import Chi, isolated_environment
    from tests.support.model_server import ModelServer, Reply

    refused, lock = [], threading.Lock()

    def reply(request):
        with lock:
            if request.last.startswith("burst 1") and len(refused) < 2 * GATE:
                refused.append(request.index)
                return Reply("slow down", status=429)
        return Reply(request.last, delay=LEAF_SECONDS if request.last.startswith("leaf") else 0)

    with tempfile.TemporaryDirectory() as folder, ModelServer(reply) as server:
        top = Path(folder)
        Chi(top / "home", top, server)
        root = str(Path(__file__).resolve().parent.parent)
        environment = isolated_environment(top / "home") | {"PYTHONPATH": root}

        def measure(name, cwd):
            command = [sys.executable, "-P", "-m", "benchmarks.rlm", "--measure", name]
            return json.loads(subprocess.check_output(command, cwd=top / cwd, env=environment))

        return 0 if compare(measure, top, scale, refused) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=int, default=10, help="1 skips the larger corpus")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(asyncio.run(globals()[f"measure_{options.measure}"]())))
    else:
        sys.exit(main(options.scale))
