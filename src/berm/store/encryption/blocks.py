"""Reads `encryption` blocks, merges them, and builds the key providers and methods that they declare."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from berm.diagnostics import BermError, Diagnostics, Span, did_you_mean, error
from berm.hcl import static
from berm.hcl.ast import Block, Body, Expression, Interpolation, JsonString
from berm.hcl.bodies import Overridden, Without, just_attributes, read
from berm.store.encryption import pbkdf2
from berm.store.encryption.cipher import Method
from berm.store.encryption.keys import KeyProvider, KeyService, ServedKeys
from berm.store.settings import read_settings
from berm.values.core import Value, is_wholly_known
from berm.values.json_codec import parse_json, to_json

_SERVICES = ("aws_kms", "gcp_kms", "azure_vault", "openbao", "external")
"""Each is a module of this package with `Settings`, the names in `SIGN_IN` of those that it shares with its cloud's
backend, and `Service(settings, sign_in, directory, environment)`."""
_TYPES = {"key_provider": ("pbkdf2", *_SERVICES), "method": ("aes_gcm", "unencrypted")}
_ALIAS = "encrypted_metadata_alias"
_REMOTE = "remote_state_data_sources"
_LONGEST_CHAIN = 32


class Target(Struct):
    """How one kind of file is protected."""

    span: Span
    method: Method | None = None
    has_method: bool = False
    fallbacks: list[Method | None] = []
    enforced: bool = False


class _Enforcement(Struct):
    enforced: bool = False


class _Naming(Struct):
    encrypted_metadata_alias: str = ""


class _AesSettings(Struct):
    aad: list[Annotated[int, Meta(ge=0, le=255)]] = []


class Declarations:
    """Of several bodies, each later one overrides the earlier ones argument by argument."""

    def __init__(
        self,
        bodies: Sequence[Body],
        evaluate: Callable[[Expression], Value],
        environment: Mapping[str, str],
        directory: Path,
    ) -> None:
        self.targets: dict[str, Target] = {}
        """By `state`, `plan`, `default` (for remote states) and `remote_state_data_source.NAME`."""
        self._evaluate = evaluate
        self._environment = environment
        self._directory = directory
        self._problems = Diagnostics()
        self._blocks: dict[str, Block] = {}
        self._built: dict[str, Any] = {}
        self._building: list[str] = []
        self._stored_names: set[str] = set()
        targets = [target for body in bodies for target in self._collect(body)]
        self._problems.raise_errors()
        for name in self._blocks:
            with self._problems.collecting():
                self._build(name)
        # A target would only repeat the errors of its method.
        self._problems[:] = dict.fromkeys(self._problems)
        self._problems.raise_errors()
        for name, block in targets:
            with self._problems.collecting():
                self._read_target(self.targets.setdefault(name, Target(block.span)), block)
        self._problems.raise_errors()

    def _collect(self, body: Body) -> list[tuple[str, Block]]:
        """Take in the key providers and methods, and return the targets."""
        shape = {"key_provider": 2, "method": 2, "state": 0, "plan": 0, _REMOTE: 0}
        blocks = read(body, blocks=shape, problems=self._problems).blocks
        for remote in [block for block in blocks if block.type == _REMOTE]:
            shape = {"default": 0, "remote_state_data_source": 1}
            blocks += read(remote.body, blocks=shape, problems=self._problems).blocks
        targets = []
        seen: dict[str, Block] = {}
        for block in blocks:
            name = ".".join([block.type, *block.labels])
            if seen.setdefault(name, block) is not block:
                self._problems.error("Duplicate block", f"{name} was already given at {seen[name].span}.", block.span)
            elif block.type in _TYPES:
                if earlier := self._blocks.get(name):
                    merged = Overridden(earlier.body, block.body)
                    block = Block(block.source, block.start, block.end, block.type, block.labels, merged)
                self._blocks[name] = block
            elif block.type != _REMOTE:
                targets.append((name, block))
        return targets

    def _build(self, name: str) -> Any:
        block = self._blocks[name]
        if name not in self._built:
            kind, known = block.labels[0], _TYPES[block.type]
            if kind not in known:
                noun = block.type.replace("_", " ")
                detail = f'Berm has no "{kind}" {noun}. It has {", ".join(known)}.{did_you_mean(kind, known)}'
                raise error(f"Unsupported encryption {noun}", detail, block.span)
            if name in self._building or len(self._building) > _LONGEST_CHAIN:
                detail = f"The chain through {name} leads back to it, or has more than {_LONGEST_CHAIN} links."
                raise error("Circular key provider chain", detail, block.span)
            self._building.append(name)
            try:
                self._built[name] = (self._method if block.type == "method" else self._key_provider)(name, block)
            finally:
                self._building.pop()
        return self._built[name]

    def _method(self, name: str, block: Block) -> Method | None:
        if block.labels[0] == "unencrypted":
            read(block.body, problems=self._problems)
            return None
        from berm.store.encryption.aes_gcm import AesGcm

        settings = read_settings(_AesSettings, self._values(Without(block.body, ["keys"], [])), name, block.span)
        keys = self._referenced(block.body, "keys", "key_provider")
        if keys is None:
            raise error("Missing required argument", f'Set "keys" for {name}.', block.span)
        return AesGcm(name, self._build(keys), bytes(settings.aad))

    def _key_provider(self, name: str, block: Block) -> KeyProvider:
        kind = block.labels[0]
        values = self._values(Without(block.body, ["chain"] if kind == "pbkdf2" else [], []))
        naming = read_settings(_Naming, {_ALIAS: values.pop(_ALIAS, None)}, name, block.span)
        stored_name = naming.encrypted_metadata_alias or name
        provider: KeyProvider
        if kind == "pbkdf2":
            settings = read_settings(pbkdf2.Settings, values, name, block.span)
            chain = self._referenced(block.body, "chain", "key_provider")
            if (chain is None) == (settings.passphrase is None):
                raise error("Invalid key provider", f'{name} needs either "passphrase" or "chain".', block.span)
            provider = pbkdf2.Pbkdf2(stored_name, settings, self._build(chain) if chain else None)
        else:
            provider = ServedKeys(stored_name, self._service(name, block, values))
        if stored_name in self._stored_names:
            raise error("Duplicate metadata key", f'Another key provider is stored as "{stored_name}".', block.span)
        self._stored_names.add(stored_name)
        return provider

    def _service(self, name: str, block: Block, values: dict[str, Any]) -> KeyService:
        module = import_module(f"berm.store.encryption.{block.labels[0]}")
        sign_in = {setting: values.pop(setting) for setting in module.SIGN_IN.split() if setting in values}
        settings = read_settings(module.Settings, values, name, block.span)
        try:
            return module.Service(settings, sign_in, self._directory, self._environment)
        except BermError as failure:
            raise error(
                "Invalid key provider", " ".join(problem.detail for problem in failure.diagnostics), block.span
            ) from None

    def _read_target(self, target: Target, block: Block) -> None:
        names = ["method", "enforced"] if block.type in ("state", "plan") else ["method"]
        content = read(block.body, attributes=names, blocks={"fallback": 0}, problems=self._problems)
        if enforced := content.attributes.get("enforced"):
            given = {"enforced": self._value(enforced.expression)}
            # The environment cannot lift what the configuration enforces.
            target.enforced |= read_settings(_Enforcement, given, block.type, block.span).enforced
        if method := self._referenced(block.body, "method", "method"):
            target.method, target.has_method = self._build(method), True
        if content.blocks:
            if len(content.blocks) > 1:
                detail = "Put the second fallback inside the first."
                raise error("Duplicate fallback block", detail, content.blocks[1].span)
            fallback = Target(content.blocks[0].span)
            self._read_target(fallback, content.blocks[0])
            if not fallback.has_method:
                raise error("Missing required argument", 'Set "method" for this fallback.', fallback.span)
            target.fallbacks = [fallback.method, *fallback.fallbacks]

    def _referenced(self, body: Body, argument: str, block_type: str) -> str | None:
        """The name of the block that an argument refers to, or None if the argument is absent."""
        attribute = read(body, attributes=[argument], problems=self._problems, partial=True).attributes.get(argument)
        if attribute is None:
            return None
        steps = static.traversal(_unwrapped(attribute.expression)) or ()
        name = ".".join(str(step.value if isinstance(step, static.Key) else step) for step in steps)
        declared = [other for other, block in self._blocks.items() if block.type == block_type]
        if name not in declared:
            detail = (
                f'"{argument}" must name a declared block, as {block_type}.TYPE.NAME.{did_you_mean(name, declared)}'
            )
            raise error("Invalid reference", detail, attribute.expression.span)
        return name

    def _values(self, body: Body) -> dict[str, Any]:
        # `endpoints`, of aws_kms, is the only setting that is written as a block.
        nested = read(body, blocks={"endpoints": 0}, problems=self._problems, partial=True).blocks
        attributes = just_attributes(Without(body, [], ["endpoints"]), self._problems)
        values = {name: self._value(attribute.expression) for name, attribute in attributes.items()}
        return values | {block.type: self._values(block.body) for block in nested}

    def _value(self, expression: Expression) -> Any:
        value = self._evaluate(expression)
        if not is_wholly_known(value):
            detail = "Encryption is set up before the state is read, so this must be known from variables and locals."
            raise error("Unknown value in the encryption configuration", detail, expression.span)
        return parse_json(to_json(value))


def _unwrapped(expression: Expression) -> Expression:
    """JSON may write a reference bare or as `${...}`."""
    if type(expression) is JsonString and expression.value.startswith("${"):
        from berm.hcl.json_syntax import template_of

        expression = template_of(expression)
    return expression.inner if type(expression) is Interpolation else expression
