"""Becoming a process that its starter need not wait for."""

import os
import sys

_SPAWNED = "CHI_DETACHED"


def leave_parent() -> None:
    """The process that was started exits, and a copy of it returns. Call it before anything else.

    On macOS a forked child crashes when it loads Metal or the Security framework, so only Linux
    forks, which is quicker. Elsewhere the same command is started again.
    """
    if sys.platform == "linux":
        if os.fork():
            os._exit(0)
    elif not os.environ.pop(_SPAWNED, None):
        os.posix_spawn(sys.executable, sys.orig_argv, {**os.environ, _SPAWNED: "1"})
        os._exit(0)
