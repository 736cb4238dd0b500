"""A proxy on loopback whose connections share one limit on what they download."""

import os
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_PIECE_BYTES = 1 << 16
_BURST_SECONDS = 0.05


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        request = self.request.recv(_PIECE_BYTES)
        method, target, _ = request.decode("latin-1").split(" ", 2)
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        with (
            suppress(OSError),
            socket.create_connection((address.hostname, address.port or 80)) as server,
        ):
            if method == "CONNECT":
                self.request.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                server.sendall(request)
            while True:
                for end in select.select([server, self.request], [], [])[0]:
                    if not (data := end.recv(_PIECE_BYTES)):
                        return
                    if end is server:
                        self.server.wait_to_send(len(data))
                    (self.request if end is server else server).sendall(data)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, megabits):
        super().__init__(("127.0.0.1", 0), _Relay)
        self._seconds_a_byte = 8 / (megabits * 1e6)
        self._free_at, self._lock = 0.0, threading.Lock()

    def wait_to_send(self, count):
        with self._lock:
            start = max(self._free_at, time.monotonic() - _BURST_SECONDS)
            self._free_at = due = start + count * self._seconds_a_byte
        time.sleep(max(0.0, due - time.monotonic()))


@contextmanager
def slow_link(megabits):
    """Yields the variables that send a program through it."""
    if any(name.lower() in ("https_proxy", "all_proxy") for name in os.environ):
        raise SystemExit("This proxy connects directly, so it cannot stand behind another one.")
    with _Proxy(megabits) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = "http://{}:{}".format(*proxy.server_address)
        yield {"HTTPS_PROXY": address, "HTTP_PROXY": address, "NO_PROXY": "", "no_proxy": ""}
        proxy.shutdown()
