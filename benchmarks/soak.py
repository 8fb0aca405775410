"""Many sessions at once under faults: `python -m benchmarks.soak [MINUTES [SESSIONS]]`. Linux only.

Each session gets one message after another, on loopback, while the server answers some requests
with a 429, a 500 or a cut stream, and some turns are canceled or have their worker killed.
"""

import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.bench import Verdicts, fresh_chi, process_status
from chi import SessionError
from chi.core.files import read_json_object
from chi.sessions.sidecar import Sidecar
from tests.plugins.rlm.sandboxes import adopting_orphans
from tests.support.harness import eventually, worker_pids
from tests.support.model_server import Reply, run
from tests.support.records import check_schema

# A waiter that has heard nothing after this long has hung.
PATIENCE_SECONDS = 180


class FaultyModel:
    def __init__(self):
        self.chance, self.faults, self.calm = random.Random(7), Counter(), False

    def __call__(self, request):
        last, roll = request.messages[-1], 1 if self.calm else self.chance.random()
        # The server keeps every request, so empty this one to bound the memory.
        request.json["messages"], request.body = [], b""
        for fault, below, reply in (
            ("429", 0.005, Reply("slow down", status=429, headers={"Retry-After": "1"})),
            ("500", 0.055, Reply("oops", status=500)),
            ("cut", 0.105, Reply("Half an answer. " * 9, cut=self.chance.choice(["drop", "end"]))),
        ):
            if roll < below:
                self.faults[fault] += 1
                return reply
        if last["role"] == "user":
            return run(f"echo {request.index}")
        return Reply("The whole answer.", delay=0 if self.calm else self.chance.random())


def drive(chi, session_id, seed, until, actions):
    """Returns how each message ended. Every one must be in the history or handed back."""
    chance, kept, statuses = random.Random(seed), [], Counter()
    while time.monotonic() < until:
        text = f"message {seed}-{statuses.total()}"
        sent, roll = chi.client.send(session_id, text, queue=True), chance.random()
        if roll < 0.1:
            time.sleep(chance.random())
            with suppress(ProcessLookupError, SessionError):
                if roll < 0.05:
                    actions["cancel"] += chi.client.cancel(session_id)
                elif pid := chi.pid(session_id):
                    os.kill(pid, signal.SIGKILL)
                    actions["kill"] += 1
        outcome = chi.client.wait(sent, PATIENCE_SECONDS)
        assert outcome.status in ("answered", "failed", "canceled", "worker_gone"), outcome
        assert outcome.text in ("", "The whole answer.")
        statuses[outcome.status] += 1
        if outcome.status == "failed" and not outcome.kept_steps:
            assert text in str(read_json_object(Sidecar(session_id).returned))
        else:
            kept.append(text)
        time.sleep(chance.random() * 2)
    chi.say(session_id, "/help")  # Has a new worker settle what a killed one left.
    record = chi.saved(session_id)
    check_schema(record)
    assert [one["content"] for one in record["messages"] if one["role"] == "user"][1:] == kept
    return statuses


def watch_survivor(chi, session_id, until):
    """One more session, never killed: its worker's memory and descriptors, early and late."""
    with chi.client.events(session_id) as events:
        threading.Thread(target=list, args=[events], daemon=True).start()
        pid, samples = chi.pid(session_id), []
        while time.monotonic() < until:
            sent = chi.client.send(session_id, "again")
            if len(samples) % 10 == 5:
                chi.client.cancel(session_id)
            chi.client.wait(sent, PATIENCE_SECONDS)
            time.sleep(0.5)
            samples.append(process_status(pid))
    return samples


def any_process_left():
    """Orphans become this process's children, so reaping them all finds any that still runs."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def main(minutes=10.0, count=50):
    verdicts, model, actions = Verdicts(), FaultyModel(), Counter()
    with adopting_orphans(), fresh_chi() as chi, ThreadPoolExecutor(int(count) + 1) as pool:
        chi.configure(
            retry={"base_delay": 0.5, "max_delay": 8}, session={"idle_exit_minutes": 0.25}
        )
        chi.server.script, model.calm = model, True
        descriptors = process_status(os.getpid())[1]
        survivor, *sessions = ids = [chi.new() for _ in range(int(count) + 1)]
        for session_id in ids:
            chi.say(session_id, "hello")
        model.calm, until = False, time.monotonic() + minutes * 60
        watching = pool.submit(watch_survivor, chi, survivor, until)
        drivers = [
            pool.submit(drive, chi, one, n, until, actions) for n, one in enumerate(sessions)
        ]
        statuses, samples = sum((one.result() for one in drivers), Counter()), watching.result()
        eventually(lambda: not worker_pids(chi.home), timeout=90)
        time.sleep(2)
        print(f"{count:g} sessions, {minutes:g} minutes: {statuses.total()} messages, none lost")
        print(f"outcomes {dict(statuses)}\nfaults {dict(model.faults + actions)}")
        early, late = samples[:5], samples[-5:]
        print(f"one worker over {len(samples)} turns: {early[-1][0]:.1f} to {late[-1][0]:.1f} MiB")
        growth = max(one[1] for one in late) - max(one[1] for one in early)
        verdicts.at_most("that worker's growth in memory", late[-1][0] - early[-1][0], 5, " MiB")
        verdicts.at_most("that worker's growth in descriptors", growth, 0, "")
        verdicts.at_most("processes left", any_process_left(), 0, "")
        left_open = process_status(os.getpid())[1] - descriptors
        verdicts.at_most("descriptors left open by clients", left_open, 0, "")
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
