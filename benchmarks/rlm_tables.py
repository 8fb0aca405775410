"""A sum over a large CSV file with `chi rlm`, beside DuckDB alone. Linux only.

    python -m benchmarks.rlm_tables [--megabytes 50] [--scale 10]

Each is a whole process, from its start to its exit. A scripted model answers at once.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.harness import Chi, isolated_environment
from tests.support.model_server import ModelServer
from tests.support.rlm import guided

QUERIES = {
    "What is the total price?": "SELECT sum(price) FROM orders",
    "Average quantity by region": "SELECT region, avg(quantity) FROM orders GROUP BY 1",
}
ALONE = """
import duckdb
print(duckdb.sql("SELECT round(sum(price), 2) FROM 'orders.csv'").fetchall()[0][0])
"""


def write_orders(path, megabytes):
    chance = random.Random(0)
    rows = [
        f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02},"
        f"{chance.choice(['North', 'South', 'East', 'West'])},Customer {chance.randint(1, 5000)},"
        f"{chance.randint(1, 20)},{chance.randint(100, 99_999) / 100}\n"
        for _ in range(50_000)
    ]
    with path.open("w") as file:
        size, number = file.write("id,date,region,customer,quantity,price\n"), 0
        while size < megabytes * 1e6:
            size += file.write("".join(f"{number + at},{row}" for at, row in enumerate(rows)))
            number += len(rows)


def measure(command, folder, environment):
    """Its seconds, its peak memory in MB, and the first line that it prints."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    return time.perf_counter() - began, usage.ru_maxrss / 1e3, printed.partition("\n")[0]


def compare(top, megabytes, runs, environment):
    write_orders(top / "orders.csv", megabytes)
    chi = [sys.executable, "-P", "-m", "chi", "rlm", "--mode=guided", "orders.csv", "--no-replay"]
    commands = [[sys.executable, "-c", ALONE], *([*chi, "-m", question] for question in QUERIES)]
    rounds = []
    for _ in range(runs):
        shutil.rmtree(top / "home/.cache", ignore_errors=True)
        rounds.append([measure(command, top, environment) for command in commands])
        (_, _, expected), (_, _, given), _ = rounds[-1]
        assert abs(float(expected) - float(given)) < 0.02, (expected, given)
    alone = statistics.median(one[0][0] for one in rounds)
    for at, name in enumerate(("DuckDB alone", "first question", "second question")):
        seconds, memory = (statistics.median(one[at][part] for one in rounds) for part in (0, 1))
        cost = f"{seconds:6.2f} s {seconds / alone:4.1f}x {memory:5.0f} MB"
        print(f"{megabytes} MB, {name:<16}{cost}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=50)
    parser.add_argument("--scale", type=int, default=10, help="1 skips the larger file")
    options = parser.parse_args()
    script = guided(sql=lambda request: QUERIES[request.last.rpartition("Question: ")[2]])
    with tempfile.TemporaryDirectory() as folder, ModelServer(script) as server:
        top = Path(folder)
        Chi(top / "home", top, server)
        root = str(Path(__file__).resolve().parent.parent)
        environment = isolated_environment(top / "home") | {"PYTHONPATH": root}
        compare(top, options.megabytes, 5, environment)
        if options.scale > 1:
            compare(top, options.megabytes * options.scale, 1, environment)


if __name__ == "__main__":
    main()
