"""Stacks, scopes and the things declared in them. Nothing is global: everything names the scope that it belongs to."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import FrameType
from typing import Any

from berm.authoring.expressions import Block, Ref, StackError, expression, snapshot
from berm.diagnostics import ORIGIN_MARKER
from berm.hcl.quoting import is_identifier, quote

_OWN_FOLDER = os.path.dirname(__file__)
_MISSING: Any = object()
_relative = lru_cache(maxsize=256)(os.path.relpath)


class Declaration:
    """One block of the result. A rule may change its `arguments`."""

    def __init__(
        self, kind: str, labels: tuple[str, ...], arguments: dict[str, Any], is_taggable: bool = False
    ) -> None:
        self.kind = kind
        self.labels = labels
        self.arguments: dict[str, Any] = snapshot(arguments)
        self.is_taggable = is_taggable
        self.chain = _call_chain()
        """The files and lines that led here, innermost first."""
        _body(arguments)  # A value that cannot be written fails here, where the traceback still shows the cause.

    @property
    def type(self) -> str:
        return self.labels[0] if self.kind in ("resource", "data") else self.kind

    @property
    def address(self) -> str:
        prefix = {"resource": (), "variable": ("var",)}.get(self.kind, (self.kind,))
        return ".".join((*prefix, *self.labels))

    def text(self, root: str) -> str:
        places = ", ".join(f"{_relative(file, root)}:{line}" for file, line in self.chain)
        header = " ".join((self.kind, *map(quote, self.labels)))
        return f"{ORIGIN_MARKER}{' '.join(places.splitlines())}\n{header} {{\n{_body(self.arguments)}}}\n"


def _call_chain() -> list[tuple[str, int]]:
    chain = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if os.path.dirname(frame.f_code.co_filename) != _OWN_FOLDER:
            chain.append((frame.f_code.co_filename, frame.f_lineno))
            if frame.f_code.co_name == "<module>":
                break
        frame = frame.f_back
    return chain


def _body(arguments: Mapping[str, Any]) -> str:
    attributes, blocks = [], []
    for name, value in arguments.items():
        if not is_identifier(name):
            raise StackError(f"{name!r} cannot be the name of an argument.")
        items = value if isinstance(value, list | tuple) and value else [value]
        if all(isinstance(item, Block) for item in items):
            blocks += [f"{name} {{\n{_body(item)}}}\n" for item in items]
        elif value is not None:
            attributes.append(f"{name} = {expression(value)}\n")
    return "\n".join(["".join(attributes), *blocks] if attributes else blocks)


class Scope:
    """A stack, or a construct inside one. Its name goes before the names of all that it holds."""

    def __init__(self, parent: Scope | None, name: str) -> None:
        self._declared: dict[str, Declaration] = parent._declared if parent else {}
        self._prefix: str = f"{parent._prefix}{name}_" if parent else ""
        self._members: list[Declaration | Scope] = []
        self._rules: list[Callable[[Declaration], None]] = []
        self._requirements: dict[str, dict[str, str]] = parent._requirements if parent else {}
        if parent:
            parent._members.append(self)

    def rule(self, change: Callable[[Declaration], None]) -> None:
        """Have `change` see every resource in this scope, declared before or after. Inner scopes' rules run first."""
        self._rules.append(change)

    def tag(self, **tags: str | Ref) -> None:
        """Give these tags to every resource here that takes tags. A resource's own, or an inner scope's, win."""

        def add(resource: Declaration) -> None:
            own = resource.arguments.get("tags") or {} if not isinstance(resource.arguments.get("tags"), Ref) else None
            if resource.is_taggable:
                merged = Ref(f"merge({expression(tags)}, {expression(resource.arguments.get('tags'))})")
                resource.arguments["tags"] = merged if own is None else {**tags, **own}

        self.rule(add)

    def _declare(self, declaration: Declaration, key: str = "") -> Declaration:
        key = key or declaration.address
        if not all(map(is_identifier, declaration.labels)):
            raise StackError(f"{key} is not a valid address. Use letters, digits, dashes and underscores in names.")
        if earlier := self._declared.get(key):
            file, line = earlier.chain[0]
            raise StackError(f"{key} was already declared at {os.path.basename(file)}:{line}. Choose another name.")
        self._declared[key] = declaration
        self._members.append(declaration)
        return declaration

    def _finished(self) -> Iterator[Declaration]:
        rules, self._rules = self._rules, []
        for member in self._members:
            for declaration in member._finished() if isinstance(member, Scope) else (member,):
                for change in rules if declaration.kind == "resource" else ():
                    change(declaration)
                yield declaration


class Construct(Scope):
    """Subclass this for a reusable group of resources."""

    def __init__(self, scope: Scope, name: str, /) -> None:
        super().__init__(scope, name)


