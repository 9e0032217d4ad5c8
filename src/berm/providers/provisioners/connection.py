"""Reads a `connection` block into the machines to pass through, with every default filled in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.providers.provisioners.base import given
from berm.values.core import BadValue, Value

_SCRIPT_PATHS = {"unix": "/tmp/terraform_%RAND%.sh", "windows": "C:/windows/temp/terraform_%RAND%.cmd"}
_PROXY_PORTS = {"http": 80, "https": 443}


class Host(Struct, frozen=True, kw_only=True):
    prefix: str
    """What its arguments' names start with."""
    name: str
    port: int
    user: str
    password: str
    private_key: str
    certificate: str
    host_key: str


class Proxy(Struct, frozen=True, kw_only=True):
    name: str
    port: int
    tls: bool
    user: str
    password: str


class Route(Struct, frozen=True, kw_only=True):
    proxy: Proxy | None
    hosts: tuple[Host, ...]
    """The bastion, if there is one, and then the target."""
    agent_socket: str
    agent_identity: str
    forwards_agent: bool
    timeout: float
    windows: bool
    script_path: str


def invalid(detail: str) -> BermError:
    return error("Invalid connection configuration", detail)


def route_of(connection: Value | None, environment: Mapping[str, str]) -> Route:
    if connection is None:
        raise error("Missing connection configuration for provisioner", "Add a connection block that names the host.")
    settings = {name: value for name, value in given(connection).items() if value != ""}
    kind = settings.get("type", "ssh")
    if kind == "winrm":
        raise error("Unsupported connection type", 'Berm does not speak WinRM. Use "ssh" with target_platform set.')
    if kind != "ssh":
        raise error("Unsupported connection type", f'The connection type "{kind}" does not exist. Use "ssh".')
    if "host" not in settings:
        raise invalid('The argument "host" must be set, and not be empty.')
    platform = settings.get("target_platform", "unix")
    if platform not in _SCRIPT_PATHS:
        raise invalid('The argument "target_platform" must be "unix" or "windows".')
    target = _host(settings, "")
    socket = environment.get("SSH_AUTH_SOCK", "")
    return Route(
        proxy=_proxy(settings) if "proxy_host" in settings else None,
        hosts=(_host(settings, "bastion_"), target) if "bastion_host" in settings else (target,),
        agent_socket=socket if settings.get("agent", True) else "",
        # Whoever answers can log in anywhere with a forwarded agent, so an unverified host gets it only on request.
        forwards_agent=settings.get("agent", bool(target.host_key)),
        agent_identity=settings.get("agent_identity", ""),
        timeout=_seconds(settings.get("timeout", "5m")),
        windows=platform == "windows",
        script_path=settings.get("script_path", _SCRIPT_PATHS[platform]),
    )


def new_script_path(route: Route) -> str:
    path = route.script_path.replace("%RAND%", str(int.from_bytes(os.urandom(4)) >> 1))
    return path if route.windows or "/" in path else f"./{path}"


def _host(settings: Mapping[str, Any], prefix: str) -> Host:
    """A bastion takes from the target whatever it does not say itself, except the host key."""

    def inherited(name: str, default: str = "") -> str:
        return settings.get(prefix + name, settings.get(name, default))

    has_own_key = f"{prefix}private_key" in settings
    return Host(
        prefix=prefix,
        name=settings[f"{prefix}host"].strip("[]"),
        port=_port(settings, f"{prefix}port", _port(settings, "port", 22)),
        user=inherited("user", "root"),
        password=inherited("password"),
        private_key=inherited("private_key"),
        certificate=settings.get(f"{prefix}certificate", "") if has_own_key else inherited("certificate"),
        host_key=settings.get(f"{prefix}host_key", ""),
    )


def _proxy(settings: Mapping[str, Any]) -> Proxy:
    scheme = settings.get("proxy_scheme", "http")
    if scheme not in _PROXY_PORTS:
        raise invalid('The argument "proxy_scheme" must be "http" or "https".')
    return Proxy(
        name=settings["proxy_host"].strip("[]"),
        port=_port(settings, "proxy_port", _PROXY_PORTS[scheme]),
        tls=scheme == "https",
        user=settings.get("proxy_user_name", ""),
        password=settings.get("proxy_user_password", ""),
    )


def _port(settings: Mapping[str, Any], name: str, default: int) -> int:
    port = settings.get(name) or default
    if type(port) is not int or not 0 < port < 65536:
        raise invalid(f'The argument "{name}" must be a whole number from 1 to 65535.')
    return port


def _seconds(duration: str) -> float:
    from berm.lang.functions.dates import duration_nanoseconds

    try:
        return duration_nanoseconds(duration) / 1e9
    except BadValue:
        raise invalid('The argument "timeout" must be a duration, such as "30s" or "5m".') from None
