"""Runs inside the confinement: `relay.py PORT SOCKET COMMAND...` runs the command, while a
loopback port leads to the socket file, which is the one way out."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress


def _pump(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _serve(listener, path):
    while True:
        inner, outer = listener.accept()[0], socket.socket(socket.AF_UNIX)
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outer.connect(path)
        for ends in ((inner, outer), (outer, inner)):
            threading.Thread(target=_pump, args=ends, daemon=True).start()


if __name__ == "__main__":
    port, path, *command = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", int(port)))
    threading.Thread(target=_serve, args=(listener, path), daemon=True).start()
    sys.exit(subprocess.call(command))
