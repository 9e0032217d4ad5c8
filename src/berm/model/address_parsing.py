"""Reading addresses from text (state files, the command line) and from expressions (`moved`, `removed`, `import`).

Every state read comes through the text forms, so they do without the HCL parser.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from berm.diagnostics import BermError, SourceFile, error
from berm.hcl import static
from berm.hcl.ast import Expression
from berm.hcl.literals import normalized, unescaped
from berm.hcl.quoting import is_identifier
from berm.model.addresses import (
    BUILTIN_PROVIDER,
    Address,
    InstanceKey,
    Mode,
    ModuleInstance,
    ProviderAddress,
    ProviderSource,
    Target,
    module_path,
)

Steps: TypeAlias = Sequence[tuple[str, InstanceKey]]
"""Each name of an address, with the key that follows it."""

_STEP = re.compile(r'([^.\[\s]+)(?:\[\s*(?:([0-9]{1,18})|"((?:[^"\\]|\\.)*)")\s*\])?(\.|\Z)')
_MODES: dict[str, Mode] = {"resource": "managed", "data": "data", "ephemeral": "ephemeral", "action": "action"}
_NOT_RESOURCE_TYPES = frozenset({"count", "each", "local", "path", "self", "terraform", "var"})
_FORMS = 'Write an address like aws_vpc.main, aws_vpc.main[0] or module.network["west"].data.aws_ami.base.'


def parse_target(text: str) -> Target:
    target = _target(_steps(text))
    if target is None:
        raise _invalid(text, f"a module or a resource. {_FORMS}")
    return target


def target_of(expression: Expression) -> Target:
    steps: list[tuple[str, InstanceKey]] = []
    for step in static.traversal(expression) or ():
        if isinstance(step, str):
            steps.append((step, None))
        elif isinstance(step, static.Key) and steps[-1][1] is None and type(step.value) in (str, int):
            steps[-1] = (steps[-1][0], step.value)  # type: ignore[assignment]
        else:
            detail = "A name can be followed by one key, which is a whole number or a string."
            raise error("Invalid address", detail, expression.span)
    target = _target(steps)
    if target is None:
        raise error("Invalid address", f"This must name a module or a resource. {_FORMS}", expression.span)
    return target


def parse_address(text: str) -> Address:
    target = _target(_steps(text))
    if target is None or not target.type:
        raise _invalid(text, f"a resource. {_FORMS}")
    return target.address


@lru_cache(maxsize=1024)
def parse_module(text: str) -> ModuleInstance:
    """Empty text is the root module."""
    if not text:
        return ()
    module, rest = _split_module(_steps(text))
    if rest or not module:
        raise _invalid(text, 'a module. Write one like module.network or module.network["west"].module.subnets.')
    return module


@lru_cache(maxsize=1024)
def parse_provider_address(text: str) -> ProviderAddress:
    """As a state file has it: `module.a.provider["registry.opentofu.org/hashicorp/aws"].alias["key"]`."""
    module, rest = _split_module(_steps(text))
    if all(key is None for _, key in module):
        match rest:
            case [("provider", str(source))] if source.count("/") == 2:
                return ProviderAddress(parse_provider_source(source, ""), module_path(module))
            case [("provider", str(source)), (alias, str() | None as key)] if source.count("/") == 2:
                return ProviderAddress(parse_provider_source(source, ""), module_path(module), alias, key)
    raise _invalid(text, 'a provider configuration, which looks like provider["HOST/NAMESPACE/TYPE"].')


def parse_provider_source(text: str, default_registry: str) -> ProviderSource:
    """`[[HOST/]NAMESPACE/]TYPE`, in any case. The namespace "-" is the one that states of Terraform 0.12 were given."""
    parts = normalized(text).lower().split("/")
    if parts == [BUILTIN_PROVIDER.type]:
        return BUILTIN_PROVIDER
    hostname, namespace, type_name = [default_registry, "hashicorp", *parts][-3:]
    if len(parts) == 2:
        hostname = default_registry
    if len(parts) > 3 or not is_provider_name(type_name) or not (namespace == "-" or is_provider_name(namespace)):
        raise error(
            "Invalid provider source string",
            f'"{text}" is not of the form [HOST/]NAMESPACE/TYPE, with names made of letters, digits and single dashes.',
        )
    host, colon, port = hostname.partition(":")
    has_valid_port = not colon or (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 65536)
    if not has_valid_port or not all(label.replace("-", "").isalnum() for label in host.split(".")):
        raise error("Invalid provider source hostname", f'"{hostname}" in "{text}" is not a host name.')
    if type_name.startswith(("terraform-", "opentofu-")):
        short = type_name.partition("-")[2].removeprefix("provider-")
        raise error("Invalid provider type", f'A provider\'s type has no such prefix. In "{text}", write "{short}".')
    return ProviderSource(hostname.removesuffix(":443"), namespace, type_name)


def is_provider_name(text: str) -> bool:
    """Whether the text can be a provider's namespace, type or local name, case aside."""
    return all(part.isalnum() for part in text.split("-"))


def _steps(text: str) -> Steps:
    """Empty if the text is not made of names and keys."""
    text = text.strip()
    steps: list[tuple[str, InstanceKey]] = []
    position = 0
    while (found := _STEP.match(text, position)) and is_identifier(found[1]):
        name, index, key, dot = found.groups()
        if key is not None:
            key = _key(text, *found.span(3))
        steps.append((name, key if index is None else int(index)))
        if not dot:
            return steps
        position = found.end()
    return ()


def _key(text: str, start: int, end: int) -> str:
    return normalized(unescaped(SourceFile("<address>", text), start, end))


def _split_module(steps: Steps) -> tuple[ModuleInstance, Steps]:
    depth = 0
    while depth + 1 < len(steps) and steps[depth] == ("module", None):
        depth += 2
    return tuple(steps[1:depth:2]), steps[depth:]


def _target(steps: Steps) -> Target | None:
    module, rest = _split_module(steps)
    match rest:
        case [] if module:
            return Target(module)
        case [(type_name, None), (name, key)] if type_name not in _MODES and type_name not in _NOT_RESOURCE_TYPES:
            return Target(module, "managed", type_name, name, key)
        case [(mode, None), (type_name, None), (name, key)] if mode in _MODES:
            return Target(module, _MODES[mode], type_name, name, key)
    return None


def _invalid(text: str, expected: str) -> BermError:
    hint = " A key that is a string needs double quotes, which the shell must not remove." if "[" in text else ""
    return error("Invalid address", f"'{text}' is not the address of {expected}{hint}")
