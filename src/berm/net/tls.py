"""Whom a TLS connection trusts, and which certificate it shows."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping

from berm.diagnostics import error


def tls_context(
    environment: Mapping[str, str], authorities: str = "", certificate: str = "", key: str = "", insecure: bool = False
) -> ssl.SSLContext:
    """The arguments are PEM text. With no `authorities`, the system's are trusted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    try:
        if authorities:
            # Bundles name their certificates in comments, in any script, and the ssl module takes only ASCII.
            context.load_verify_locations(cadata=authorities.encode("ascii", "ignore").decode())
        elif not insecure:
            context.load_verify_locations(*_system_authorities(environment))
    except (OSError, ValueError):
        culprit = "The CA certificate" if authorities else "The file that SSL_CERT_FILE names is missing or"
        raise error("Invalid TLS settings", f"{culprit} is not valid PEM.") from None
    if certificate or key:
        _load_identity(context, certificate, key)
    return context


def quick_context(environment: Mapping[str, str]) -> ssl.SSLContext | None:
    """Trusts only the system's folder of authorities, which is read one file at a time as they are needed.

    Parsing the system's whole bundle takes 20 ms, and most systems keep the same certificates in both.
    """
    folder = _system_authorities(environment)[1]
    if environment.get("SSL_CERT_FILE") or not _has_hashed_names(folder):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(capath=folder)
    return context


def _system_authorities(environment: Mapping[str, str]) -> tuple[str | None, str | None]:
    """A bundle and a folder. As for the peers, each variable replaces only its own kind."""
    system = ssl.get_default_verify_paths()
    bundle, folder = environment.get("SSL_CERT_FILE") or system.cafile, environment.get("SSL_CERT_DIR") or system.capath
    if not bundle and not _has_hashed_names(folder):
        import certifi  # Some builds of Python, as for macOS, find no authorities of the system's.

        bundle = certifi.where()
    return bundle, folder


def _has_hashed_names(folder: str | None) -> bool:
    try:
        return folder is not None and any(name.endswith(".0") for name in os.listdir(folder))
    except OSError:
        return False


def _load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    from tempfile import NamedTemporaryFile

    # The ssl module takes a key only from a file.
    with NamedTemporaryFile("w", encoding="ascii", errors="ignore") as file:
        print(certificate, key, sep="\n", file=file, flush=True)
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            detail = "The client certificate and its key must both be given, in PEM, and belong together."
            raise error("Invalid TLS settings", detail) from None
