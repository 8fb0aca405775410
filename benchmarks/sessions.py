"""Many sessions and long ones: `python -m benchmarks.sessions`. Writes 1 GB to the temp folder."""

import json
import sys
import time
from statistics import median

from benchmarks.bench import Verdicts, fresh_chi, long_session, milliseconds
from tests.support.harness import CHI, eventually, worker_pids

RUNS = 9
# Ten times the messages may cost this many times as much.
LINEAR = 12


def listing(count):
    with fresh_chi() as chi:
        model = chi.sessions_dir / f"{long_session(chi, 100, size=2000)}.json"
        text = model.read_text()
        for number in range(count - 1):
            model.with_stem(f"s{number}").write_text(text.replace(model.stem, f"s{number}"))
        command = [CHI, "sessions", "list", "--limit", "20"]
        first, _ = milliseconds(command, cwd=chi.workspace)
        usual = median(milliseconds(command, cwd=chi.workspace)[0] for _ in range(RUNS))

        newest = json.loads(text) | {"updated_at": "2100-01-01T00:00:00.000+00:00"}
        for name in ("s7", "added"):
            model.with_stem(name).write_text(json.dumps(newest | {"id": name}))
        rows = milliseconds(command, cwd=chi.workspace)[1].splitlines()
        assert {row.split()[0] for row in rows[:2]} == {"s7", "added"}
    print(
        f"list of {count} sessions of {len(text) // 1000} KB: {usual:.0f} ms, first {first:.0f} ms"
    )
    return usual


def long_one(count):
    with fresh_chi() as chi:
        chi.configure(hosts={"test": {"window_tokens": 10_000_000}})
        times = {"resume": [], "send": [], "fork": []}
        for _ in range(3):
            session_id = long_session(chi, count)
            for name in ("resume", "send"):
                times[name].append(milliseconds([CHI, "send", "--wait", "-m", "hi", session_id])[0])
                assert len(chi.server.requests.pop().messages) > count
                time.sleep(0.3)
            times["fork"].append(milliseconds([CHI, "sessions", "fork", session_id])[0])
    medians = {name: median(values) for name, values in times.items()}
    print(f"{count} messages:", ", ".join(f"{name} {ms:.0f} ms" for name, ms in medians.items()))
    return medians


def loop_of_new_sessions(verdicts, count=200):
    with fresh_chi() as chi:
        for _ in range(count):
            milliseconds([CHI, "send", "--new", "--wait", "-m", "hi"], cwd=chi.workspace)
        eventually(lambda: len(worker_pids(chi.home)) <= 8, timeout=2)
        workers = len(worker_pids(chi.home))
        lasting = {"owner.lock", "analytics.json", "input", "notes", "output"}
        others = [path for path in chi.sessions_dir.glob("*/*") if path.name not in lasting]
        others += [*chi.state_dir.rglob(".*"), *chi.sessions_dir.glob("*/input/*")]
    verdicts.at_most(f"workers after {count} new sessions", workers, 8, "")
    verdicts.at_most("stray files, the live workers' sockets aside", len(others) - workers, 0, "")


def main():
    verdicts = Verdicts()
    few, many = listing(50), listing(5000)
    verdicts.at_most("list of 5,000 / list of 50", many / few, 3)
    short, long = long_one(2000), long_one(20_000)
    for name in short:
        verdicts.at_most(f"{name}, 20,000 / 2,000 messages", long[name] / short[name], LINEAR)
    loop_of_new_sessions(verdicts)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
