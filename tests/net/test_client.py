"""The HTTP client against loopback servers and proxies. Host names are only ever given to a proxy, never looked up."""

import gzip
import select
import socket
import socketserver
import threading
from contextlib import closing, contextmanager

import pytest
from cryptography import x509

from berm.diagnostics import BermError
from berm.net.client import Client, TooLarge, _is_same_server
from berm.net.proxies import proxy_for
from berm.net.retries import Fault, Passing, Retries, Untrusted
from berm.net.tls import tls_context
from tests.lab.certificates import Authority
from tests.lab.servers import LOOPBACK
from tests.lab.web_server import WebServer


class Site(WebServer):
    def answer(self, request):
        return 200, request.body or b"hello"


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def fetch(url, environment=None, method="GET", headers=None, body=None, tls=None, limit=1 << 30):
    with closing(Client(environment or {}, tls)) as client, client.open(method, url, headers or {}, body) as response:
        return response.status, response.read(limit)


@contextmanager
def raw_server(handle):
    """Calls `handle` with each connection. Gives the port."""
    server = socketserver.ThreadingTCPServer((LOOPBACK, 0), lambda connection, *_: handle(connection))
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("state.example", "", True),
        ("127.0.0.1:8080", "", False),
        ("a.state.example", "other, .state.example", False),
        ("state.example", ".state.example,*.state.example", True),
        ("a.state.example", "*.state.example", False),
        ("[fd00::1]:8443", "[fd00::1]:8443", False),
        ("mystate.example", "state.example", True),
        ("state.example:8443", "state.example:8443", False),
        ("state.example", "state.example:443", False),
        ("state.example", "state.example:8443", True),
        ("10.1.2.3", "10.0.0.0/8", False),
        ("10.1.2.3", "*", False),
    ],
)
def test_proxies_are_chosen_as_the_peers_choose_them(host, no_proxy, is_proxied):
    chosen = proxy_for(f"https://{host}/x", {"https_proxy": "proxy.example:3128", "NO_PROXY": no_proxy})
    assert chosen == ("http://proxy.example:3128" if is_proxied else None)


def test_plain_requests_go_to_the_proxy_whole(site):
    assert fetch("http://u:p@state.test/a b?c=é", {"HTTP_PROXY": f"http://me:p%40ss@{site.host}"}) == (200, b"hello")
    (request,) = site.requests
    assert (request.path, request.query) == ("/a%20b", {"c": "é"})
    sent = [request.headers[name] for name in ("Host", "Authorization", "Proxy-Authorization")]
    assert sent == ["state.test", "Basic dTpw", "Basic bWU6cEBzcw=="]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_tls_is_tunnelled_through_a_proxy(authority, scheme):
    asked = []
    context = authority.server_context()
    context.load_cert_chain(*authority.issue("state.test"))

    def relay(near):
        near = context.wrap_socket(near, server_side=True) if scheme == "https" else near
        asked.append(near.recv(1 << 16))
        with near, socket.create_connection((LOOPBACK, int(secure.host.partition(":")[2]))) as far:
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    with Site(context) as secure, raw_server(relay) as port:
        environment = {"HTTPS_PROXY": f"{scheme}://me:pw@{LOOPBACK}:{port}", "SSL_CERT_FILE": str(authority.file)}
        with closing(Client(environment)) as client:
            for body in (b"one", b"two"):
                with client.open("PUT", "https://state.test/x", {}, body) as response:
                    assert response.read(100) == body
    assert asked == [
        b"CONNECT state.test:443 HTTP/1.1\r\nHost: state.test:443\r\nProxy-Authorization: Basic bWU6cHc=\r\n\r\n"
    ]
    assert (secure.requests[0].headers["Host"], secure.requests[0].headers["Proxy-Authorization"]) == (
        "state.test",
        None,
    )


def test_a_proxy_that_refuses_or_is_of_another_kind_is_named(site):
    site.interfere = lambda request: (407, b"")
    with pytest.raises(Fault, match="the proxy answered 407"):
        fetch("https://state.test", {"HTTPS_PROXY": site.url})
    with pytest.raises(Fault, match="only an http:// or https:// proxy"):
        fetch("https://state.test", {"HTTPS_PROXY": f"socks5://{site.host}"})


