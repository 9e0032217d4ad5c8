"""Which proxy a request goes through, chosen from the environment as Go programs choose it."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """As with the peers, requests to this machine never go through a proxy."""
    address = urlsplit(url)
    proxy = _variable(environment, f"{address.scheme}_proxy")
    host = address.hostname or ""
    port = address.port or (443 if address.scheme == "https" else 80)
    if not proxy or _is_exempt(host, port, _variable(environment, "no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name.upper()) or environment.get(name, "")


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    for entry in f"localhost,127.0.0.0/8,::1,{no_proxy}".lower().replace(" ", "").split(","):
        try:
            if ip_address(host) in ip_network(entry, strict=False):
                return True
        except ValueError:
            # A leading dot stands for the subdomains alone.
            domain = entry.removeprefix("*")
            suffix = f".{domain.removeprefix('.')}"
            names = (host, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
            if entry == "*" or (domain and any(name == domain or name.endswith(suffix) for name in names)):
                return True
    return False
