"""A detached worker: `python -m chi.worker ID`. `chi.client.launch` starts it."""

from __future__ import annotations

import gc
import os
import sys

from chi.core.detach import leave_parent


def main(session_id: str) -> None:
    """Run the worker. It prints one line, to say that it is listening or why it can't."""
    leave_parent()
    os.setsid()
    os.closerange(3, 4096)
    # Imports make no garbage, so running the garbage collector would only slow start-up.
    gc.disable()
    from chi.worker.detached import freeze_loaded_objects, run

    freeze_loaded_objects()
    # The process that started this worker closes this pipe once the session exists.
    sys.stdin.buffer.read()
    os._exit(run(session_id))


if __name__ == "__main__":
    main(sys.argv[1])
