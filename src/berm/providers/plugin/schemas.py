"""A plugin's schema, kept as the messages that it came in. Each type is decoded only when somebody asks for it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, KeysView, Mapping
from typing import Any

import msgspec

from berm.providers.plugin.protocol import messages
from berm.providers.plugin.wire import Fields
from berm.providers.schema_documents import IDENTITIES, SECTIONS, Document

_SECTION_MESSAGES = {
    **dict.fromkeys((*SECTIONS.values(), "list_resource_schemas", "state_store_schemas"), "Schema"),
    SECTIONS["action"]: "Action",
    IDENTITIES: "IdentitySchema",
    "functions": "Function",
}
_NESTING = {1: "single", 2: "list", 3: "set", 4: "map", 5: "group"}
_COUNTS = ("version", "min_items", "max_items")


class PackedSchema(msgspec.Struct, frozen=True):
    protocol: int
    capabilities: dict[str, int]
    """The fields of the message `Server`."""
    blocks: dict[str, bytes]
    """`provider` and `provider_meta`."""
    sections: dict[str, dict[str, bytes]]
    """One compressed message for each type or function."""

    @classmethod
    def from_reply(cls, protocol: int, reply: Fields) -> PackedSchema:
        sections = {
            section: {
                entry.get("name", ""): zlib.compress(entry.get("body", b""), 1)
                for entry in sorted(reply[section], key=lambda entry: entry.get("name", ""))
            }
            for section in _SECTION_MESSAGES
            if section in reply
        }
        blocks = {"provider": b""} | {name: reply[name] for name in ("provider", "provider_meta") if name in reply}
        return cls(protocol, reply.get("server", {}), blocks, sections)

    def document(self) -> Document:
        blocks = {name: _Describer(self.protocol).describe("Schema", data) for name, data in self.blocks.items()}
        return blocks | {name: _Section(self.protocol, name, parts) for name, parts in self.sections.items()}


class _Section(Mapping[str, Document]):
    def __init__(self, protocol: int, name: str, parts: dict[str, bytes]) -> None:
        self._protocol = protocol
        self._message = _SECTION_MESSAGES[name]
        self._parts = parts

    def __getitem__(self, name: str) -> Document:
        return _Describer(self._protocol).describe(self._message, zlib.decompress(self._parts[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def keys(self) -> KeysView[str]:
        return self._parts.keys()


class _Describer:
    """Turns one message into its document. Some types repeat a block thousands of times, so equal ones are shared."""

    def __init__(self, protocol: int) -> None:
        self._messages = messages(protocol)
        self._blocks: dict[bytes, Document] = {}

    def describe(self, message: str, data: bytes) -> Document:
        fields = self._messages[message].decode(data)
        if message == "Action":
            return {"block": self._block(fields.get("schema", {}).get("block", b""))}
        if message == "Function":
            return self._function(fields)
        version = {"version": fields.get("version", 0)}
        if message == "IdentitySchema":
            attributes = {part.pop("name"): self._plain(part) for part in fields.get("attributes", ())}
            return version | {"attributes": attributes}
        return version | {"block": self._block(fields.get("block", b""))}

    def _block(self, data: bytes) -> Document:
        if data not in self._blocks:
            self._blocks[data] = self._with_description_kind(self._messages["Block"].decode(data))
        return self._blocks[data]

    def _with_description_kind(self, fields: Fields) -> Document:
        return self._plain(fields) | {"description_kind": "markdown" if fields.get("description_kind") else "plain"}

    def _plain(self, fields: Fields) -> dict[str, Any]:
        """The fields with their JSON values in place of the protocol's codes."""
        described: dict[str, Any] = {}
        for name, value in fields.items():
            if name == "type":
                value = msgspec.json.decode(value) if value else None
            elif name == "nesting_mode":
                value = _NESTING[value]
            elif name == "attributes":
                value = {part.pop("name"): self._with_description_kind(part) for part in value}
            elif name == "block_types":
                value = {part.pop("name"): self._plain({"block": b""} | part) for part in value}
            elif name == "block":
                value = self._block(value)
            elif name == "nested_type":
                value = self._plain(value)
            elif type(value) is int and name not in _COUNTS:
                value = bool(value)
            if value:
                described[name] = value
        return described

    def _function(self, fields: Fields) -> Document:
        described = {"return_type": self._plain(fields.pop("returns"))["type"]}
        if "parameters" in fields:
            described["parameters"] = [self._plain(part) for part in fields.pop("parameters")]
        if "variadic_parameter" in fields:
            described["variadic_parameter"] = self._plain(fields.pop("variadic_parameter"))
        return self._plain(fields) | described
