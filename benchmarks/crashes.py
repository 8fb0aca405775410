"""kill -9 a worker at random points of multi-step turns: `python -m benchmarks.crashes [KILLS]`.

After each kill it checks that every accepted message and finished step is there, that no call ran
twice, and that the next message works. The first loss ends the run.
"""

import random
import sys
from collections import Counter

from benchmarks.bench import Verdicts, fresh_chi
from tests.support.crashes import kill_once, marking_model

KILLS_PER_SESSION = 10


def main(kills=1000):
    chance, statuses, slowest = random.Random(3), Counter(), 0
    with fresh_chi() as chi:
        chi.server.script = marking_model
        for first in range(0, kills, KILLS_PER_SESSION):
            session_id = chi.new()
            for number in range(first, min(first + KILLS_PER_SESSION, kills)):
                status, delay = kill_once(chi, session_id, number, chance)
                statuses[status] += 1
                slowest = max(slowest, delay)
            chi.client.stop(session_id)
    print(f"{kills} kills, 0 lost; waiters heard {dict(statuses)}")
    verdicts = Verdicts()
    verdicts.at_most("slowest word to a waiter", slowest, 1, " s")
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
