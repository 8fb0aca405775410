"""The entry point of the `chi` command. This runs before click is loaded, so it must stay light."""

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
    # Imports make no garbage, so collect it less often to start faster.
    gc.set_threshold(50_000)
    try:
        from chi.cli.main import run

        code = run(arguments)
    except KeyboardInterrupt:
        code = 130
    if is_send:
        # Skip the interpreter's teardown. The output is flushed, and a script is waiting.
        os._exit(code)
    sys.exit(code)
