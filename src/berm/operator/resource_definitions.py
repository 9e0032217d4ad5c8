"""Turns a provider's resource type into a CustomResourceDefinition."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import filter as matching

import msgspec

from berm.diagnostics import Diagnostics, did_you_mean, error
from berm.model.addresses import ProviderSource
from berm.model.schemas import Attribute, Block, Nested, Schemas
from berm.operator.api import Document
from berm.operator.definitions import ANYTHING, array, common_spec, definition, object_name, record, text
from berm.operator.objects import plural_of
from berm.values.types import Type

_SCALARS = {"string": "string", "number": "number", "bool": "boolean"}
_DEEPEST = 8
_LARGEST = 200_000
"""`kubectl apply` copies a manifest into an annotation, which holds 256 kB."""
_LONGEST_NAME = 63


def kind_of(type_name: str) -> str:
    return "".join(word.capitalize() for word in type_name.split("_"))


def resource_definitions(
    schemas: Schemas, patterns: Sequence[str], constraints: dict[ProviderSource, str]
) -> list[Document]:
    owners = {
        name: source for source in schemas if not source.is_builtin for name in schemas[source].type_names("managed")
    }
    problems, documents = Diagnostics(), {}
    for pattern in patterns:
        if not (names := sorted(matching(owners, pattern))):
            advice = did_you_mean(pattern, owners) or ' Require its provider here, and run "berm init".'
            problems.error("Unknown resource type", f'No provider of this directory has "{pattern}".{advice}')
        for name in names:
            source = owners[name]
            schema = schemas[source].resource("managed", name)
            assert schema
            with problems.collecting():
                documents[name] = _definition(source, constraints.get(source, ""), name, schema.block)
    problems.raise_errors()
    return list(documents.values())


def _definition(source: ProviderSource, constraint: str, type_name: str, block: Block) -> Document:
    kind = kind_of(type_name)
    if max(len(plural_of(kind)), len(f"{kind}List")) > _LONGEST_NAME:
        raise error("Type name too long", f"Kubernetes cannot name a kind for {type_name}. Use a Stack for it.")
    # Each has one allowed value, so that the right to create one kind is no right to create anything else.
    provider = {
        "source": text(enum=[str(source)], default=str(source)),
        **({"version": text(enum=[constraint], default=constraint)} if constraint else {}),
        "config": object_name(f"Settings come from the Secret berm-provider-{source.type}-CONFIG.", default="default"),
    }
    arguments = sorted([*(name for name, each in block.attributes.items() if _is_argument(name, each)), *block.blocks])
    target = text("An argument, with dots for what is inside it.", pattern=rf"^({'|'.join(arguments)})(\.|$)")
    for depth in range(_DEEPEST, 0, -1):
        for_provider = _block(block, depth)
        if len(msgspec.json.encode(for_provider)) < _LARGEST:
            break
    own = {
        "type": text(enum=[type_name], default=type_name),
        "provider": record(provider, default={}),
        "forProvider": for_provider | {"description": f"The arguments of {type_name}, apart from sensitive ones."},
    }
    return definition(kind, record(own | common_spec(target)))


def _is_argument(name: str, attribute: Attribute) -> bool:
    return attribute.required or (attribute.optional and not (name == "id" and attribute.computed))


def _block(block: Block, depth: int) -> Document:
    """Nothing is required, since `valuesFrom` may supply it. Secrets can come from nowhere else."""
    if not depth:
        return {"type": "object", **ANYTHING}
    properties = {
        name: _nested(each.nested, depth) if each.nested else _type(each.type)
        for name, each in block.attributes.items()
        if _is_argument(name, each) and not (each.sensitive or each.write_only)
    }
    properties |= {name: _nested(each, depth) for name, each in block.blocks.items()}
    return record(dict(sorted(properties.items())))


def _nested(nested: Nested, depth: int) -> Document:
    inner = _block(nested.block, depth - 1)
    if nested.nesting == "map":
        return {"type": "object", "additionalProperties": inner}
    if nested.nesting in ("list", "set"):
        return array(inner) | ({"maxItems": nested.max_items} if nested.max_items else {})
    return inner


def _type(declared: Type) -> Document:
    if declared.kind in _SCALARS:
        return {"type": _SCALARS[declared.kind]}
    if declared.kind in ("list", "set"):
        return array(_type(declared.element))
    if declared.kind == "map":
        return {"type": "object", "additionalProperties": _type(declared.element)}
    if declared.kind == "object":
        return record({name: _type(part) for name, part in declared.attributes.items()})
    return dict(ANYTHING)
