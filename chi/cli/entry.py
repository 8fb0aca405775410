"""The `chi` command's first lines. What is here runs before click has loaded."""

import os
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from chi.core.version import VERSION

        print(f"chi {VERSION}")
        return
    if arguments[:1] == ["send"] and "--new" in arguments:
        from chi.client.launch import start_early

        start_early()
    try:
        from chi.cli.main import run

        code = run(arguments)
    except KeyboardInterrupt:
        code = 130
    if arguments[:1] == ["send"]:
        os._exit(code)  # It has flushed its output, and a script is waiting.
    sys.exit(code)
