"""The proposed new state: the configuration, with the prior object's values wherever the provider decides them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from berm.model.schemas import Attribute, Block, Nested, map_blocks
from berm.values.core import List, Map, Object, Path, Set, Tuple, Value, is_null, rebuilt
from berm.values.equality import identity_key, same
from berm.values.sets import make_set
from berm.values.types import Null, Unknown


def proposed_new(block: Block, prior: Value, config: Value) -> Value:
    """With an unknown `prior`, what the provider decides comes out unknown: that is a data source not yet read."""
    if type(prior) is Null or type(config) is not Object or not (block.computed or block.holding_computed):
        return config
    unknown = type(prior) is Unknown
    result = Object(config)
    for name in block.holding_computed:
        before = block.type.attributes[name].unknown if unknown else prior[name]
        result[name] = _proposed_nested(block.nested[name], before, config[name])
    for name in block.computed:
        if type(config[name]) is Null:
            attribute = block.attributes[name]
            if unknown:
                result[name] = attribute.type.concrete.unknown
            elif not _was_configured(attribute, prior[name]):
                result[name] = prior[name]
    return result


def _proposed_nested(nested: Nested, prior: Value, config: Value) -> Value:
    block = nested.block
    if nested.nesting in ("single", "group"):
        return proposed_new(block, prior, config)
    if type(prior) is Null or not isinstance(config, list | dict) or not config:
        return config
    if type(config) is Set:
        return _proposed_set(block, prior, config) if type(prior) is Set else config
    if type(prior) is Unknown:
        return map_blocks(nested, config, lambda item: proposed_new(block, prior, item))
    if isinstance(config, dict):
        return rebuilt(config, {k: proposed_new(block, prior[k], v) if k in prior else v for k, v in config.items()})
    return rebuilt(config, [proposed_new(block, prior[i], v) if i < len(prior) else v for i, v in enumerate(config)])


def _proposed_set(block: Block, prior: Set, config: Set) -> Value:
    """Elements have no key, so each is paired with the first unused prior one that it could have produced."""
    decisive = [name for name, attribute in block.attributes.items() if not attribute.computed and not attribute.nested]

    def key(element: Value) -> Hashable:
        return tuple([identity_key(element[name]) for name in decisive]) if type(element) is Object else None

    candidates: dict[Hashable, list[Value]] = {}
    for element in prior:
        candidates.setdefault(key(element), []).append(element)
    result = []
    for element in config:
        unused = candidates.get(key(element), [])
        for position, candidate in enumerate(unused):
            if _could_produce(block, element, candidate):
                element = proposed_new(block, unused.pop(position), element)
                break
        result.append(element)
    return make_set(result, config.element)


def _could_produce(block: Block, config: Value, prior: Value) -> bool:
    """Whether `prior` differs from `config` only where the provider may choose."""
    if type(config) is not Object or type(prior) is not Object:
        return same(config, prior)
    for name, written in config.items():
        if same(written, prior[name]):
            continue
        if type(written) is Null and name in block.attributes and block.attributes[name].computed:
            continue
        nested = block.nested.get(name)
        if nested is None or nested.nesting == "set":
            return False
        if nested.nesting in ("single", "group"):
            pairs = [(written, prior[name])]
        elif isinstance(written, list) and isinstance(prior[name], list) and len(written) >= len(prior[name]):
            pairs = list(zip(written, prior[name], strict=False))
        elif isinstance(written, dict) and isinstance(prior[name], dict) and written.keys() >= prior[name].keys():
            pairs = [(written[key], item) for key, item in prior[name].items()]
        else:
            return False
        if not all(_could_produce(nested.block, *pair) for pair in pairs):
            return False
    return True


def _was_configured(attribute: Attribute, prior: Value) -> bool:
    """An optional, computed structure that holds something only a user can set was written once, and is now removed."""
    return attribute.optional and attribute.nested is not None and _holds_setting(attribute.nested, prior)


def _holds_setting(nested: Nested, value: Value) -> bool:
    if not isinstance(value, list | dict):
        return False
    objects = [value] if nested.nesting == "single" else value.values() if isinstance(value, dict) else value
    return any(
        not is_null(each[name]) and (not part.computed or (part.nested and _holds_setting(part.nested, each[name])))
        for each in objects
        if type(each) is Object
        for name, part in nested.block.attributes.items()
    )


def ignoring_changes(config: Value, prior: Value, paths: Sequence[Path]) -> Value:
    """`config` with the prior object's values at the paths."""
    for path in paths:
        config = _restored(config, prior, path)
    return config


def _restored(config: Value, prior: Value, path: Path) -> Value:
    if not path:
        return prior
    step, rest = path[0], path[1:]
    if not rest and isinstance(step, str) and Map in (type(config), type(prior)) and type(config) is not Unknown:
        # An ignored key stays present, or stays absent.
        items = {key: item for key, item in config.items() if key != step} if isinstance(config, dict) else {}
        if isinstance(prior, dict) and step in prior:
            items[step] = prior[step]
        if type(config) is Null:
            return rebuilt(prior, items) if items else config
        return rebuilt(config, items) if isinstance(config, dict) else config
    if isinstance(config, dict) and isinstance(prior, dict) and step in config and step in prior:
        return rebuilt(config, {**config, step: _restored(config[step], prior[step], rest)})
    indexable = type(config) in (List, Tuple) and type(prior) in (List, Tuple)
    if indexable and isinstance(step, int) and step < min(len(config), len(prior)):
        return rebuilt(config, [*config[:step], _restored(config[step], prior[step], rest), *config[step + 1 :]])
    return config


def as_configuration(block: Block, value: Value) -> Value:
    """An object without what only its provider can set."""
    if type(value) is not Object:
        return value
    result = Object(value)
    for name in block.holding_computed:
        nested = block.nested[name]
        result[name] = map_blocks(nested, value[name], lambda item, inner=nested.block: as_configuration(inner, item))
    for name in block.computed:
        if not block.attributes[name].optional:
            result[name] = block.empty[name]
    return result


def without_write_only(block: Block, value: Value) -> Value:
    """Write-only values go to the provider in the configuration alone: no plan or state holds them."""
    if type(value) is not Object or not (block.write_only or block.holding_write_only):
        return value
    result = Object(value)
    for name in block.holding_write_only:
        nested = block.nested[name]
        result[name] = map_blocks(nested, value[name], lambda item, inner=nested.block: without_write_only(inner, item))
    for name in block.write_only:
        result[name] = block.empty[name]
    return result


def write_only_paths(block: Block, value: Value, prefix: Path = ()) -> list[Path]:
    """Of the write-only attributes that are set."""
    if type(value) is not Object:
        return []
    paths = [(*prefix, name) for name in block.write_only if not is_null(value[name])]
    for name in block.holding_write_only:
        nested, inner = block.nested[name], value[name]
        if nested.nesting in ("single", "group"):
            paths += write_only_paths(nested.block, inner, (*prefix, name))
        elif isinstance(inner, list | dict):
            for step, item in inner.items() if isinstance(inner, dict) else enumerate(inner):
                paths += write_only_paths(nested.block, item, (*prefix, name, step))
    return paths