class Stack(Scope):
    def __init__(self) -> None:
        super().__init__(None, "")

    def variable(
        self, name: str, *, type: str = "", default: Any = _MISSING, description: str = "", sensitive: bool = False
    ) -> Ref:
        """`type` is written as in HCL, such as `list(string)`."""
        arguments = {
            "type": Ref(type) if type else None,
            "default": None if default is _MISSING else Ref(expression(default)),
            "description": description or None,
            "sensitive": sensitive or None,
        }
        return Ref(self._declare(Declaration("variable", (name,), arguments)).address)

    def output(self, name: str, value: Any, *, description: str = "", sensitive: bool = False) -> None:
        arguments = {
            "value": Ref(expression(value)),
            "description": description or None,
            "sensitive": sensitive or None,
        }
        self._declare(Declaration("output", (name,), arguments))

    def moved(self, old: str, new: Declared) -> None:
        """Keep the object at the address `old`, which a new name or scope would otherwise destroy and make again."""
        self._declare(Declaration("moved", (), {"from": Ref(old), "to": new}), f"moved {old}")

    def import_(self, to: Declared, id: str | Ref) -> None:
        """Adopt the existing object with this id, instead of creating one."""
        self._declare(Declaration("import", (), {"to": to, "id": id}), f"import {expression(to)}")

    def removed(self, address: str, *, destroy: bool = False) -> None:
        """Stop tracking a resource or module that is no longer declared. Its objects stay, unless `destroy` is true."""
        arguments = {"from": Ref(address), "lifecycle": Block(destroy=destroy)}
        self._declare(Declaration("removed", (), arguments), f"removed {address}")

    def declarations(self) -> list[Declaration]:
        """With the rules applied."""
        return list(self._finished())

    def hcl(self, root: str = ".") -> str:
        """Not yet formatted. Each block is headed by where it was declared, relative to `root`."""
        root = os.path.abspath(root)
        blocks = [declaration.text(root) for declaration in self.declarations()]
        if self._requirements:
            settings = _body({"required_providers": Block(sorted(self._requirements.items()))})
            blocks.insert(0, f"terraform {{\n{settings}}}\n")
        return "\n".join(blocks)


class Declared:
    """What a resource, module or provider has in common. Its own names start with an underscore, to leave room."""

    _reference: Ref

    def __str__(self) -> str:
        raise StackError(f"{self._reference._expression} as a whole is not a string. Name one of its attributes.")


def _meta(arguments: dict[str, Any]) -> dict[str, Any]:
    """`lambda_` stands for `lambda`. `lifecycle` may be a plain dict, with attribute names as strings."""
    arguments = {name.removesuffix("_"): value for name, value in arguments.items()}
    if lifecycle := arguments.get("lifecycle"):
        ignored = lifecycle.get("ignore_changes")
        names = Ref(ignored) if isinstance(ignored, str) else ignored and [Ref(name) for name in ignored]
        arguments["lifecycle"] = Block(lifecycle, ignore_changes=names)
        for name in lifecycle.keys() & {"precondition", "postcondition"}:
            given = lifecycle[name]
            arguments["lifecycle"][name] = [Block(each) for each in ([given] if isinstance(given, Mapping) else given)]
    return arguments


class Typed(Declared):
    """The base of generated classes, on which a type checker knows every attribute."""

    def __init__(self, scope: Scope, kind: str, type: str, name: str, arguments: dict[str, Any], tags: bool) -> None:
        declaration = Declaration(kind, (type, scope._prefix + name), _meta(arguments), tags)
        self._reference = Ref(scope._declare(declaration).address)

    def _attribute(self, name: str) -> Ref:
        return getattr(self._reference, name)


class Resource(Typed):
    """A resource of any type, with no generated class: nothing checks its names before Berm does.

    Write nested blocks as `Block`. For a data source, start the type with `data.`. It takes its scope's tags if it
    has a `tags` argument, which may be empty.
    """

    def __init__(self, scope: Scope, type: str, name: str, /, **arguments: Any) -> None:
        kind = "data" if type.startswith("data.") else "resource"
        super().__init__(scope, kind, type.removeprefix("data."), name, arguments, "tags" in arguments)

    def __getattr__(self, name: str) -> Ref:
        return self._attribute(name)


class Module(Declared):
    """Calls a Terraform module, or a directory of any other format. Its attributes are the module's outputs."""

    def __init__(self, scope: Scope, name: str, /, *, source: str, **arguments: Any) -> None:
        if providers := arguments.get("providers"):  # A key such as aws.west must not be quoted.
            entries = "".join(f"{key} = {expression(provider)}\n" for key, provider in providers.items())
            arguments["providers"] = Ref(f"{{\n{entries}}}")
        declaration = Declaration("module", (scope._prefix + name,), _meta({"source": source, **arguments}))
        self._reference = Ref(scope._declare(declaration).address)

    def __getattr__(self, name: str) -> Ref:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._reference, name)


class Provider(Declared):
    """A provider's configuration. Give one with an `alias` to a resource as `provider=`."""

    def __init__(self, scope: Scope, name: str, /, *, alias: str | None = None, **arguments: Any) -> None:
        self._reference = Ref(f"{name}.{alias}" if alias else name)
        declaration = Declaration("provider", (name,), {"alias": alias, **_meta(arguments)})
        scope._declare(declaration, f"provider {self._reference._expression}")


def stacks_in(names: Mapping[str, object]) -> Sequence[Stack]:
    return list({id(value): value for value in names.values() if isinstance(value, Stack)}.values())
