"""A detached worker: `python -m chi.worker ID`. `chi.client.launch` starts it."""

from __future__ import annotations

import gc
import os
import sys

from chi.core.detach import leave_parent


def main(session_id: str) -> None:
    """Says on stdout, in one line, that it listens or why it can't."""
    leave_parent()
    os.setsid()
    os.closerange(3, 4096)
    # Nothing that loads now is garbage, so looking for any only takes time.
    gc.disable()
    from chi.worker.detached import run, settle_memory

    settle_memory()
    # Its starter may still be making the session, and closes this pipe when it has.
    sys.stdin.buffer.read()
    os._exit(run(session_id))


if __name__ == "__main__":
    main(sys.argv[1])
