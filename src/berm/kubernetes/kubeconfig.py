"""Finds a cluster and a user for it, as kubectl does: in kubeconfig files, or else in the pod's own account.

The client libraries that do this take longer to import than a whole plan may.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, did_you_mean, error
from berm.kubernetes.access import Access, invalid_kubeconfig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MAX_BYTES = 16 << 20
_MAX_DEPTH = 64
_FILE_SETTINGS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Kubeconfig(Struct):
    current_context: str = ""
    entries: dict[tuple[str, str], dict[str, Any]] = {}
    """By section and name, such as ("user", "admin"), with absolute paths."""

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Kubeconfig:
        """The first file to define a name wins."""
        merged = cls()
        for path in paths:
            config = _parsed(path)
            try:
                merged.current_context = merged.current_context or str(config.get("current-context") or "")
                for section in ("cluster", "user", "context"):
                    for entry in config.get(f"{section}s") or ():
                        settings = _anchored(entry.get(section) or {}, path.parent)
                        merged.entries.setdefault((section, str(entry["name"])), settings)
            except (TypeError, KeyError, AttributeError):
                raise invalid_kubeconfig(f"{path} is not laid out as a kubeconfig.") from None
        return merged

    @classmethod
    def of_pod(cls, environment: Mapping[str, str]) -> Kubeconfig:
        host, own = environment["KUBERNETES_SERVICE_HOST"], SERVICE_ACCOUNT / "namespace"
        server = f"https://{f'[{host}]' if ':' in host else host}:{environment.get('KUBERNETES_SERVICE_PORT', 443)}"
        context = {"cluster": "pod", "user": "pod", "namespace": own.read_text().strip() if own.exists() else ""}
        entries = {
            ("cluster", "pod"): {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")},
            ("user", "pod"): {"tokenFile": str(SERVICE_ACCOUNT / "token")},
            ("context", ""): context,
        }
        return cls("", entries)

    def entry(self, section: str, name: object) -> dict[str, Any]:
        """Empty if none is named."""
        found = self.entries.get((section, str(name or "")))
        if found is None and name:
            hint = did_you_mean(str(name), [each for of, each in self.entries if of == section])
            raise invalid_kubeconfig(f'The kubeconfig has no {section} "{name}".{hint}')
        return found or {}


def find_access(root: Path, environment: Mapping[str, str], config_path: str = "", context: str = "") -> Access:
    listed = config_path or environment.get("KUBECONFIG") or "~/.kube/config"
    home = environment.get("HOME") or os.path.expanduser("~")
    paths = [root / (home + name[1:] if name.startswith("~/") else name) for name in listed.split(os.pathsep) if name]
    if present := [path for path in paths if os.path.exists(path)]:
        config = Kubeconfig.read(present)
        if not (context := context or config.current_context):
            raise invalid_kubeconfig("The kubeconfig has no current context. Choose one with -context.")
    elif environment.get("KUBERNETES_SERVICE_HOST") and not (config_path or context or environment.get("KUBECONFIG")):
        config = Kubeconfig.of_pod(environment)
    else:
        raise error("No Kubernetes cluster", f"There is no kubeconfig at {listed}. Set KUBECONFIG to one.")
    chosen = config.entry("context", context)
    cluster, user = (config.entry(section, chosen.get(section)) for section in ("cluster", "user"))
    if not cluster.get("server"):
        raise invalid_kubeconfig(f'The context "{context}" names no cluster with a server URL.')
    return Access(cluster, user, environment, str(chosen.get("namespace") or "default"), context)


def _parsed(path: Path) -> Any:
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        """A name or a token may look like a number or a date."""

    Loader.yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":bool", ":merge"))]
        for first, resolvers in Loader.yaml_implicit_resolvers.items()
    }
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise invalid_kubeconfig(f"{path} is larger than {_MAX_BYTES >> 20} MiB.")
        text, depth = SourceFile.decode(str(path), content).text, 0
        for event in yaml.parse(text, Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise invalid_kubeconfig(f"{path} is nested more than {_MAX_DEPTH} levels deep.")
        return next(yaml.load_all(text, Loader), None) or {}
    except OSError as cause:
        raise invalid_kubeconfig(f"{path} cannot be read: {cause.strerror}.") from None
    except (yaml.YAMLError, ValueError) as cause:
        raise _not_yaml(path, getattr(cause, "problem_mark", None)) from None


def _not_yaml(path: Path, mark: Any) -> BermError:
    """The parser's own message would quote the line, which may hold a token."""
    return invalid_kubeconfig(f"In {path}, {f'line {mark.line + 1}' if mark else 'something'} is not valid YAML.")


def _anchored(settings: dict[str, Any], directory: Path) -> dict[str, Any]:
    settings |= {name: str(directory / settings[name]) for name in _FILE_SETTINGS if settings.get(name)}
    if "/" in (settings.get("exec") or {}).get("command", ""):
        settings["exec"]["command"] = str(directory / settings["exec"]["command"])
    return settings
