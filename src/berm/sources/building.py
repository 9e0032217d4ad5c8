"""Declares a `Module` from Python, for formats that have no HCL to parse. `table` describes where this fits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from berm.diagnostics import Span
from berm.hcl import ast
from berm.lang.constraints import Constraint
from berm.model.addresses import InstanceKey, Mode, builtin_provider
from berm.model.declarations import (
    Module,
    Origin,
    Output,
    ProviderReference,
    Repetition,
    Requirement,
    Resource,
    Show,
    Variable,
)
from berm.sources.table import Site
from berm.values.core import Path, Value
from berm.values.types import DYNAMIC, PRIMITIVE_KINDS, Type


class Builder:
    """Whatever is given no `span` has the builder's. Errors quote a span's line, so it must not hold a secret."""

    def __init__(self, site: Site, span: Span, provider: str, show: Show) -> None:
        """`provider` is the type of a built-in provider. `show` writes what `berm synth` prints."""
        self.span = span
        self.module = Module(directory=site.path, show=show)
        self.module.requirements[provider] = Requirement(span=span, source=builtin_provider(provider))
        self._site = site
        self._provider = ProviderReference(name=provider, span=span)

    def finish(self) -> Module:
        self.module.files = {self.span.source.name: self.span.source, **self._site.was_read}
        return self.module

    def variable(
        self, name: str, of: Type | None, default: Value | None, span: Span | None = None, **details: Any
    ) -> ast.Expression:
        """Returns a reference to it. With no `default` it is required. With no type it takes anything, and `-var` gives
        it a string; `-var` gives an expression to any type that is not primitive. `details` are fields of `Variable`.
        """
        constraint = Constraint(of or DYNAMIC)
        if default is not None and constraint.type.kind in PRIMITIVE_KINDS:
            default = constraint.apply(default)
        self.module.variables[name] = Variable(
            span=span or self.span,
            name=name,
            constraint=constraint,
            has_type=of is not None,
            default=default,
            **details,
        )
        return self.reference("var", name)

    def resource(
        self,
        type_name: str,
        name: str,
        arguments: Mapping[str, ast.Expression],
        *,
        mode: Mode = "managed",
        for_each: ast.Expression | None = None,
        span: Span | None = None,
        instance_span: Callable[[InstanceKey], Span | None] | None = None,
        part_origin: Callable[[str, Path], Origin | None] | None = None,
        depends_on: tuple[ast.Expression, ...] = (),
        forgets_dropped: bool = False,
    ) -> ast.Expression:
        """Returns a reference to it. An unknown `for_each` defers the resource to a later round."""
        span = span or self.span
        attributes = {key: ast.Attribute(*self._at(span), key, each) for key, each in arguments.items()}
        resource = Resource(
            span=span,
            mode=mode,
            type=type_name,
            name=name,
            body=ast.NativeBody(*self._at(span), attributes, []),
            provider=self._provider,
            repetition=Repetition("for_each", for_each) if for_each else None,
            depends_on=depends_on,
            instance_span=instance_span,
            forgets_dropped=forgets_dropped,
            part_origin=part_origin,
        )
        self.module.resources[resource.local_name] = resource
        return self.reference(*resource.local_name.split("."))

    def output(self, name: str, expression: ast.Expression, span: Span | None = None, **details: Any) -> None:
        """`details` are fields of `Output`."""
        self.module.outputs[name] = Output(span=span or self.span, name=name, expression=expression, **details)

    def reference(self, root: str, *names: str) -> ast.Expression:
        """Such as ("each", "value", "name")."""
        return self.attribute(ast.Variable(*self._at(None), root), *names)

    def attribute(self, target: ast.Expression, *names: str) -> ast.Expression:
        for name in names:
            target = ast.GetAttr(*self._at(None), target, name)
        return target

    def constant(self, value: Value, span: Span | None = None) -> ast.Expression:
        return self.computed(lambda: value, span=span)

    def computed(
        self, function: Callable[..., Value], *arguments: ast.Expression, span: Span | None = None
    ) -> ast.Expression:
        """The function gets the values as they are, marks and unknowns included. It may raise `BermError`."""
        return ast.Computed(*self._at(span), function, list(arguments))

    def _at(self, span: Span | None) -> tuple[Any, int, int]:
        span = span or self.span
        return span.source, span.start, span.end
