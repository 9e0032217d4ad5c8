"""The fields of a state that Berm has no use for, such as those of a newer peer. They are written back as they came.

Those of an output stay with its name, and those of a resource with its address. Those of an object describe it as it
was, so they stay until its attributes change.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from berm.model.addresses import Address

Fields = dict[str, Raw]


class Passengers(Struct):
    document: Fields = {}
    outputs: dict[str, Fields] = {}
    resources: dict[tuple[str, str, str, str], Fields] = {}
    """By module, mode, type and name."""
    objects: dict[Address, tuple[bytes, Fields]] = {}
    """With the attributes that they were found beside."""


def unknown_fields(found: Mapping[str, Raw], shape: type[Struct]) -> Fields:
    return {name: value.copy() for name, value in found.items() if name not in shape.__struct_fields__}


def carrying(record: Struct, fields: Fields | None) -> Any:
    """What to encode in place of `record`."""
    return msgspec.json.decode(msgspec.json.encode(record), type=Fields) | fields if fields else record
