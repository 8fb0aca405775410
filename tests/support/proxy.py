"""A reverse proxy on loopback, set up as most are: it strips its path and sends its own Host."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


def _copy(read, target):
    with suppress(OSError, ValueError):  # The handler may have closed the file that is read.
        while data := read(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline().rstrip() + b"\r\n", b"\r\n"))
        head, is_ours = re.subn(rb"^(\w+) /chi/", rb"\1 /", head)
        if not is_ours:
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
            return
        port = self.server.upstream_port
        head = re.sub(rb"(?im)^host: .*\r", b"Host: 127.0.0.1:%d\r" % port, head)
        head = re.sub(rb"(?im)^connection: keep-alive", b"Connection: close", head)
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.sendall(head + b"\r\n")
            threading.Thread(target=_copy, args=(self.rfile.read1, upstream), daemon=True).start()
            _copy(upstream.recv, self.connection)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


@contextmanager
def reverse_proxy():
    """Its `url` ends with /chi/. Set its `upstream_port` before the first request."""
    with _Server(("127.0.0.1", 0), _Handler) as proxy:
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}/chi/"
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
