"""A proxy on loopback for a kubeconfig's `proxy-url`. It speaks HTTP CONNECT and SOCKS 5, and leads to one port."""

import base64
import contextlib
import select
import socket
import socketserver
import threading

from tests.lab.servers import LOOPBACK


@contextlib.contextmanager
def run_proxy(port, login=""):
    """Yield its own port, and the hosts that it was asked for. `login` is NAME:PASSWORD, if it needs one."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            if self.socks() if self.rfile.read(1) == b"\5" else self.connect():
                with socket.create_connection((LOOPBACK, port)) as server, contextlib.suppress(OSError):
                    ends = {self.request: server, server: self.request}
                    while data := (source := select.select(list(ends), [], [])[0][0]).recv(1 << 16):
                        ends[source].sendall(data)

        def connect(self):
            lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
            asked.append(lines[0].split()[1].rpartition(":")[0])
            is_allowed = not login or f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}" in lines
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" if is_allowed else b"HTTP/1.1 407 No\r\n\r\n")
            return is_allowed

        def socks(self):
            self.counted()
            self.wfile.write(b"\5\2" if login else b"\5\0")
            if login:
                self.rfile.read(1)
                is_allowed = f"{self.counted()}:{self.counted()}" == login
                self.wfile.write(bytes([1, not is_allowed]))
                if not is_allowed:
                    return False
            self.rfile.read(4)
            asked.append(self.counted())
            self.rfile.read(2)
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            return True

        def counted(self):
            return self.rfile.read(self.rfile.read(1)[0]).decode()

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1], asked
        server.shutdown()
