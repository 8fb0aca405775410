"""A conversation ten times as long as a real llama.cpp server's 4,096-token window.

    python -m benchmarks.small_window [TIMES]

It needs the `embedded` extra, and takes half an hour or more on one core. No turn may fail. The
tiny model may repeat a call until loop-guard stops it; that is reported, and is not a failure.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.long_chat import converse
from tests.support.model_server import ModelServer
from tests.support.real_model import MODEL, REAL_MODELS, real_server

WINDOW = 4096
LOOPED = "stopped for repeating itself"


def statuses_of(chi, session, url, times):
    """How many turns ended with each status."""
    statuses = Counter()
    for outcome, tokens in converse(chi, session, url, times * WINDOW):
        status = LOOPED if outcome.to_json().get("stopped_by") == "loop-guard" else outcome.status
        statuses[status] += 1
        print(f"turn {statuses.total()}: {status}, {tokens:,} tokens so far", flush=True)
    return statuses


def main(times=10.0):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as unused:
        home = Path(folder)
        environment = isolated_environment(home)
        with mock.patch.dict(os.environ, environment, clear=True), real_server(WINDOW) as url:
            chi = Chi(home, home, unused)
            chi.configure(hosts={"real": {"url": url, "api": "openai"}}, models=REAL_MODELS)
            try:
                session = chi.new(model=f"real:{MODEL}")
                statuses = statuses_of(chi, session, url, times)
                summaries = [
                    m["chi"]["summary"]
                    for m in chi.saved(session)["messages"]
                    if "summary" in m.get("chi", ())
                ]
                print(chi.say(session, "/context"), chi.say(session, "/stats"), sep="\n\n")
            finally:
                end_workers(home)
    made = sum(summary["complete"] for summary in summaries)
    failed = statuses.total() - statuses["answered"] - statuses[LOOPED]
    print(
        f"\n{statuses.total()} turns, {made} summaries, {len(summaries) - made} drops without one"
    )
    print(", ".join(f"{number} {status}" for status, number in statuses.items()))
    print(f"turns that failed: {failed} (target 0: {'MISSED' if failed else 'met'})")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:2])))
