"""Detaching a process, so that whoever started it need not wait for it."""

import os
import sys

_SPAWNED = "CHI_DETACHED"


def leave_parent() -> None:
    """Exit this process, and continue in a copy of it. Call this before anything else.

    On macOS a forked child crashes when it loads Metal or the Security framework, so only Linux
    forks, which is quicker. Elsewhere the same command is started again.
    """
    if sys.platform == "linux":
        if os.fork():
            os._exit(0)
    elif not os.environ.pop(_SPAWNED, None):
        os.posix_spawn(sys.executable, sys.orig_argv, {**os.environ, _SPAWNED: "1"})
        os._exit(0)
