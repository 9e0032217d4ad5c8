"""Whether two states say the same thing, however their JSON is laid out. An unchanged state keeps its serial."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from berm.model.state import State, StoredObject, StoredOutput
from berm.values.core import type_of
from berm.values.json_codec import parse_json, to_json

_canonical = msgspec.json.Encoder(order="sorted", decimal_format="number").encode


def same_content(left: State, right: State) -> bool:
    """Lineage and serial aside."""
    if (
        len(left.objects) != len(right.objects)
        or left.outputs.keys() != right.outputs.keys()
        or left.doubts != right.doubts
        or _checks(left) != _checks(right)
    ):
        return False
    for address, stored in left.objects.items():
        other = right.objects.get(address)
        if other is None or (stored != other and _normalized(stored) != _normalized(other)):
            return False
    return all(_same_output(output, right.outputs[name]) for name, output in left.outputs.items())


def canonical_json(text: bytes) -> bytes:
    return text and _canonical(parse_json(text))


def _normalized(stored: StoredObject) -> StoredObject:
    return replace(
        stored,
        attributes=canonical_json(stored.attributes),
        identity=canonical_json(stored.identity),
        identity_version=stored.identity_version if stored.identity else 0,
        sensitive_attributes=b",".join(sorted(map(_canonical, parse_json(stored.sensitive_attributes)))),
        dependencies=tuple(sorted(stored.dependencies)),
    )


def _checks(state: State) -> list[bytes]:
    # The peers write them in no fixed order.
    return sorted(map(_canonical, state.check_results or ()))


def _same_output(left: StoredOutput, right: StoredOutput) -> bool:
    return left is right or (
        left.sensitive == right.sensitive
        and type_of(left.value) == type_of(right.value)
        and to_json(left.value) == to_json(right.value)
    )
