"""Loads the whole tree of modules, level by level, so that a level's downloads can run in parallel."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostics, SourceFile, error
from berm.hcl.ast import Expression
from berm.model.addresses import ProviderSource
from berm.model.declarations import Configuration, Module, ModuleCall, ModuleRequest
from berm.model.host import Host
from berm.model.versions import parse_constraints
from berm.sources.terraform.bindings import bind_providers
from berm.sources.terraform.calls import check_arguments
from berm.sources.terraform.early import Scope
from berm.sources.terraform.files import Files
from berm.sources.terraform.module import read_module, read_root
from berm.sources.terraform.providers import located
from berm.sources.terraform.refactoring import check_removals
from berm.sources.terraform.references import references
from berm.values.convert import convert
from berm.values.core import MARKS, UNKNOWN, BadValue, Value, is_null, traits
from berm.values.types import STRING

MAX_DEPTH = 64
MAX_MODULES = 20_000
"""Calls in the tree, whatever their `count` or `for_each`."""

_LOCAL_PREFIXES = ("./", "../", ".\\", "..\\")


def load_configuration(
    root: Path,
    *,
    locate: Callable[[Sequence[ModuleRequest]], Sequence[str]],
    default_registry: str,
    variables: Callable[[], Mapping[str, Value]],
    workspace: str,
    files: Mapping[str, SourceFile] | None = None,
    root_module: Module | None = None,
    host: Callable[[], Host] | None = None,
) -> Configuration:
    """Raises `BermError`, with every problem found.

    `locate` gets all the calls of one level, and gives their directories relative to `root`. `variables` is called
    only if a module's source or version depends on one. With `files`, no configuration is read from disk.
    """
    loader = _Loader(Files(root, files, host), default_registry)
    problems = loader.problems
    module = root_module or read_root(".", loader.files, default_registry, problems)
    problems.extend(module.warnings)
    configuration = Configuration(module=module)
    level = [_Place(configuration, Scope.of_root(module, root, variables, workspace), (module.directory,))]
    with problems.collecting():
        while level:
            level = loader.load_calls(level, locate)
    if not problems.has_errors:
        bind_providers(configuration, default_registry, problems)
        for each in configuration.walk():
            check_removals(each, problems)
    # A module that is called many times has its problems found many times.
    unique = Diagnostics(dict.fromkeys(problems))
    unique.raise_errors()
    configuration.warnings = list(unique)
    for each_module in (module, *loader.modules.values()):
        configuration.files.update(each_module.files)
    return configuration


def provider_requirements(configuration: Configuration) -> dict[ProviderSource, list[str]]:
    """Every provider that any module uses, the built-in one included, with the version constraints on it."""
    found: dict[ProviderSource, list[str]] = {}
    for module in dict.fromkeys(each.module for each in configuration.walk()):
        for requirement in module.requirements.values():
            constraints = found.setdefault(requirement.source, [])
            constraints += [text for text in requirement.constraints if text not in constraints]
    return found


class _Place(Struct):
    configuration: Configuration
    scope: Scope
    fixed_ancestry: tuple[str, ...]
    """The directories that lead here by constant sources. Reaching one of them again would never end."""


class _Loader:
    def __init__(self, files: Files, default_registry: str) -> None:
        self.files = files
        self.problems = Diagnostics()
        self.modules: dict[str, Module] = {}
        self._default_registry = default_registry
        self._broken: set[str] = set()
        self._count = 0

    def load_calls(
        self, level: list[_Place], locate: Callable[[Sequence[ModuleRequest]], Sequence[str]]
    ) -> list[_Place]:
        """The next level."""
        pending = []
        for caller in level:
            for call in caller.configuration.module.calls.values():
                self._check_limits(caller, call)
                with self.problems.collecting():
                    pending.append((caller, call, _request(caller, call)))
        addresses = {request.path: address for _, _, request in pending if (address := _own_address(request))}
        requests = [request for _, _, request in pending if request.path not in addresses]
        directories = iter(locate(requests) if requests else ())
        below = []
        for caller, call, request in pending:
            directory = addresses.get(request.path) or posixpath.normpath(next(directories))
            with self.problems.collecting():
                below.append(self._enter(caller, call, request, directory))
        return below

    def _check_limits(self, caller: _Place, call: ModuleCall) -> None:
        self._count += 1
        if len(caller.configuration.path) >= MAX_DEPTH:
            detail = f"Modules can be nested {MAX_DEPTH} deep. Check whether a module calls itself."
            raise error("Modules nested too deeply", detail, call.span)
        if self._count > MAX_MODULES:
            detail = f"A configuration can hold {MAX_MODULES} module calls. Use for_each, or split it."
            raise error("Too many modules", detail, call.span)

    def _enter(self, caller: _Place, call: ModuleCall, request: ModuleRequest, directory: str) -> _Place:
        ancestry = () if references(call.source) else caller.fixed_ancestry
        if directory in ancestry:
            cycle = " -> ".join([*ancestry[ancestry.index(directory) :], directory])
            raise error("Module calls itself", f"These calls would never end: {cycle}.", call.source.span)
        module = self.modules.get(directory) or self._read(directory, call)
        if directory not in self._broken:
            check_arguments(call, module, self.problems)
        child = Configuration(path=request.path, module=module, source=request.source, version=request.version)
        caller.configuration.children[call.name] = child
        return _Place(child, caller.scope.of_call(call, module), (*ancestry, directory))

    def _read(self, directory: str, call: ModuleCall) -> Module:
        problems = Diagnostics()
        try:
            module = self.modules[directory] = read_module(directory, self.files, self._default_registry, problems)
        except BermError as failure:
            raise located(failure, call.source.span) from None
        if problems.has_errors:
            self._broken.add(directory)
        for block in module.imports:
            problems.error("Invalid import configuration", "Move this import block to the root module.", block.span)
        if module.backend is not None:
            problems.warn("Backend configuration ignored", "Only the root module's is used.", module.backend.span)
        if module.encryption is not None:
            problems.warn("Encryption configuration ignored", "Only the root module's is used.", module.encryption.span)
        self.problems.extend(problems)
        return module


def _request(caller: _Place, call: ModuleCall) -> ModuleRequest:
    source = _early_text(call.source, "source", caller.scope)
    if not source:
        raise error("Invalid module source address", "The source cannot be empty or null.", call.source.span)
    version = ""
    if call.version is not None and (version := _early_text(call.version, "version", caller.scope)):
        if source.startswith(_LOCAL_PREFIXES):
            detail = 'Only a module from a registry has versions, and this source is a local path. Remove "version".'
            raise error("Invalid registry module source address", detail, call.source.span)
        try:
            parse_constraints(version)
        except BermError as failure:
            raise located(failure, call.version.span) from None
    path = (*caller.configuration.path, call.name)
    return ModuleRequest(path, source, version, caller.configuration.module.directory, call.source.span)


def _own_address(request: ModuleRequest) -> str:
    """Of a module that its format fetches by itself; otherwise empty."""
    if "::" not in request.source:
        return ""
    from berm.sources.table import has_scheme

    return request.source + (request.version and f"?version={request.version}") if has_scheme(request.source) else ""


def _early_text(expression: Expression, name: str, scope: Scope) -> str:
    """Empty for null."""
    value = scope.evaluate(expression)
    if traits(value) & MARKS:
        detail = f"A module's {name} is shown and saved, so it cannot depend on a sensitive or ephemeral value."
        raise error("Sensitive value not allowed", detail, expression.span)
    try:
        if traits(value) & UNKNOWN:
            raise BadValue("it is not known before apply")
        return "" if is_null(value) else convert(value, STRING)
    except BadValue as failure:
        raise error(f"Invalid module {name}", f'Unsuitable value for "{name}": {failure}.', expression.span) from None