def test_trust_comes_from_a_bundle_or_a_folder(authority, tmp_path):
    from hashlib import sha1

    subject = x509.load_pem_x509_certificate(authority.file.read_bytes()).subject.public_bytes()
    folder = tmp_path / "certs"
    folder.mkdir()
    (folder / f"{sha1(subject[2:]).digest()[3::-1].hex()}.0").write_bytes(authority.file.read_bytes())
    commented = f"\ufeff# Főtanúsítvány\r\n{authority.file.read_text()}"
    with Site(authority.server_context()) as secure:
        for environment in ({"SSL_CERT_DIR": str(folder)}, {"SSL_CERT_FILE": str(authority.file)}):
            assert fetch(secure.url, environment) == (200, b"hello")
        assert fetch(secure.url, tls=tls_context({}, commented)) == (200, b"hello")
        with pytest.raises(Untrusted):
            fetch(secure.url)
        with pytest.raises(BermError, match="SSL_CERT_FILE"):
            fetch(secure.url, {"SSL_CERT_FILE": str(tmp_path / "missing")})


def test_a_redirect_takes_no_credential_to_another_origin(site):
    with Site() as other:
        site.interfere = lambda request: (307, b"", {"Location": other.url})
        headers = {"Authorization": "secret", "X-Token": "secret", "Accept": "a/b"}
        assert fetch(site.url, headers=headers) == (200, b"hello")
        assert fetch(site.url, method="PUT", body=b"state") == (307, b"")
        assert [[request.headers[name] for name in headers] for request in other.requests] == [[None, None, "a/b"]]


@pytest.mark.parametrize(("location", "problem"), [("/", "over 10 times"), ("file:///x", "not an HTTP")])
def test_a_redirect_that_leads_nowhere_is_refused(site, location, problem):
    site.interfere = lambda request: (302, b"", {"Location": location})
    with pytest.raises(Fault, match=problem):
        fetch(site.url)


def test_a_connection_is_kept_until_the_server_drops_it():
    served, dropped = [], threading.Event()

    def answer_twice(connection):
        for _ in range(2):
            connection.recv(1 << 16)
            served.append(connection)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        connection.shutdown(socket.SHUT_RDWR)
        dropped.set()

    with raw_server(answer_twice) as port, closing(Client({})) as client:
        for count in range(4):
            assert count != 2 or dropped.wait(60)
            with client.open("GET", f"http://{LOOPBACK}:{port}", {}) as response:
                assert response.read(2) == b"ok"
    assert len(set(served)) == 2


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n",
        b"HTTP/1.1 200 O",
        b'HTTP/1.1 200 OK\r\nETag: "1"\r\n',
        b"HTTP/1.1 200 OK\r\nContent-Length: 0",
        b"HTTP/1.1 103 Early Hints\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"whole", mtime=0)[:-9],
    ],
)
def test_half_a_reply_is_never_taken_for_a_whole_one(reply):
    with raw_server(lambda connection: (connection.recv(1 << 16), connection.sendall(reply))) as port:  # noqa: SIM117
        with pytest.raises(Passing):
            fetch(f"http://{LOOPBACK}:{port}")


def test_the_limit_covers_the_decompressed_reply(site):
    site.interfere = lambda request: (200, gzip.compress(bytes(10_000)), {"Content-Encoding": "gzip"})
    assert fetch(site.url, limit=10_000) == (200, bytes(10_000))
    with pytest.raises(TooLarge):
        fetch(site.url, limit=9_999)


def test_a_large_body_arrives_whole(site):
    body = bytes(range(256)) * 10_000
    assert fetch(site.url, method="PUT", body=body) == (200, body)


def test_a_header_that_cannot_be_sent_is_not_quoted(site):
    with pytest.raises(Fault, match="malformed") as raised:
        fetch(site.url, headers={"Authorization": "hunter2\nmore"})
    assert "hunter2" not in str(raised.value)


def test_pauses_grow_and_heed_the_server_up_to_a_limit(monkeypatch):
    pauses, waits = [], iter([0, 0, 7, 99, 0])
    monkeypatch.setattr("berm.net.retries.time.sleep", pauses.append)

    def attempt(is_last):
        raise Passing(f"last: {is_last}", next(waits))

    with pytest.raises(Passing, match="last: True"):
        Retries(4, 0.5, 16).run(attempt)
    assert (0.5 <= pauses[0] < 1 <= pauses[1] < 2, pauses[2:]) == (True, [7, 16])


def test_a_hint_before_the_reply_is_skipped():
    reply = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    with raw_server(lambda connection: (connection.recv(1 << 16), connection.sendall(reply))) as port:
        assert fetch(f"http://{LOOPBACK}:{port}") == (200, b"ok")


def test_credentials_follow_a_move_to_https_on_the_same_host_only():
    targets = ("https://a.test/x", "https://a.test:8443", "https://b.a.test", "http://a.test:81")
    assert [_is_same_server("http://a.test", target) for target in targets] == [True, False, False, False]
