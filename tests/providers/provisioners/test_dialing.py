"""Each way of reaching and logging in to a real sshd."""

import asyncio
import contextlib
import ssl

import pytest

from berm.diagnostics import BermError
from tests.lab.servers import LOOPBACK, free_port, serve

HELLO = {"inline": ["echo hello"]}


def login(sshd, changes):
    """A value such as `<host.pub` stands for the text of that key."""
    keys = {name: sshd.key(value[1:]) for name, value in changes.items() if str(value).startswith("<")}
    return sshd.login | changes | keys


@pytest.mark.parametrize(
    "changes",
    [
        {"private_key": "<certified", "certificate": "<certified-cert.pub"},
        {"host_key": "<host.pub"},
        {"host_key": "<authority.pub"},
        {"bastion_host": LOOPBACK, "bastion_host_key": "<host.pub"},
        {"bastion_host": LOOPBACK, "bastion_private_key": "<certified", "bastion_certificate": "<certified-cert.pub"},
    ],
)
async def test_logins(provision, sshd, changes):
    assert await provision("remote-exec", login(sshd, changes), **HELLO) == ["hello"]


async def test_a_password_is_tried_after_a_key_and_never_shown(provision, sshd):
    changes = {"private_key": "<stranger", "password": sshd.password}
    assert await provision("remote-exec", login(sshd, changes), **HELLO) == ["hello"]
    assert sshd.password not in "".join(provision.lines)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"private_key": "<stranger"}, "Permission denied"),
        ({"host_key": "<stranger.pub"}, "is not trusted"),
        ({"bastion_host": LOOPBACK, "bastion_host_key": "<stranger.pub"}, "is not trusted"),
        ({"bastion_host": LOOPBACK, "bastion_private_key": "<stranger"}, "Permission denied"),
    ],
)
async def test_refused_logins_are_retried_and_explained(provision, sshd, changes, reason):
    task = asyncio.create_task(provision("remote-exec", login(sshd, changes), **HELLO))
    await provision.until(lambda: task.done() or any(line.startswith("Still trying") for line in provision.lines))
    assert task.cancel()
    assert reason in provision.lines[-1]


async def test_the_timeout_gives_the_last_error(provision, sshd):
    with pytest.raises(BermError, match=r"Gave up on 127.0.0.1 after 0.6 s. The last error: berm@127.0.0.1:\d+: "):
        await provision("remote-exec", sshd.login | {"port": free_port(), "timeout": "600ms"}, **HELLO)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"type": "winrm", "https": True}, "does not speak WinRM"),
        ({"type": "telnet"}, '"telnet" does not exist'),
        ({"host": ""}, '"host" must be set'),
        ({"port": 70000}, '"port" must be a whole number'),
        ({"timeout": "soon"}, '"timeout" must be a duration'),
        ({"target_platform": "plan9"}, '"unix" or "windows"'),
        ({"proxy_host": LOOPBACK, "proxy_scheme": "ftp"}, '"http" or "https"'),
        ({"private_key": "~/.ssh/id_rsa"}, '"private_key" must be the text of a private key'),
        ({"private_key": "<user.pub"}, '"private_key" must be the text of a private key'),
        ({"certificate": "<certified-cert.pub"}, '"certificate" must be a certificate for the private key'),
        ({"certificate": "<certified-cert.pub", "private_key": None}, 'needs "private_key"'),
        ({"host_key": "nonsense"}, '"host_key" must be a public key'),
    ],
)
async def test_bad_connection_blocks(provision, sshd, changes, message):
    with pytest.raises(BermError, match=message):
        await provision("remote-exec", login(sshd, changes), **HELLO)


async def test_a_connection_block_is_needed(provision):
    with pytest.raises(BermError, match="Missing connection configuration"):
        await provision("remote-exec", **HELLO)


async def test_the_agent_logs_in_and_is_forwarded_only_on_purpose(provision, sshd, lab):
    socket = sshd.folder / "agent"
    provision.environment["SSH_AUTH_SOCK"] = str(socket)
    keyless = sshd.login | {"private_key": None, "agent_identity": "user"}
    with pytest.raises(BermError, match="SSH agent not available"):
        await provision("remote-exec", keyless, **HELLO)
    assert await provision("remote-exec", sshd.login, **HELLO) == ["hello"]
    with serve([lab.program("ssh-agent"), "-D", "-a", socket], log=lab.scratch / "agent.log", ready=socket.exists):
        sshd.tool("ssh-add", "stranger", "user", env=provision.environment)
        listing = ["ssh-add -L | cut -d' ' -f3"]
        assert await provision("remote-exec", keyless | {"agent": True}, inline=listing) == ["stranger", "user"]
        for without in (sshd.login | {"agent": False}, keyless | {"host_key": None}):
            assert await provision("remote-exec", without, inline=['echo "[$SSH_AUTH_SOCK]"']) == ["[]"]


@contextlib.asynccontextmanager
async def proxy_to(sshd, requests, tls):
    """Refuses the first request. Then its reply and the server's greeting go out in one piece."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def handle(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        if len(requests) == 1:
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            writer.close()
            return
        from_sshd, to_sshd = await asyncio.open_connection(sshd.host, sshd.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + await from_sshd.readline())
        await asyncio.gather(copy(reader, to_sshd), copy(from_sshd, writer))

    async with await asyncio.start_server(handle, LOOPBACK, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_through_a_proxy_and_a_bastion(provision, sshd, monkeypatch, scheme):
    requests, tls = [], None
    if scheme == "https":
        names = ["-subj", "/CN=proxy", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        sshd.tool(
            "openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-keyout", "tls", "-out", "tls.crt", *names
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sshd.folder / "tls.crt", sshd.folder / "tls")
        monkeypatch.setenv("SSL_CERT_FILE", str(sshd.folder / "tls.crt"))
    async with proxy_to(sshd, requests, tls) as port:
        proxy = {"proxy_scheme": scheme, "proxy_host": LOOPBACK, "proxy_port": port}
        route = sshd.login | proxy | {"proxy_user_name": "a", "proxy_user_password": "b", "bastion_host": LOOPBACK}
        assert await provision("remote-exec", route, **HELLO) == ["hello"]
    target = f"{LOOPBACK}:{sshd.port}"
    assert (
        requests
        == [f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nProxy-Authorization: Basic YTpi\r\n\r\n".encode()] * 2
    )
    assert any(line.endswith("the proxy answered 'HTTP/1.1 502 Bad Gateway'") for line in provision.lines)
