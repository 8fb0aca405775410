"""The `chi` command's first lines. What is here runs before click has loaded."""

import gc
import os
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from chi.core.version import VERSION

        print(f"chi {VERSION}")
        return
    is_send = arguments[:1] == ["send"]
    if is_send and "--new" in arguments and "--scratch" not in arguments:
        from chi.client.launch import start_early

        start_early()
    # Nothing that imports make is garbage, so don't look for any until there could be some.
    gc.set_threshold(50_000)
    try:
        from chi.cli.main import run

        code = run(arguments)
    except KeyboardInterrupt:
        code = 130
    if is_send:
        os._exit(code)  # It has flushed its output, and a script is waiting.
    sys.exit(code)
