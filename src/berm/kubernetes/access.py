"""A cluster's address and a user's settings, and the credentials that come of them."""

from __future__ import annotations

import base64
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.net.tls import tls_context

_EXEC_SECONDS = 300
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


def invalid_kubeconfig(detail: str) -> BermError:
    return error("Invalid kubeconfig", detail)


class Credentials(Struct, frozen=True):
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext


class Access(Struct, frozen=True):
    """`cluster` and `user` are as in a kubeconfig, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any]
    environment: Mapping[str, str]
    namespace: str = "default"
    context: str = ""
    directory: Path | None = None
    """Where a credential program runs, if not here."""

    @property
    def server(self) -> str:
        """Without any name and password in it."""
        scheme, _, rest = str(self.cluster["server"]).rstrip("/").rpartition("://")
        host, slash, prefix = rest.partition("/")
        return f"{scheme or 'https'}://{host.rpartition('@')[2]}{slash}{prefix}"

    def credentials(self) -> Credentials:
        """Fresh ones each time. Blocks while a credential program runs."""
        try:
            has_token = self.user.get("token") or self.user.get("tokenFile")
            user = self.user | self._from_program() if self.user.get("exec") and not has_token else self.user
            return Credentials(_headers(user), self._tls(user))
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as cause:
            reason = "a certificate, key or setting is malformed"
            if isinstance(cause, OSError) and cause.filename:
                reason = f"{cause.filename}: {cause.strerror}"
            raise invalid_kubeconfig(f"The credentials for {self.server} cannot be loaded: {reason}.") from None

    def _from_program(self) -> dict[str, Any]:
        import subprocess

        plugin = self.user["exec"]
        command, is_interactive = plugin["command"], plugin.get("interactiveMode") != "Never" and os.isatty(0)
        asked: dict[str, Any] = {"interactive": is_interactive}
        if plugin.get("provideClusterInfo"):
            asked["cluster"] = self._cluster_info()
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": asked}
        environment = {
            **self.environment,
            **{each["name"]: each["value"] for each in plugin.get("env") or ()},
            "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
        }
        try:
            # Its error output is left alone: that is where such programs say how to log in.
            printed = subprocess.check_output(
                [command, *(plugin.get("args") or ())],
                cwd=self.directory,
                env=environment,
                stdin=None if is_interactive else subprocess.DEVNULL,
                timeout=_EXEC_SECONDS,
            )
            status = dict(msgspec.json.decode(printed)["status"])
        except OSError as cause:
            problem = "is not installed" if isinstance(cause, FileNotFoundError) else f"cannot run: {cause.strerror}"
            problem += f". {plugin.get('installHint') or ''}"
        except subprocess.CalledProcessError as cause:
            problem = f"exited with {cause.returncode}."
        except subprocess.TimeoutExpired:
            problem = f"took over {_EXEC_SECONDS} seconds."
        except (msgspec.DecodeError, ValueError, KeyError, TypeError):
            problem = "did not print an ExecCredential."
        else:
            names = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}
            found = {name: base64.b64encode(status[key].encode()) for key, name in names.items() if status.get(key)}
            return found | {"token": status.get("token")}
        raise error("Failed to get Kubernetes credentials", f'The credential program "{command}" {problem}'.strip())

    def _cluster_info(self) -> dict[str, Any]:
        cluster = self.cluster
        info = {key: item for key, item in cluster.items() if key not in ("extensions", "certificate-authority")}
        if authority := _pem(cluster, "certificate-authority"):
            info["certificate-authority-data"] = authority  # Bytes are encoded as Base64.
        extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or ()}
        return info | {"config": extensions.get(_EXEC_EXTENSION)}

    def _tls(self, user: Mapping[str, Any]) -> ssl.SSLContext:
        authority = _pem(self.cluster, "certificate-authority").decode()
        certificate, key = (_pem(user, f"client-{name}").decode() for name in ("certificate", "key"))
        is_insecure = self.cluster.get("insecure-skip-tls-verify") is True
        context = tls_context(self.environment, authority, certificate, key, is_insecure)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, an intermediate authority may be trusted.
        return context


def _headers(user: Mapping[str, Any]) -> list[tuple[str, str]]:
    headers = [(f"Impersonate-{name}", user[key]) for key, name in (("as", "User"), ("as-uid", "Uid")) if user.get(key)]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for name, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
    if token := _token(user):
        headers.append(("Authorization", f"Bearer {token.strip()}"))
    elif user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        headers.append(("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"))
    if not all(value.isprintable() for _, value in headers):
        raise ValueError
    return headers


def _token(user: Mapping[str, Any]) -> str | None:
    if provider := user.get("auth-provider"):
        if token := (provider.get("config") or {}).get("id-token"):
            return token
        raise invalid_kubeconfig('Berm does not support an "auth-provider" that holds no id-token. Use "exec".')
    return Path(user["tokenFile"]).read_text() if user.get("tokenFile") else user.get("token")


def _pem(settings: Mapping[str, Any], name: str) -> bytes:
    if inline := settings.get(f"{name}-data"):
        return base64.b64decode(inline)
    return Path(settings[name]).read_bytes() if settings.get(name) else b""
