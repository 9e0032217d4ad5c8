"""A schema, read from its entry in `providers schema -json`. Plugins and built-in providers both give one."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from berm.model.addresses import Mode
from berm.model.schemas import Attribute, Block, FunctionSchema, Nested, Parameter, ResourceSchema
from berm.values.types import type_from_json

Document: TypeAlias = Mapping[str, Any]

SECTIONS: dict[Mode, str] = {
    "managed": "resource_schemas",
    "data": "data_source_schemas",
    "ephemeral": "ephemeral_resource_schemas",
    "action": "action_schemas",
}
IDENTITIES = "resource_identity_schemas"
_FLAGS = ("required", "optional", "computed", "sensitive", "write_only", "deprecated", "shown_by_parts")


class DocumentSchema:
    """Implements `ProviderSchema`. It looks only at the types that are asked for, so a section can be a lazy mapping.

    Beyond the public format, a document may have `provider_meta`, and a parameter may have `allows_unknown`.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._configuration = _block(document.get("provider", {}).get("block", {}), {})
        self._meta = _block(document["provider_meta"].get("block", {}), {}) if "provider_meta" in document else None
        self._resources: dict[tuple[Mode, str], ResourceSchema] = {}
        self._functions: dict[str, FunctionSchema] = {}

    def configuration(self) -> Block:
        return self._configuration

    def meta(self) -> Block | None:
        return self._meta

    def type_names(self, mode: Mode) -> Collection[str]:
        return self._document.get(SECTIONS[mode], {}).keys()

    def function_names(self) -> Collection[str]:
        return self._document.get("functions", {}).keys()

    def resource(self, mode: Mode, type_name: str) -> ResourceSchema | None:
        found = self._resources.get((mode, type_name))
        if found is None and type_name in self.type_names(mode):
            described = self._document[SECTIONS[mode]][type_name]
            identity = self._document.get(IDENTITIES, {}).get(type_name) if mode == "managed" else None
            found = self._resources[mode, type_name] = ResourceSchema(
                _block(described.get("block", {}), {}),
                described.get("version", 0),
                _identity(identity) if identity else None,
                identity.get("version", 0) if identity else 0,
            )
        return found

    def function(self, name: str) -> FunctionSchema | None:
        if name not in self._functions and name in self.function_names():
            described = self._document["functions"][name]
            variadic = described.get("variadic_parameter")
            self._functions[name] = FunctionSchema(
                tuple(map(_parameter, described.get("parameters", ()))),
                _parameter(variadic) if variadic else None,
                type_from_json(described["return_type"]),
            )
        return self._functions.get(name)

    def public_document(self) -> dict[str, Any]:
        """The whole of it, as `providers schema -json` prints it."""
        document = {name: dict(part) for name, part in self._document.items() if part and name != "provider_meta"}
        for name, function in document.get("functions", {}).items():
            function = document["functions"][name] = dict(function)
            if "parameters" in function:
                function["parameters"] = list(map(_public_parameter, function["parameters"]))
            if "variadic_parameter" in function:
                function["variadic_parameter"] = _public_parameter(function["variadic_parameter"])
        return document


def _block(described: Document, built: dict[int, Block]) -> Block:
    """A document may hold one block many times over. `built` has those seen so far, by `id`."""
    if not described:
        return Block({})
    if id(described) not in built:
        blocks = described.get("block_types", {})
        built[id(described)] = Block(
            {name: _attribute(part, built) for name, part in described.get("attributes", {}).items()},
            {name: _nested(part, _block(part.get("block", {}), built)) for name, part in blocks.items()},
            described.get("deprecated", False),
        )
    return built[id(described)]


def _nested(described: Document, block: Block) -> Nested:
    return Nested(described["nesting_mode"], block, described.get("min_items", 0), described.get("max_items", 0))


def _attribute(described: Document, built: dict[int, Block]) -> Attribute:
    flags = {flag: described[flag] for flag in _FLAGS if flag in described}
    if structure := described.get("nested_type"):
        nested = _nested(structure, _block(structure, built))
        return Attribute(type=nested.attribute_type, nested=nested, **flags)
    return Attribute(type=type_from_json(described["type"]), **flags)


def _identity(described: Document) -> Block:
    attributes = {}
    for name, part in described.get("attributes", {}).items():
        required = part.get("required_for_import", False)
        attributes[name] = Attribute(type=type_from_json(part["type"]), required=required, optional=not required)
    return Block(attributes)


def _parameter(described: Document) -> Parameter:
    return Parameter(
        described.get("name", ""),
        type_from_json(described["type"]),
        described.get("is_nullable", False),
        described.get("allows_unknown", False),
    )


def _public_parameter(described: Document) -> Document:
    return {key: value for key, value in described.items() if key != "allows_unknown"}
