"""`python -m benchmarks.crashes [KILLS [SEED]]`. The first loss or wrong report ends the run."""

import random
import sys
from collections import Counter

from benchmarks.bench import Verdicts, fresh_chi
from benchmarks.crashes.killable_workers import killable_workers
from benchmarks.crashes.scenes import SCENES, scripted_model

KILLS_PER_SESSION = 10


def run(chi, kills, seed, scenes=SCENES):
    """How often each scene was killed with each report, and the slowest word to a waiter."""
    chance, heard, slowest = random.Random(seed), Counter(), 0
    chi.server.script = scripted_model
    chi.configure(log={"disable": True})
    with killable_workers(chi.home) as countdown:
        while heard.total() < kills:
            kind = chance.choices(scenes, [scene.share for scene in scenes])[0]
            scene = kind(chi, countdown, chance)
            for number in range(min(KILLS_PER_SESSION, kills - heard.total())):
                if status := scene.play(number):
                    heard[kind.__name__.lower(), status] += 1
            slowest = max(slowest, scene.slowest)
            scene.clear()
    return heard, slowest


def main(kills=1000, seed=3):
    with fresh_chi() as chi:
        heard, slowest = run(chi, kills, seed)
    for (scene, status), count in sorted(heard.items()):
        print(f"{scene:12}{status:13}{count:6}")
    print(f"{heard.total()} kills, nothing lost, no wrong report")
    verdicts = Verdicts()
    verdicts.at_most("slowest word to a waiter", slowest, 1, " s")
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
