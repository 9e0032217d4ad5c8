"""Which cluster to call and as whom: kubeconfig files or the pod's own account, overridden by the settings."""

from __future__ import annotations

import os
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from berm.store.backends.faults import failed, misconfigured, needing_extra
from berm.store.backends.kubernetes.settings import KubernetesSettings
from berm.store.backends.options import nested, read_named_file, read_options, resolve
from berm.store.backends.web import Web, basic_authorization, tls_context

with needing_extra("kubernetes", "kubernetes"):
    from lightkube.config.kubeconfig import KubeConfig
    from lightkube.config.models import Cluster, NameValue, User, UserExec
    from lightkube.core.exceptions import ConfigError


_UNSUPPORTED = ("auth-provider", "as", "as-groups", "proxy-url", "tls-server-name")


class _Unsupported(Struct):
    """Stands for a kubeconfig entry with a key that would be dropped. It is an error only if that entry is used."""

    key: str


class _Exec(Struct):
    api_version: str
    command: str
    args: list[str] = []
    env: dict[str, str] = {}


class _Granted(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _ExecCredential(Struct):
    status: _Granted


class Access:
    """lightkube reads the configuration. It cannot run `v1` credential plugins, so that is done here."""

    def __init__(self, settings: KubernetesSettings, directory: Path, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._directory = directory
        self._environment = environment
        configs = _load(settings, directory, environment)
        current = next((config.current_context for config in configs if config.current_context), "")
        context, _ = _find(configs, "context", settings.config_context or current, None, directory)
        cluster_name = settings.config_context_cluster or (context.cluster if context else "")
        user_name = settings.config_context_auth_info or (context.user if context else "")
        self._cluster, self._cluster_folder = _find(configs, "cluster", cluster_name, Cluster(server=""), directory)
        self._user, self._user_folder = _find(configs, "user", user_name, User(), directory)
        for block in nested(settings.exec):
            given = read_options(_Exec, block, '"exec"', environment)
            variables = [NameValue(name, value) for name, value in given.env.items()]
            self._user = User(exec=UserExec(given.api_version, given.command, variables, given.args))
            self._user_folder = directory
        server = settings.host or self._cluster.server
        if not server:
            raise misconfigured('No cluster is named. Set "config_path", "host" or "in_cluster_config".')
        self.server = (server if "://" in server else f"https://{server}").rstrip("/")
        self._current: tuple[Web, dict[str, str]] | None = None
        self._renewing = Lock()

    def session(self, renew: bool = False) -> tuple[Web, dict[str, str]]:
        """Connections and headers. `renew` is for after a 401, since tokens expire and are rotated."""
        with self._renewing:
            if renew or self._current is None:
                self._current = self._sign_in()
            return self._current

    def close(self) -> None:
        if self._current:
            self._current[0].close()

    def _sign_in(self) -> tuple[Web, dict[str, str]]:
        settings, cluster, user, folder = self._settings, self._cluster, self._user, self._user_folder
        token = settings.token or _text("tokenFile", folder, user.token_file, None).strip() or user.token
        certificate = settings.client_certificate or _text(
            "client-certificate", folder, user.client_cert, user.client_cert_data
        )
        key = settings.client_key or _text("client-key", folder, user.client_key, user.client_key_data)
        if user.exec and not token:
            granted = self._run_plugin(user.exec)
            token = granted.token
            certificate, key = certificate or granted.client_certificate_data, key or granted.client_key_data
        authorities = settings.cluster_ca_certificate or _text(
            "certificate-authority", self._cluster_folder, cluster.certificate_auth, cluster.certificate_auth_data
        )
        headers = {}
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        elif name := settings.username or user.username:
            headers["Authorization"] = basic_authorization(name, settings.password or user.password or "")
        tls = tls_context(self._environment, authorities, certificate, key, settings.insecure or cluster.insecure)
        return Web(self._environment, tls), headers

    def _run_plugin(self, plugin: UserExec) -> _Granted:
        import subprocess

        request = {"apiVersion": plugin.apiVersion, "kind": "ExecCredential", "spec": {"interactive": False}}
        variables = {variable.name: variable.value for variable in plugin.env or ()}
        variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
        command = str(self._user_folder / plugin.command) if os.sep in plugin.command else plugin.command
        try:
            # Its standard error stays the user's, since a plugin may print a sign-in link there.
            output = subprocess.check_output(
                [command, *(plugin.args or ())],
                stdin=subprocess.DEVNULL,
                cwd=self._directory,
                env={**self._environment, **variables},
            )
            return msgspec.json.decode(output, type=_ExecCredential).status
        except OSError as cause:
            reason = f"{cause.strerror}. {plugin.installHint or ''}"
        except subprocess.CalledProcessError as cause:
            reason = f"it exited with {cause.returncode}"
        except (msgspec.DecodeError, UnicodeError):
            reason = "it did not print an ExecCredential"
        raise failed("get credentials from", plugin.command, reason)


def _load(settings: KubernetesSettings, directory: Path, environment: Mapping[str, str]) -> list[KubeConfig]:
    is_in_pod = "KUBERNETES_SERVICE_HOST" in environment
    if settings.in_cluster_config or (is_in_pod and not settings.config_paths and not settings.host):
        try:
            return [KubeConfig.from_service_account()]
        except (ConfigError, KeyError, OSError):
            raise misconfigured('"in_cluster_config" works only in a pod that has a service account.') from None
    return [_load_file(resolve(directory, path, environment)) for path in settings.config_paths]


def _load_file(path: Path) -> KubeConfig:
    try:
        content = yaml.safe_load(read_named_file("config_path", path)) or {}
        lists = {name: content.get(name) or [] for name in ("clusters", "contexts", "users")}
        config = KubeConfig.from_dict(content | lists, path)
        for kind in ("cluster", "user"):
            for entry in lists[f"{kind}s"]:
                if unsupported := [key for key in _UNSUPPORTED if entry[kind].get(key)]:
                    getattr(config, f"{kind}s")[entry["name"]] = _Unsupported(unsupported[0])
        return config
    except (yaml.YAMLError, msgspec.ValidationError, AttributeError, KeyError, TypeError) as cause:
        # The parser's own message would quote the line, which may hold a token.
        mark = getattr(cause, "problem_mark", None)
        reason = f"line {mark.line + 1} is not valid YAML" if mark else "an entry is incomplete or has the wrong type"
        raise misconfigured(f"{path} is not a kubeconfig file: {reason}.") from None


def _find(configs: list[KubeConfig], kind: str, name: str | None, default: Any, directory: Path) -> tuple[Any, Path]:
    """The first entry of that name, as in kubectl, and the folder where its relative paths start."""
    if not name:
        return default, directory
    for config in configs:
        if name in (entries := getattr(config, f"{kind}s")):
            if isinstance(entries[name], _Unsupported):
                raise misconfigured(f'Berm does not support "{entries[name].key}", which the {kind} "{name}" has.')
            return entries[name], config.fname.parent if config.fname else directory
    raise misconfigured(f'The kubeconfig has no {kind} "{name}".')


def _text(setting: str, folder: Path, path: str | None, encoded: str | None) -> str:
    try:
        return (b64decode(encoded) if encoded else read_named_file(setting, folder / path) if path else b"").decode()
    except ValueError:
        raise misconfigured(f'"{setting}" in the kubeconfig is not valid.') from None
