"""What reading a directory yields, in one shape for every format. Paths are absolute.

Attribute values are plain data, in which `unresolved(...)` and `SECRET` can stand anywhere. They stay packed until a
query needs them, so that a repeated search decodes only what it looks at.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from msgspec import Raw, Struct, field
from msgspec.msgpack import Decoder, Ext, encode

from berm.diagnostics import BermError

Plain: TypeAlias = Any
Steps: TypeAlias = tuple[str | int, ...]
Format: TypeAlias = Literal["terraform", "kubernetes", "cloudformation", "arm", "bicep", "python", "state"]

SECRET = Ext(2, b"")
_UNRESOLVED = 1
_SHOWN_CHARACTERS = 120
_SECRET_NAME = re.compile(
    r"(password|passwords|passwd|passphrase|secret|token|apikey|accesskey|secretkey|privatekey|clientkey|authkey"
    r"|primarykey|secondarykey|masterkey|sharedkey|connectionstring|secretstring|secretbinary|secretdata|credentials"
    r"|kubeconfigraw|bcrypthash)(pem|pempkcs8|openssh|base64|v4|wo)?$"
)


def unresolved(source_text: str) -> Ext:
    """Stands for a value that cannot be known without running something."""
    return Ext(_UNRESOLVED, " ".join(source_text[:_SHOWN_CHARACTERS].split()).encode())


def written_as(value: Ext) -> str:
    return bytes(value.data).decode()


@lru_cache(maxsize=8192)
def loose(name: str) -> str:
    """`ssl_policy`, `SslPolicy` and `sslPolicy` are one name."""
    return name.replace("_", "").replace("-", "").lower()


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@lru_cache(maxsize=8192)
def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(loose(name)) is not None


def masked(value: Plain) -> Plain:
    """Hides text under names such as `password`: with no provider at hand, no schema says what is sensitive."""
    if type(value) is list:
        return [masked(item) if type(item) in (dict, list) else item for item in value]
    if type(value) is not dict:
        return value
    result = value.copy()
    for name, item in value.items():
        kind = type(item)
        if kind is dict or kind is list:
            result[name] = masked(item)
        elif (kind is str or kind is Ext) and item and is_secret_name(name):
            result[name] = SECRET
    if "value" in value and is_secret_name(str(value.get("name"))):
        result["value"] = SECRET
    return result


def leaves(value: Plain, path: Steps = ()) -> Iterator[tuple[Steps, Plain]]:
    if type(value) is dict or type(value) is list:
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from leaves(item, (*path, step))
    else:
        yield path, value


class Use(Struct, frozen=True, array_like=True, gc=False, order=True):
    """An attribute that refers to a resource, directly or through variables, locals and modules."""

    line: int
    attribute: str
    address: str
    """Without instance keys."""
    type: str


class Resource(Struct, array_like=True, kw_only=True, gc=False):
    """One declaration. That of a module which is called twice appears twice, with each caller's values."""

    format: Format
    type: str
    name: str
    address: str
    file: str
    line: int
    scope: str
    """The root module's directory, or the template: where addresses are unique."""
    anchor: Steps = ()
    """Where an editor finds it in its file."""
    via: tuple[tuple[str, int], ...] = ()
    """The module calls that lead here, outermost first."""
    note: str = ""
    fixed: str = ""
    """Why it cannot be edited."""
    is_partial: bool = False
    """It may have attributes that cannot be seen."""
    is_protected: bool = False
    packed_instances: bytes = b"\x90"
    packed_uses: bytes = b"\x90"

    @property
    def instances(self) -> list[dict[str, Plain]]:
        """The attributes of each instance that differs from the others. There is at least one."""
        return _instances(self.packed_instances)

    @property
    def uses(self) -> list[Use]:
        return _uses(self.packed_uses)

    def holding(self, instances: Sequence[dict[str, Plain]], uses: Iterable[Use] = ()) -> Resource:
        self.packed_instances = encode([*map(Raw, dict.fromkeys([encode(masked(each)) for each in instances]))])
        self.packed_uses = encode(sorted(set(uses)))
        return self


_instances = Decoder(list[dict[str, Any]]).decode
_uses = Decoder(list[Use]).decode


class Gap(Struct, frozen=True, gc=False, order=True):
    """Something that could hold a match and was not seen."""

    file: str
    line: int
    kind: Literal["unreadable", "unrendered", "unfollowed"]
    reason: str

    @classmethod
    def of(cls, file: str, failure: BermError) -> Gap:
        """Without the detail, which can quote the file."""
        first = failure.diagnostics[0]
        return cls(file, first.span.line if first.span else 1, "unreadable", first.summary)


class Fact(Struct, frozen=True, array_like=True, gc=False):
    """Something that a directory depends on."""

    kind: Literal["tool", "provider", "locked provider", "module", "backend", "chart", "image"]
    name: str
    version: str
    file: str
    line: int = 1


class Reading(Struct, array_like=True, gc=False):
    """One directory, and the local modules that it calls."""

    resources: list[Resource] = []
    gaps: list[Gap] = []
    facts: list[Fact] = []
    calls: list[str] = []
    """The directories of the local modules."""
    is_deployed: bool = False
    """It has a backend or variable files, so it counts on its own even if another directory calls it."""
    digests: dict[str, bytes] = {}
    """Of every directory that was looked at."""
    setting: tuple[str, dict[str, str]] = field(default_factory=lambda: ("", {}))
    """The chart that it is a template folder of, and the real path of each local module source."""
