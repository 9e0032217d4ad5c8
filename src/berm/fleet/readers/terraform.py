"""Lists the blocks of a Terraform directory, and those of the local modules that it calls, with their values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal

from berm.diagnostics import BermError
from berm.fleet.readers.modules import NESTED, Declared, StaticModule, is_local, without_credentials
from berm.fleet.readers.scopes import Bound, Scope, Targets
from berm.fleet.records import SECRET, Gap, Plain, Reading, Resource, Use, unresolved
from berm.hcl import static
from berm.hcl.ast import Block, Content, Expression, Literal
from berm.values.core import Marked, Value
from berm.values.types import Null, Unknown

MAX_MODULE_INSTANCES = 2000
_BLOCK_COST = 5
"""How many values a block that `dynamic` makes counts as."""
_NOT_VALUES = frozenset({"count", "for_each", "depends_on", "provider", "providers", "ignore_changes"})
_GUARDS = ("deletion_protection", "deletion_protection_enabled", "enable_deletion_protection")


def read_terraform(root: StaticModule, load: Callable[[str], StaticModule], reading: Reading) -> None:
    left = MAX_MODULE_INSTANCES

    def load_within_limit(path: str) -> StaticModule | None:
        nonlocal left
        left -= 1
        return load(path) if left >= 0 else None

    reading.facts += root.facts
    reading.is_deployed = root.has_backend or bool(root.inputs or root.contested)
    _read_scope(Scope(root, load_within_limit), (), "", reading)
    reading.gaps[:] = dict.fromkeys(reading.gaps)


def _read_scope(scope: Scope, via: tuple[tuple[str, int], ...], note: str, reading: Reading) -> None:
    reading.gaps += scope.module.gaps
    for key, declared in scope.module.declared.items():
        # A called module's outputs are only a way for values to travel.
        if declared.type == "variable" or (declared.type == "output" and via):
            continue
        file, line = declared.block.source.name, declared.block.span.line
        try:
            resource = _resource(scope, key, declared, via, note)
            reading.resources.append(resource)
            children = scope.children(declared) if declared.type == "module" else None
        except BermError as failure:
            reading.gaps.append(Gap.of(file, failure))
            continue
        except RecursionError:
            reading.gaps.append(Gap(file, line, "unreadable", "Values are chained too deeply"))
            continue
        if children == {}:
            reading.gaps.append(Gap(file, line, "unfollowed", _why_unfollowed(scope, declared)))
        for child in children.values() if children else ():
            if child.module.path not in reading.calls:
                reading.calls.append(child.module.path)
            _read_scope(child, (*via, (file, line)), resource.note, reading)


def _why_unfollowed(scope: Scope, call: Declared) -> str:
    source = scope.source(call)
    if not source:
        return f"The source of module.{call.name} is not known"
    if not is_local(source):
        return f"The module {without_credentials(source)} is not local"
    return f"The call of {source} was not followed: it is missing, of another format, circular, or one of too many"


def _resource(scope: Scope, key: str, declared: Declared, via: tuple[tuple[str, int], ...], note: str) -> Resource:
    block, content = declared.block, declared.content
    bindings = list(scope.instances(declared).values())
    instances = [_values(scope, content, bound) for bound in bindings or [{}]]
    for values in instances:
        if declared.type == "output" and values.get("sensitive"):
            values["value"] = SECRET
        elif declared.type == "module" and type(values.get("source")) is str:
            values["source"] = without_credentials(values["source"])
    return Resource(
        format="terraform",
        type=declared.type,
        name=declared.name,
        address=scope.prefix + key,
        file=block.source.name,
        line=block.span.line,
        scope=scope.paths[0],
        anchor=(block.type, *block.labels, *key.split(".")[2 : 3 if block.type == "provider" else 2]),
        via=via,
        note=note if bindings else "no instances",
        fixed="An override file changes it" if declared.is_overridden else "",
        is_protected=all(map(_is_protected, instances)),
    ).holding(instances, _uses(scope, content, scope.iterated(declared), ""))


def _is_protected(values: dict[str, Plain]) -> bool:
    lifecycle = values.get("lifecycle") or [{}]
    has_rule = type(lifecycle) is list and type(lifecycle[0]) is dict and lifecycle[0].get("prevent_destroy") is True
    return has_rule or any(values.get(name) is True for name in _GUARDS)


def _values(scope: Scope, content: Content, bound: Bound) -> dict[str, Plain]:
    """Nested blocks become lists, as they are in a state."""
    values = {
        name: plain(scope.value(attribute.expression, bound), attribute.expression)
        for name, attribute in content.attributes.items()
        if name not in _NOT_VALUES
    }
    for block in content.blocks:
        name, found = block.type, None
        inner = block.body.content(NESTED)
        if not _is_dynamic(block, inner):
            found = [_values(scope, inner, bound)]
        else:
            name, iterator = block.labels[0], _iterator(block, inner)
            items = scope.items(inner.attributes["for_each"].expression, bound)
            if items is not None:
                scope.allowance.spend([None] * _BLOCK_COST * len(items))
                found = [
                    _values(scope, body, {**bound, f"{iterator}.key": key, f"{iterator}.value": item})
                    for body in _templates(inner)
                    for key, item in items
                ]
        earlier = values.get(name, [])
        if found is None or type(earlier) is not list:
            values[name] = unresolved(f'dynamic "{name}"')
        elif found:
            values[name] = earlier + found
    return values


def _uses(scope: Scope, content: Content, iterated: Mapping[str, Targets], prefix: str) -> Iterator[Use]:
    for name, attribute in content.attributes.items():
        if type(attribute.expression) is not Literal:
            for address, type_name in scope.targets(attribute.expression, iterated):
                yield Use(attribute.span.line, prefix + name, address, type_name)
    for block in content.blocks:
        inner = block.body.content(NESTED)
        if not _is_dynamic(block, inner):
            yield from _uses(scope, inner, iterated, f"{prefix}{block.type}.")
            continue
        own = {f"{_iterator(block, inner)}.value": scope.targets(inner.attributes["for_each"].expression, iterated)}
        for body in _templates(inner):
            yield from _uses(scope, body, {**iterated, **own}, f"{prefix}{block.labels[0]}.")


def _is_dynamic(block: Block, content: Content) -> bool:
    return block.type == "dynamic" and len(block.labels) == 1 and "for_each" in content.attributes


def _iterator(block: Block, content: Content) -> str:
    named = content.attributes.get("iterator")
    return (named and static.keyword(named.expression)) or block.labels[0]


def _templates(dynamic: Content) -> list[Content]:
    return [block.body.content(NESTED) for block in dynamic.blocks if block.type == "content"]


def plain(value: Value, node: Expression) -> Plain:
    kind = type(value)
    if kind is str or kind is bool:
        return value
    if kind is Unknown:
        return unresolved(node.span.text)
    if kind is Null:
        return None
    if kind is Marked:
        return None if type(value.value) is Null else SECRET
    if kind is int or kind is Decimal:
        return value if kind is int and abs(value) < 1 << 63 else float(Decimal(value))
    if isinstance(value, dict):
        return {key: plain(item, node) for key, item in value.items()}
    return [plain(item, node) for item in value]
