"""Holds providers to their side of the protocol. Faults name attributes and never quote values, which may be secret."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from berm.model.schemas import Block, Nested, map_blocks
from berm.values.core import BadValue, Object, Path, Set, Value, is_wholly_known, rebuilt, type_of
from berm.values.equality import equals, identity_key, same
from berm.values.sets import make_set
from berm.values.types import Null, Unknown


def plan_faults(block: Block, prior: Value, config: Value, planned: Value, path: Path = ()) -> Iterator[BadValue]:
    """A plan keeps what was configured, or else what was there, and decides only what is computed."""
    if type(planned) is not Object or type(config) is not Object:
        if type(planned) is not type(config):
            yield BadValue("the plan and the configuration disagree on whether it is present", path)
        return
    for name, written in config.items():
        value = planned[name]
        attribute = block.attributes.get(name)
        if value is written or (attribute and attribute.computed and type(written) is Null):
            continue
        if attribute and attribute.write_only:
            if type(value) is not Null:
                yield BadValue("a value was planned for a write-only attribute", (*path, name))
            continue
        before = prior[name] if type(prior) is Object else prior
        if type(value) is type(written) is Null or type(value) is type(written) is Unknown or value == written:
            continue
        if attribute and type(written) is not Null and type(before) is not Null and value == before:
            continue
        if name in block.nested:
            yield from _nested_faults(block.nested[name], before, written, value, (*path, name))
        elif not _alike(written, value):
            yield BadValue("the planned value matches neither the configuration nor the prior state", (*path, name))


def _nested_faults(nested: Nested, prior: Value, config: Value, planned: Value, path: Path) -> Iterator[BadValue]:
    if nested.nesting in ("single", "group"):
        yield from plan_faults(nested.block, prior, config, planned, path)
    elif not isinstance(config, list | dict) or not isinstance(planned, list | dict):
        yield BadValue("the plan and the configuration disagree on whether it is present and known", path)
    elif type(config) is Set:
        return  # Nothing pairs a set's planned elements with its configured ones.
    elif len(config) != len(planned) or (isinstance(config, dict) and config.keys() != set(planned)):
        yield BadValue("the plan and the configuration have different elements", path)
    else:
        for step in config if isinstance(config, dict) else range(len(config)):
            present = step in prior if isinstance(prior, dict) else isinstance(prior, list) and step < len(prior)
            before = prior[step] if present else nested.block.type.null
            yield from plan_faults(nested.block, before, config[step], planned[step], (*path, step))


def _alike(left: Value, right: Value) -> bool:
    """The same but for what is certain about their unknowns, which providers need not keep."""
    return fits(left, right) and fits(right, left)


def fits(planned: Value, actual: Value) -> bool:
    return next(departures(planned, actual), None) is None


def departures(planned: Value, actual: Value, path: Path = ()) -> Iterator[BadValue]:
    """Where `actual` is not something that `planned` could have turned into."""
    if planned is actual or type(planned) is Unknown or (type(planned) is Null and type(actual) is Null):
        return
    if type(actual) is Unknown:
        yield BadValue("it was known, and now is not", path)
    elif type(planned) is Set and type(actual) is Set:
        if not _set_fits(planned, actual):
            yield BadValue("its elements are not the planned ones", path)
    elif isinstance(planned, dict) and isinstance(actual, dict) and planned.keys() == actual.keys():
        for key, item in planned.items():
            if item is not actual[key] and type(item) is not Unknown and (type(item) is not str or item != actual[key]):
                yield from departures(item, actual[key], (*path, key))
    elif isinstance(planned, list) and isinstance(actual, list) and len(planned) == len(actual):
        for index, item in enumerate(planned):
            yield from departures(item, actual[index], (*path, index))
    elif equals(planned, actual) is not True:
        yield BadValue("it is not the planned value", path)


def _set_fits(planned: Set, actual: Set) -> bool:
    if same(planned, actual) or not (planned or actual):
        return True
    if len(actual) > len(planned):
        return False
    # Pair elements by the attributes that all the planned ones already know, so that large sets stay linear.
    objects = all(type(element) is Object for element in (*planned, *actual))
    known = [name for name in planned[0] if all(is_wholly_known(each[name]) for each in planned)] if objects else []

    def key(element: Value) -> Hashable:
        return tuple([identity_key(element[name]) for name in known])

    groups: dict[Hashable, tuple[list[Value], list[Value]]] = {}
    for side, elements in enumerate((planned, actual)):
        for element in elements:
            groups.setdefault(key(element), ([], []))[side].append(element)
    return all(_each_has_a_match(*group) for group in groups.values())


def _each_has_a_match(planned: list[Value], actual: list[Value]) -> bool:
    exact = {identity_key(each) for each in planned} & {identity_key(each) for each in actual}
    return all(identity_key(p) in exact or any(fits(p, a) for a in actual) for p in planned) and all(
        identity_key(a) in exact or any(fits(p, a) for p in planned) for a in actual
    )


def unknowns_as_null(value: Value) -> Value:
    """So that an object from a failed or faulty apply can still be stored."""
    if is_wholly_known(value):
        return value
    if type(value) is Unknown:
        return type_of(value).null
    if isinstance(value, dict):
        return rebuilt(value, {key: unknowns_as_null(item) for key, item in value.items()})
    items = [unknowns_as_null(item) for item in value]
    return make_set(items, value.element) if type(value) is Set else rebuilt(value, items)


def with_empty_blocks(block: Block, value: Value) -> Value:
    """The legacy SDK can return null for a list or set of blocks, which is always empty instead."""
    if type(value) is not Object or not block.blocks:
        return value
    changed = {}
    for name, nested in block.blocks.items():
        inner = value[name]
        if type(inner) is Null:
            if nested.nesting != "single":
                changed[name] = nested.absent()
        elif inner and nested.block.blocks:
            fixed = map_blocks(nested, inner, lambda item, schema=nested.block: with_empty_blocks(schema, item))
            if fixed != inner:
                changed[name] = fixed
    return Object(value | changed) if changed else value
