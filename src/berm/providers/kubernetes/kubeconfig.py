"""Finds a cluster and the credentials for it, as kubectl does: in kubeconfig files, or else in the pod's own account.

The client libraries that do this take longer to import than a whole plan may.
"""

from __future__ import annotations

import base64
import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, did_you_mean, error

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_EXEC_SECONDS = 300
_FILE_SETTINGS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Credentials(Struct, frozen=True):
    headers: dict[str, str]
    tls: ssl.SSLContext


class Access(Struct, frozen=True):
    """`cluster` and `user` are as in a kubeconfig, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any]
    environment: Mapping[str, str]
    namespace: str = "default"
    context: str = ""

    @property
    def server(self) -> str:
        return str(self.cluster["server"]).rstrip("/")

    def credentials(self) -> Credentials:
        """Fresh ones each time. Blocks while a credential program runs."""
        try:
            user = self.user | self._from_program() if self.user.get("exec") else self.user
            return Credentials(_headers(user), _tls(self.cluster, user))
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as cause:
            reason = (isinstance(cause, OSError) and cause.strerror) or "a certificate, key or setting is malformed"
            raise _invalid(f"The credentials for {self.server} cannot be loaded: {reason}.") from None

    def _from_program(self) -> dict[str, Any]:
        import subprocess

        plugin = self.user["exec"]
        command, asked = plugin["command"], dict[str, Any](interactive=False)
        if plugin.get("provideClusterInfo"):
            asked["cluster"] = {key: item for key, item in self.cluster.items() if key != "extensions"}
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": asked}
        environment = {
            **self.environment,
            **{each["name"]: each["value"] for each in plugin.get("env") or ()},
            "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
        }
        try:
            # Its error output is left alone: that is where such programs say how to log in.
            printed = subprocess.check_output(
                [command, *(plugin.get("args") or ())], env=environment, stdin=subprocess.DEVNULL, timeout=_EXEC_SECONDS
            )
            status = msgspec.json.decode(printed)["status"]
        except (OSError, subprocess.SubprocessError, msgspec.DecodeError, KeyError, TypeError) as cause:
            problem = "is not installed" if isinstance(cause, FileNotFoundError) else "gave no credentials"
            detail = f'The kubeconfig\'s credential program "{command}" {problem}. {plugin.get("installHint") or ""}'
            raise error("Failed to get Kubernetes credentials", detail.strip()) from None
        names = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}
        found = {name: base64.b64encode(status[key].encode()) for key, name in names.items() if status.get(key)}
        return found | {"token": status.get("token")}


def find_access(root: Path, environment: Mapping[str, str], config_path: str = "", context: str = "") -> Access:
    listed = config_path or environment.get("KUBECONFIG") or "~/.kube/config"
    home = environment.get("HOME") or os.path.expanduser("~")
    paths = [root / (home + name[1:] if name.startswith("~/") else name) for name in listed.split(os.pathsep) if name]
    if present := [path for path in paths if path.exists()]:
        try:
            return _from_files(present, environment, context)
        except (TypeError, KeyError, AttributeError):
            raise _invalid(f"{listed} is not laid out as a kubeconfig.") from None
    if (host := environment.get("KUBERNETES_SERVICE_HOST")) and not (config_path or context):
        address = f"[{host}]" if ":" in host else host
        server = f"https://{address}:{environment.get('KUBERNETES_SERVICE_PORT', 443)}"
        own = SERVICE_ACCOUNT / "namespace"
        return Access(
            {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")},
            {"tokenFile": str(SERVICE_ACCOUNT / "token")},
            environment,
            own.read_text().strip() if own.exists() else "default",
        )
    raise error("No Kubernetes cluster", f"There is no kubeconfig at {listed}. Set KUBECONFIG to one.")


def _from_files(paths: list[Path], environment: Mapping[str, str], context: str) -> Access:
    """The first file to define a name wins."""
    found: dict[str, dict[str, dict[str, Any]]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        config = _parsed(path)
        context = context or config.get("current-context") or ""
        for section, entries in found.items():
            for entry in config.get(f"{section}s") or ():
                entries.setdefault(entry["name"], _anchored(entry.get(section) or {}, path.parent))
    if not context:
        raise _invalid("The kubeconfig has no current context. Choose one with -context.")
    if context not in found["context"]:
        raise _invalid(f'The kubeconfig has no context "{context}".{did_you_mean(context, found["context"])}')
    chosen = found["context"][context]
    cluster, user = found["cluster"].get(chosen.get("cluster", ""), {}), found["user"].get(chosen.get("user", ""), {})
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise _invalid(f'The context "{context}" names no cluster with a server URL.')
    if unsupported := [name for name in ("auth-provider", "as-groups", "as-user-extra", "as-uid") if user.get(name)]:
        raise _invalid(f'The user of the context "{context}" has "{unsupported[0]}", which Berm does not support.')
    return Access(cluster, user, environment, chosen.get("namespace") or "default", context)


def _parsed(path: Path) -> Any:
    import yaml

    try:
        text = SourceFile.decode(str(path), path.read_bytes()).text
        return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except OSError as cause:
        raise _invalid(f"{path} cannot be read: {cause.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise _invalid(f"{path} is not valid YAML.") from None


def _anchored(settings: dict[str, Any], directory: Path) -> dict[str, Any]:
    settings |= {name: str(directory / settings[name]) for name in _FILE_SETTINGS if settings.get(name)}
    if "/" in (settings.get("exec") or {}).get("command", ""):
        settings["exec"]["command"] = str(directory / settings["exec"]["command"])
    return settings


def _headers(user: Mapping[str, Any]) -> dict[str, str]:
    headers = {"Impersonate-User": user["as"]} if user.get("as") else {}
    if token := Path(user["tokenFile"]).read_text() if user.get("tokenFile") else user.get("token"):
        if not token.strip().isprintable():
            raise ValueError
        headers["Authorization"] = f"Bearer {token.strip()}"
    elif user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return headers


def _tls(cluster: Mapping[str, Any], user: Mapping[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if cluster.get("insecure-skip-tls-verify") is True:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority := _pem(cluster, "certificate-authority"):
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    if certificate := _pem(user, "client-certificate"):
        import tempfile

        # The ssl module takes a key only from a file. This one is private, and gone at once.
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate + b"\n" + _pem(user, "client-key"))
            file.flush()
            context.load_cert_chain(file.name, password="")
    return context


def _pem(settings: Mapping[str, Any], name: str) -> bytes:
    if inline := settings.get(f"{name}-data"):
        return base64.b64decode(inline)
    return Path(settings[name]).read_bytes() if settings.get(name) else b""


def _invalid(detail: str) -> BermError:
    return error("Invalid kubeconfig", detail)
