"""A relay on loopback that makes a server seem far away."""

import queue
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

from benchmarks.measure import connection


def _relay(source, target, delay):
    """Passes on each piece after the delay, without holding up those behind it."""
    pieces = queue.Queue(256)

    def receive():
        with suppress(OSError):
            while piece := source.recv(2**18):
                pieces.put((time.monotonic() + delay, piece))
        pieces.put(None)

    threading.Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        for due, piece in iter(pieces.get, None):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def delayed(url, round_trip):
    """Yields a URL for the same database, on which a round trip takes that many seconds more."""
    server = connection(url)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((server.host, server.port)) as far:
                for end in (self.request, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_relay, args=(self.request, far, round_trip / 2), daemon=True).start()
                _relay(far, self.request, round_trip / 2)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield url.replace(f"{server.host}:{server.port}", f"127.0.0.1:{relay.server_address[1]}")
        finally:
            relay.shutdown()
