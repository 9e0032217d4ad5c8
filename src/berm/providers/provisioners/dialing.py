"""Connects and logs in along a route, trying again until its timeout: a new machine takes a while to accept logins.

Only the `connection` block counts. Nothing is read from ~/.ssh, as with the peers.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import asyncssh

from berm.diagnostics import error
from berm.providers.provisioners.connection import Host, Route, invalid
from berm.providers.provisioners.proxy import ProxyTunnel

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_ATTEMPT_SECONDS = 60.0


@asynccontextmanager
async def dialled(route: Route, output: Callable[[str], None]) -> AsyncIterator[asyncssh.SSHClientConnection]:
    async with AsyncExitStack() as stack:
        agent_keys = await _agent_keys(route, stack)
        logins = [_login(host, agent_keys) for host in route.hosts]
        logins[-1]["agent_forwarding"] = route.agent_socket if agent_keys and route.forwards_agent else False
        for line in _description(route):
            output(line)
        connection = await _keep_trying(route, logins, stack, output)
        output("Connected!")
        yield connection


async def _keep_trying(
    route: Route, logins: list[dict[str, Any]], stack: AsyncExitStack, output: Callable[[str], None]
) -> asyncssh.SSHClientConnection:
    pause, problem = _FIRST_PAUSE, ""
    with suppress(TimeoutError):
        async with asyncio.timeout(route.timeout):
            while True:
                try:
                    return await _attempt(route, logins, stack)
                except ConnectionError as cause:
                    if problem != str(cause):
                        problem = str(cause)
                        output(f"Still trying: {problem}")
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
    detail = f"Gave up on {route.hosts[-1].name} after {route.timeout:g} s. The last error: {problem or 'no answer'}."
    raise error("SSH connection timeout", f"{detail} Check the connection block, or raise its timeout.")


async def _attempt(route: Route, logins: list[dict[str, Any]], owner: AsyncExitStack) -> asyncssh.SSHClientConnection:
    tunnel: Any = route.proxy and ProxyTunnel(route.proxy)
    async with AsyncExitStack() as opened:
        for host, login in zip(route.hosts, logins, strict=True):
            try:
                tunnel = await _connect(host, tunnel, login)
            except (OSError, asyncssh.Error) as cause:
                raise ConnectionError(f"{host.user}@{host.name}:{host.port}: {str(cause) or 'no answer'}") from cause
            except UnicodeError:
                raise invalid(f'The argument "{host.prefix}host" is not a host name or an address.') from None
            opened.push_async_callback(_hang_up, tunnel)
        owner.push_async_exit(opened.pop_all())
    return tunnel


async def _connect(host: Host, tunnel: Any, login: dict[str, Any]) -> asyncssh.SSHClientConnection:
    try:
        return await asyncssh.connect(host.name, host.port, tunnel=tunnel, **login)
    except asyncssh.HostKeyNotVerifiable:
        if not host.host_key:
            raise
        # A host that has a certificate shows its bare key only to a client that trusts no authority.
        keys_only: dict[str, Any] = {"known_hosts": (login["known_hosts"][0], [], [])}
        return await asyncssh.connect(host.name, host.port, tunnel=tunnel, **login | keys_only)


async def _hang_up(connection: asyncssh.SSHClientConnection) -> None:
    connection.close()
    await connection.wait_closed()


def _login(host: Host, agent_keys: list[asyncssh.SSHKeyPair]) -> dict[str, Any]:
    return {
        "username": host.user,
        "password": host.password or None,
        "client_keys": [*_own_keys(host), *agent_keys] or None,
        "known_hosts": _trusted(host),
        "connect_timeout": _ATTEMPT_SECONDS,
        "keepalive_interval": 10,
        "keepalive_count_max": 12,
        **dict.fromkeys(("config", "agent_path", "gss_host", "x509_trusted_certs")),
    }


def _own_keys(host: Host) -> list[asyncssh.SSHKeyPair]:
    if not host.private_key:
        if host.certificate:
            raise invalid(f'The argument "{host.prefix}certificate" needs "{host.prefix}private_key".')
        return []
    try:
        key = asyncssh.import_private_key(host.private_key.strip().encode())
    except ValueError:
        detail = "must be the text of a private key with no passphrase. Put a protected key in the SSH agent."
        raise invalid(f'The argument "{host.prefix}private_key" {detail}') from None
    try:
        certified = (key, asyncssh.import_certificate(host.certificate.strip().encode())) if host.certificate else key
        return list(asyncssh.load_keypairs([certified]))
    except ValueError:
        raise invalid(f'The argument "{host.prefix}certificate" must be a certificate for the private key.') from None


def _trusted(host: Host) -> tuple[list[asyncssh.SSHKey], ...] | None:
    """The key may be the host's own, or that of the authority which signed it."""
    if not host.host_key:
        return None
    try:
        key = asyncssh.import_public_key(host.host_key.strip().encode())
    except ValueError:
        raise invalid(f'The argument "{host.prefix}host_key" must be a public key, as in a .pub file.') from None
    return [key], [key], []


async def _agent_keys(route: Route, stack: AsyncExitStack) -> list[asyncssh.SSHKeyPair]:
    if not route.agent_socket:
        return []
    try:
        agent = await stack.enter_async_context(asyncssh.connect_agent(route.agent_socket))
        keys = await agent.get_keys()
    except (OSError, ValueError) as cause:
        if any(host.private_key or host.password for host in route.hosts):
            return []
        raise error("SSH agent not available", f"SSH_AUTH_SOCK names an agent that does not answer: {cause}.") from None
    wanted = route.agent_identity
    public = _public_half(wanted) if wanted else b""
    return sorted(keys, key=lambda key: not (key.public_data == public or (key.get_comment() or "").endswith(wanted)))


def _public_half(identity: str) -> bytes:
    """An identity is a key's file, or else the end of its comment."""
    for path in (f"{identity}.pub", identity):
        with suppress(OSError, ValueError):
            return asyncssh.read_public_key(os.path.expanduser(path)).public_data
    return b""


def _description(route: Route) -> list[str]:
    lines = []
    for host in reversed(route.hosts):
        lines.append("Using configured bastion host..." if host.prefix else "Connecting to remote host via SSH...")
        lines += [f"  Host: {host.name}", f"  User: {host.user}"]
        used = {
            "Password": host.password,
            "Private key": host.private_key,
            "Certificate": host.certificate,
            "SSH Agent": route.agent_socket,
            "Checking Host Key": host.host_key,
        }
        lines += [f"  {name}: {'true' if value else 'false'}" for name, value in used.items()]
    if route.proxy:
        lines += ["Using configured proxy host...", f"  ProxyHost: {route.proxy.name}"]
    return lines
