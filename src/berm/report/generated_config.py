"""Writes resource blocks for imported objects, for `-generate-config-out`. No secret is written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from berm.diagnostics import SourceFile
from berm.hcl.format import format_source
from berm.hcl.quoting import is_identifier, quote
from berm.model.plans import Change
from berm.model.schemas import Attribute, Block, Nested, Schemas
from berm.report.schema_lookup import schema_of
from berm.report.value_text import embedded_json, nested_blocks
from berm.values.core import MARKS, Marked, Value, is_null, traits
from berm.values.json_codec import to_json
from berm.values.marks import unmark
from berm.values.numbers import format_number
from berm.values.types import Null, Unknown

_PREAMBLE = "# __generated__ by Berm\n# Review these resources, then move them into your own files.\n"
_WITHHELD = "null # sensitive"
_ESCAPED_BY_JSONENCODE = frozenset("<>&\u2028\u2029")


def generate_config(changes: Iterable[Change], schemas: Schemas) -> str:
    """Empty if no change asks for a block."""
    blocks = [
        f"\n# __generated__ by Berm{f' from {quote(change.importing.id)}' if change.importing.id else ''}\n"
        + resource_block(change, schemas)
        for change in changes
        if change.importing and change.importing.generate
    ]
    return _PREAMBLE + "".join(blocks) if blocks else ""


def resource_block(change: Change, schemas: Schemas) -> str:
    address, provider = change.address, change.provider
    lines = [f"resource {quote(address.type)} {quote(address.name)} {{"]
    if provider.alias or provider.source.type != address.type.partition("_")[0]:
        lines.append(f"provider = {provider.source.type}{f'.{provider.alias}' if provider.alias else ''}")
    lines += _body(change.before, schema_of(schemas, provider, address).block, top=True)
    return format_source(SourceFile("generated.tf", "\n".join([*lines, "}", ""])))


def _body(value: Value, schema: Block, top: bool = False) -> Iterator[str]:
    if type(value) is Marked:
        yield "# sensitive"
        return
    for name, attribute in sorted(schema.attributes.items()):
        # The legacy SDK calls every `id` optional, although none can be set.
        is_own_id = top and name == "id" and attribute.computed
        if attribute.required or (attribute.optional and not attribute.deprecated and not is_own_id):
            yield f"{name} = {_attribute(value[name], attribute)}"
    for name, nested in sorted(schema.blocks.items()):
        for key, part in nested_blocks(nested, _opened(value[name], nested)).items():
            yield f"{name} {quote(key)} {{" if isinstance(key, str) else f"{name} {{"
            yield from _body(part, nested.block)
            yield "}"


def _opened(value: Value, nested: Nested) -> Value:
    """A set takes the marks of its elements' sensitive attributes, which the schema can tell apart."""
    explained = nested.nesting == "set" and (nested.block.sensitive or nested.block.holding_sensitive)
    return unmark(value)[0] if explained else value


def _attribute(value: Value, attribute: Attribute) -> str:
    nested = attribute.nested
    if nested:
        value = _opened(value, nested)
    if attribute.sensitive or type(value) is Marked or (not nested and traits(value) & MARKS):
        return _WITHHELD
    if is_null(value) or (value == "" and not attribute.required):
        return "null"
    if nested is None:
        return _literal(value)
    objects = {key: _lines("{", _body(part, nested.block), "}") for key, part in nested_blocks(nested, value).items()}
    if nested.nesting == "map":
        return _lines("{", [f"{quote(str(key))} = {text}" for key, text in objects.items()], "}")
    return objects[0] if nested.nesting == "single" else _lines("[", [f"{text}," for text in objects.values()], "]")


def _literal(value: Value) -> str:
    if isinstance(value, str):
        document = embedded_json(value)
        if document and to_json(document).decode() == value and _ESCAPED_BY_JSONENCODE.isdisjoint(value):
            return f"jsonencode({_literal(document)})"
        return quote(value)
    if isinstance(value, dict):
        return _lines("{", [f"{_key(key)} = {_literal(value[key])}" for key in sorted(value)], "}")
    if isinstance(value, list):
        items = [_literal(item) for item in value]
        if any("\n" in item for item in items):
            return _lines("[", [f"{item}," for item in items], "]")
        return f"[{', '.join(items)}]"
    if isinstance(value, bool):
        return "true" if value else "false"
    return "null" if isinstance(value, Null | Unknown) else format_number(value)


def _key(key: str) -> str:
    return key if key.isascii() and is_identifier(key) and key not in ("for", "null") else quote(key)


def _lines(opening: str, lines: Iterable[str], closing: str) -> str:
    inside = list(lines)
    return "\n".join([opening, *inside, closing]) if inside else opening + closing
