"""The names of modules, resources, their instances and providers, written as the peers write them."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from berm.hcl.quoting import quote

InstanceKey: TypeAlias = int | str | None
ModulePath: TypeAlias = tuple[str, ...]
"""A module in the configuration: the names of the calls that lead to it."""
ModuleInstance: TypeAlias = tuple[tuple[str, InstanceKey], ...]
Mode: TypeAlias = Literal["managed", "data", "ephemeral", "action"]


def key_suffix(key: InstanceKey) -> str:
    return "" if key is None else f"[{key}]" if isinstance(key, int) else f"[{quote(key)}]"


def key_order(key: InstanceKey) -> tuple[int, int | str]:
    return (0, 0) if key is None else (1, key) if isinstance(key, int) else (2, key)


def module_path(module: ModuleInstance) -> ModulePath:
    return tuple([name for name, _ in module]) if module else ()


def unkeyed(path: ModulePath) -> ModuleInstance:
    return tuple([(name, None) for name in path])


def show_module(module: ModuleInstance) -> str:
    """Empty for the root module."""
    return ".".join([f"module.{name}{key_suffix(key)}" for name, key in module])


def in_module(module: ModuleInstance, name: str) -> str:
    return f"{show_module(module)}.{name}" if module else name


def resource_name(mode: Mode, type_name: str, name: str) -> str:
    """How a module refers to its own resource: `aws_vpc.main`, `data.aws_ami.base`."""
    return f"{type_name}.{name}" if mode == "managed" else f"{mode}.{type_name}.{name}"


class Address(Struct, frozen=True, gc=False, cache_hash=True):
    """One object: a resource instance, or one of its deposed objects."""

    module: ModuleInstance
    mode: Mode
    type: str
    name: str
    key: InstanceKey = None
    deposed: str = ""

    @property
    def resource(self) -> Address:
        """The resource in its module instance, with no key."""
        return Address(self.module, self.mode, self.type, self.name)

    @property
    def local_name(self) -> str:
        return resource_name(self.mode, self.type, self.name)

    @property
    def declaration(self) -> str:
        """With no instance keys at all, as a state's `dependencies` name it."""
        return "".join([f"module.{name}." for name, _ in self.module]) + self.local_name

    @property
    def instance(self) -> str:
        """The text without the deposed key."""
        return in_module(self.module, self.local_name) + key_suffix(self.key)

    def with_deposed(self, deposed: str) -> Address:
        return Address(self.module, self.mode, self.type, self.name, self.key, deposed)

    def sort_key(self) -> tuple[object, ...]:
        module = [(name, key_order(key)) for name, key in self.module]
        return (len(module), module, self.mode, self.type, self.name, key_order(self.key), self.deposed)

    def __str__(self) -> str:
        return f"{self.instance} (deposed object {self.deposed})" if self.deposed else self.instance


class Target(Struct, frozen=True):
    """What `-target`, `moved` or `state rm` names: a module or a resource, where a missing key may mean every one."""

    module: ModuleInstance
    mode: Mode = "managed"
    type: str = ""
    """Empty when the target is a module."""
    name: str = ""
    key: InstanceKey = None

    @property
    def address(self) -> Address:
        return Address(self.module, self.mode, self.type, self.name, self.key)

    def contains(self, address: Address) -> bool:
        if self.type:
            if (self.mode, self.type, self.name) != (address.mode, address.type, address.name):
                return False
            if len(self.module) != len(address.module) or self.key not in (None, address.key):
                return False
        return self.covers_module(address.module)

    def covers_module(self, module: ModuleInstance) -> bool:
        """Whether the module instance is, or is inside, the module that this target names."""
        return len(self.module) <= len(module) and all(
            name == own_name and own_key in (None, key)
            for (own_name, own_key), (name, key) in zip(self.module, module, strict=False)
        )

    def __str__(self) -> str:
        return str(self.address) if self.type else show_module(self.module)


class ProviderSource(Struct, frozen=True, order=True, cache_hash=True):
    hostname: str
    namespace: str
    type: str

    def __str__(self) -> str:
        return f"{self.hostname}/{self.namespace}/{self.type}"

    @property
    def is_builtin(self) -> bool:
        return self == builtin_provider(self.type)


def builtin_provider(type_name: str) -> ProviderSource:
    return ProviderSource("terraform.io", "builtin", type_name)


BUILTIN_PROVIDER = builtin_provider("terraform")
TERRAFORM_REGISTRY = "registry.terraform.io"
OPENTOFU_REGISTRY = "registry.opentofu.org"


class ProviderAddress(Struct, frozen=True, cache_hash=True):
    """One configuration of a provider; with `key`, one instance of a configuration that has `for_each`."""

    source: ProviderSource
    module: ModulePath = ()
    alias: str = ""
    key: str | None = None

    @property
    def unkeyed(self) -> ProviderAddress:
        return self if self.key is None else ProviderAddress(self.source, self.module, self.alias)

    def __str__(self) -> str:
        alias = f".{self.alias}" if self.alias else ""
        return in_module(unkeyed(self.module), f'provider["{self.source}"]{alias}{key_suffix(self.key)}')
