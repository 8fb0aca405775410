"""A small program between the SDK and a stdio server, which passes the server's output on.

Without it, the SDK would buffer an endless line until memory ran out, and a hung server would
outlive a killed worker. This program leads the server's process group, and ends it in both cases.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time

MAX_LINE_BYTES = 32 << 20
# How long a server gets to clean up after its input ends.
_GRACE_SECONDS = 2


def end_group(complaint: str = "") -> None:
    if complaint:
        print(complaint, file=sys.stderr, flush=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def end_when_unread() -> None:
    watch = select.poll()
    watch.register(sys.stdout, select.POLLERR | select.POLLHUP)
    watch.poll()
    time.sleep(_GRACE_SECONDS)
    end_group()


def main(command: list[str]) -> None:
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"{error.strerror}: {command[0]}")
    assert server.stdout
    # The SDK's TERM goes to the whole group. Ignore it here, so that the server has time to act on
    # it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=end_when_unread, daemon=True).start()
    try:
        while line := server.stdout.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                end_group(f"chi: it printed a line of over {MAX_LINE_BYTES >> 20} MiB")
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
        server.wait(_GRACE_SECONDS)
    finally:
        end_group()


if __name__ == "__main__":
    main(sys.argv[1:])
