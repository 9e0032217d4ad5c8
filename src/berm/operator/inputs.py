"""Gathers what a run needs from its object: the configuration, the values it refers to, and the environment.

All of it is read with the run's own service account, and only from the object's namespace.
"""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from berm.diagnostics import SourceFile, did_you_mean, error
from berm.install.files import explaining
from berm.kubernetes.client import path_of
from berm.operator.api import Api
from berm.operator.objects import REFERABLE, STACK, Managed, Provider, Reference, SecretKey, ValueSource
from berm.reconcile.packages import PackageSource
from berm.reconcile.sources import Checkout, GitSource, Source, tree_digest
from berm.runbook.repository import VARIABLE

RESOURCE_NAME = "this"
_PROVIDER_BLOCK = "provider.json"
_ESCAPES = str.maketrans({"$": '${"$"}', "%": '${"%"}'})


class InlineSource:
    def __init__(self, files: Mapping[str, str], destination: Path) -> None:
        with explaining("Failed to write the inline source"):
            destination.mkdir()
            for name, text in files.items():
                if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
                    raise error("Invalid inline file", f'{name!r} must be a relative path, such as "main.tf".')
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                (destination / name).write_bytes(text.encode())
        self._checkout = Checkout(destination, digest=tree_digest(destination))

    def fetch(self) -> Checkout:
        return self._checkout


class Inputs:
    def __init__(self, api: Api, owner: Managed, environment: Mapping[str, str]) -> None:
        self._api = api
        self._owner = owner
        self.environment = dict(environment)
        self.variables: dict[str, Any] = {}
        if key := owner.spec.encryption_key_ref:
            self.environment["BERM_PASSPHRASE"] = self._secret_value(key)

    def source(self, destination: Path) -> Source:
        """Also fills in `variables` and `environment`."""
        spec = self._owner.spec
        if spec.provider:
            return InlineSource({"main.tf.json": self._resource_module(spec.provider)}, destination)
        assert spec.source
        for name in spec.env_from_secrets:
            self.environment |= self._secret(name)
        self.variables = spec.parameters | {each.to: self._value(each) for each in spec.values_from}
        # The newest revision may be the reason for a deletion, and need not even load.
        applied = self._owner.status.applied_revision if self._owner.is_deleting else ""
        if git := spec.source.git:
            return GitSource(git.url, applied or git.ref, git.path, destination, self.environment)
        if package := spec.source.package:
            self.environment[VARIABLE] = package.repository
            version = applied or package.version
            return PackageSource(package.repository, package.name, version, destination, self.environment)
        return InlineSource(spec.source.inline or {}, destination)

    def _resource_module(self, provider: Provider) -> str:
        """The Secret with the provider's settings is chosen by a fixed prefix, and no value is evaluated."""
        spec, name = self._owner.spec, provider.source.rpartition("/")[2]
        settings = self._secret(f"berm-provider-{name}-{provider.config}", is_optional=provider.config == "default")
        try:
            block = msgspec.json.decode(settings.pop(_PROVIDER_BLOCK, "{}"), type=dict)
        except msgspec.DecodeError:
            raise error("Invalid provider settings", f"{_PROVIDER_BLOCK} must hold a JSON object.") from None
        self.environment |= settings
        body = _literal(spec.for_provider) | {"provider": name}
        for number, each in enumerate(spec.values_from):
            value = self._value(each)
            if each.secret_key_ref:
                self.variables[f"secret_{number}"] = value
            _put(body, each.to, f"${{var.secret_{number}}}" if each.secret_key_ref else _literal(value))
        requirement = {"source": provider.source} | ({"version": provider.version} if provider.version else {})
        module = {
            "terraform": {"required_providers": {name: requirement}},
            "provider": {name: _literal(block)},
            "resource": {spec.type: {RESOURCE_NAME: body}},
        } | ({"variable": {variable: {"sensitive": True} for variable in self.variables}} if self.variables else {})
        return msgspec.json.format(msgspec.json.encode(module, order="sorted")).decode()

    def _value(self, source: ValueSource) -> Any:
        if source.secret_key_ref:
            return self._secret_value(source.secret_key_ref)
        assert source.object_ref
        return self._output(source.object_ref)

    def _output(self, reference: Reference) -> Any:
        target = self._owner.target(reference)
        value = self._api.request("GET", target.path).get("status", {}).get("outputs", {})
        for step in reference.output.split("."):
            parts = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
            if not isinstance(parts, dict) or step not in parts:
                hint = did_you_mean(step, parts) if isinstance(parts, dict) else ""
                detail = f'{target} has no output "{reference.output}".{hint} Sensitive ones are not published.'
                raise error("No such output", detail)
            value = parts[step]
        return value

    def _secret_value(self, reference: SecretKey) -> str:
        entries = self._secret(reference.name, needs_label=self._owner.kind != STACK)
        if reference.key not in entries:
            raise error("No such key", f'The Secret "{reference.name}" has no key "{reference.key}".')
        return entries[reference.key]

    def _secret(self, name: str, *, is_optional: bool = False, needs_label: bool = False) -> dict[str, str]:
        secret = self._api.find(path_of("v1", "secrets", self._owner.metadata.namespace, name))
        if secret is None:
            if is_optional:
                return {}
            raise error("No such Secret", f'The namespace has no Secret "{name}".')
        if needs_label and secret["metadata"].get("labels", {}).get(REFERABLE) != "true":
            detail = f'A cloud resource may use the Secret "{name}" only if that has the label {REFERABLE}=true.'
            raise error("Secret is not referable", detail)
        entries = secret.get("data", {}).items()
        return {key: SourceFile.decode(f"{name}/{key}", b64decode(data)).text for key, data in entries}


def _literal(plain: Any) -> Any:
    """In the JSON syntax every string is a template, keys included."""
    if isinstance(plain, str):
        return plain.translate(_ESCAPES)
    if isinstance(plain, dict):
        return {_literal(key): _literal(item) for key, item in plain.items()}
    return [_literal(item) for item in plain] if isinstance(plain, list) else plain


def _put(body: Any, path: str, value: Any) -> None:
    """Makes the objects and list elements that are missing on the way."""
    steps: list[Any] = [int(step) if step.isascii() and step.isdigit() else step for step in path.split(".")]
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        filler = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(body, dict) and isinstance(step, str):
            step = _literal(step)
            body.setdefault(step, filler)
        elif isinstance(body, list) and isinstance(step, int) and step <= len(body):
            body += [filler] * (step == len(body))
        else:
            raise error("Invalid valuesFrom", f'"{path}" leads nowhere in forProvider.')
        if following is None:
            body[step] = value
        body = body[step]
