"""A loopback relay that delays what clients send, as the way to a real cluster does."""

import contextlib
import socket
import socketserver
import threading
import time

from tests.lab.servers import LOOPBACK


@contextlib.contextmanager
def delayed(port, seconds):
    """Yield a port that leads to `port`, and on which each round trip takes `seconds` longer."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((LOOPBACK, port)) as server:
                threading.Thread(target=_copy, args=(server, self.request, 0), daemon=True).start()
                _copy(self.request, server, seconds)

    class Listener(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Listener((LOOPBACK, 0), Relay) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()


def _copy(source, sink, seconds):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # What arrives during the pause goes with it, so a request that is sent in parts is delayed once.
        while source.recv(1, socket.MSG_PEEK):
            time.sleep(seconds)
            sink.sendall(source.recv(1 << 20))
        sink.shutdown(socket.SHUT_RDWR)
