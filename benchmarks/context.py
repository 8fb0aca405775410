"""What each context strategy sends and makes a server read again, and how the view scales.

    python -m benchmarks.context

The real window replays a seeded workload in memory: read a few files, edit one, run the tests,
read it again. Tokens are characters / 4, so the first table is the same on every machine.
"""

import gc
import random
import sys
import time
from itertools import pairwise

from chi.window.tokens import message_size
from tests.support.simulation import Simulation, edit, execute, forget, read

STEPS_PER_TURN = 10
RULES = ("next_request", "payoff", "turn_end")
STRATEGIES = (["stale"], ["forget"], ["stale", "forget"])
UNBOUNDED = 10**9
# Ten times the steps may cost this many times as much.
LINEAR = 15


def workload(steps):
    """Turns, each a list of calls."""
    chance = random.Random(5)
    files = {f"src/m{n}.py": "x = f(x)  # code\n" * chance.randint(60, 400) for n in range(12)}
    for _ in range(steps // STEPS_PER_TURN):
        target, helper, other = chance.sample(sorted(files), 3)
        tests = execute("test passed\n" * chance.randint(5, 80))
        yield [
            read(target, files[target]),
            read(helper, files[helper]),
            edit(target),
            tests,
            read(target, files[target]),
            read(other, files[other][:680], start_line=1, end_line=40),
            edit(target),
            tests,
            read(other, files[other]),
            read(target, files[target]),
        ]


def replay(session, steps, *, forgets=False):
    """With `forgets`, the model starts each turn by forgetting what the last but one read."""
    outputs = []
    for calls in workload(steps):
        session.begin("Make the next change.")
        if forgets and len(outputs) > 1:
            session.step(forget(ids=outputs[-2], note="The change is made and the tests pass."))
        outputs.append([])
        for call in calls:
            session.step(call)
            outputs[-1] += session.messages[-1].tool_ids
        session.answer()
        yield


def traffic(strategy, rule, window=UNBOUNDED):
    session = Simulation(window, strategy=strategy, apply=rule)
    session.summary = "A note on the work so far. " * 60
    for _ in replay(session, 200, forgets="forget" in strategy):
        pass
    sizes = [sum(map(message_size, request)) for request in session.requests]
    again = []
    for earlier, later in pairwise(session.requests):
        newest = max(n for n, message in enumerate(later) if message.role == "assistant")
        same = next(
            (n for n, (a, b) in enumerate(zip(earlier, later, strict=False)) if a != b), newest
        )
        again.append(sum(map(message_size, later[same:newest])))
    summaries = sum(message_size(request.messages[0]) for request in session.summary_requests)
    return (
        (sum(sizes) + summaries) // 4,
        (sum(again) + summaries) // 4,
        sum(map(bool, again)),
        max(sizes) // 4,
    )


def print_traffic():
    print(
        "| Strategy | Rule | Window | Tokens sent | Read again | Cache breaks | Largest request |"
    )
    print("|---|---|---|--:|--:|--:|--:|")
    cases = [([], "payoff", UNBOUNDED)]
    cases += [(strategy, rule, UNBOUNDED) for strategy in STRATEGIES for rule in RULES]
    cases += [(strategy, "payoff", 32_768) for strategy in ([], ["stale"])]
    for strategy, rule, window in cases:
        names = ", ".join(strategy) or "none", rule if strategy else "any"
        size = "ample" if window == UNBOUNDED else f"{window:,}"
        figures = (f"{figure:,}" for figure in traffic(strategy, rule, window))
        print("| " + " | ".join((*names, size, *figures)) + " |")


def best_of(times, work):
    def once():
        gc.collect()
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(times))


def building(steps, strategy):
    """Seconds for a new worker's first request, with every stale read still to be found."""
    source = Simulation(UNBOUNDED)
    for _ in replay(source, steps):
        source.requests.clear()

    def first_request():
        session = Simulation(
            UNBOUNDED, messages=source.messages, strategy=strategy, apply="next_request"
        )
        session.begin()
        session.request()

    return best_of(5, first_request)


def stepping(steps, strategy):
    """Seconds for a whole session, request by request, in a window that never fills."""

    def whole_session():
        session = Simulation(UNBOUNDED, strategy=strategy)
        for _ in replay(session, steps):
            session.requests.clear()

    return best_of(3, whole_session)


def print_scaling():
    met = True
    print("\n| CPU time | Strategy | 200 steps | 2,000 steps | Ratio | Linear |")
    print("|---|---|--:|--:|--:|---|")
    for label, measure in (("Building the view", building), ("Every request", stepping)):
        for strategy in ([], ["stale"]):
            short, long = measure(200, strategy), measure(2000, strategy)
            met &= (linear := long / short <= LINEAR)
            print(
                f"| {label} | {', '.join(strategy) or 'none'} | {short * 1000:.1f} ms "
                f"| {long * 1000:.1f} ms | {long / short:.1f}x | {'met' if linear else 'MISSED'} |"
            )
    return met


if __name__ == "__main__":
    print_traffic()
    sys.exit(0 if print_scaling() else 1)
