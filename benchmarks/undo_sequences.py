"""Random sequences of changes, undo, redo and rewind, checked as in the property test.

    python -m benchmarks.undo_sequences [COUNT [STEPS [FIRST_SEED]]]

It fails, with the sequence, if anything is lost or if someone else's work is reverted.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from chi.config.load import Config
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.store import Checkpoints
from tests.support.harness import isolated_environment
from tests.support.undo_sequences import play_many

# So many share a store, and a path, before it is thrown away.
BATCH = 20
# Nothing here is about the disk, and syncing would take most of the time.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def main(count=10_000, steps=6, first_seed=0):
    seeds = range(int(first_seed), int(first_seed) + int(count))
    started, moved = time.monotonic(), 0
    for start in range(0, len(seeds), BATCH):
        with tempfile.TemporaryDirectory(dir=IN_MEMORY) as name:
            (home := Path(name).resolve() / "home").mkdir()
            with (
                mock.patch.dict(os.environ, isolated_environment(home), clear=True),
                Checkpoints(Limits.of(Config())) as checkpoints,
            ):
                moved += play_many(
                    seeds[start : start + BATCH], home.parent, checkpoints, int(steps)
                )
    print(
        f"{len(seeds):,} sequences of {steps} steps in {time.monotonic() - started:.0f} s. "
        f"Undo and redo changed {moved:,} files, lost none, and reverted nobody else's work"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
