"""Turns the files of one directory into a `Module`."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import structs

from berm.diagnostics import BermError, Diagnostics, SourceFile, Span, error
from berm.hcl.ast import Attribute, Block
from berm.hcl.bodies import just_attributes, read
from berm.model.declarations import Local, Module, Requirement
from berm.model.host import Host
from berm.sources.terraform.blocks import check_name, report_duplicate
from berm.sources.terraform.calls import read_call
from berm.sources.terraform.files import Files, configuration_files, is_override, parse
from berm.sources.terraform.named_values import read_output, read_variable
from berm.sources.terraform.providers import alias_of, implied_provider, provider_source, read_provider
from berm.sources.terraform.refactoring import check_imports, read_import, read_moved, read_removed
from berm.sources.terraform.resources import MODES, read_check, read_resource
from berm.sources.terraform.settings import Settings

_LABELS = {
    **dict.fromkeys(("terraform", "language", "locals", "import", "moved", "removed", "required_providers"), 0),
    **dict.fromkeys(("variable", "output", "module", "provider", "check"), 1),
    **dict.fromkeys((*MODES, "list"), 2),
}
_DUPLICATE_SUMMARIES = {
    "variable": "variable declaration",
    "output": "output definition",
    "module": "module call",
    "provider": "provider configuration",
}
_NO_QUERIES = "Berm does not run queries. Write import blocks for the objects that you want to manage."


def load_module(
    directory: str,
    *,
    root: Path,
    default_registry: str,
    files: Mapping[str, SourceFile] | None = None,
    host: Callable[[], Host] | None = None,
) -> Module:
    """A root module, without the modules that it calls. `directory` is relative to `root`. Raises `BermError`."""
    problems = Diagnostics()
    module = read_root(directory, Files(root, files, host), default_registry, problems)
    problems.raise_errors()
    module.warnings = list(problems)
    return module


def read_root(directory: str, files: Files, default_registry: str, problems: Diagnostics) -> Module:
    module = read_module(directory, files, default_registry, problems)
    if module.backend is not None and module.backend.type in ("cloud", "remote"):
        what = "cloud block" if module.backend.type == "cloud" else '"remote" backend'
        detail = (
            f"The {what} hands runs to a hosted service, which Berm does not do. Move the state to another backend."
        )
        problems.error(f"The {what} is not supported", detail, module.backend.span)
    return module


def read_module(directory: str, files: Files, default_registry: str, problems: Diagnostics) -> Module:
    """As much as can be read; the rest goes to `problems`. Raises `BermError` if the directory cannot be listed."""
    module = Module(directory=directory if "::" in directory else posixpath.normpath(directory))
    names = files.names(module.directory)
    own = [] if module.directory in names else configuration_files(names)
    other = None if own else files.other_format(module.directory, names)
    if isinstance(other, Module):
        problems += other.warnings
        return other
    if other:
        own, module.files = [other.hcl.name], {each.name: each for each in (other.program, other.hcl)}
        module.directory = posixpath.dirname(other.program.name) or "."
    elif module.directory in names:
        raise error("Unreadable module directory", f"{directory} is neither a directory nor a file that Berm can run.")
    reader = _Reader(module, default_registry, problems)
    for name in sorted(own, key=is_override):
        try:
            module.files[name] = module.files.get(name) or files.read(name)
            body = parse(module.files[name])
        except BermError as failure:
            problems.extend(failure.diagnostics)
            reader.is_complete = False
        else:
            reader.add(read(body, blocks=_LABELS, problems=problems).blocks, is_override(name))
    reader.finish()
    stack = posixpath.normpath(posixpath.join(module.directory, "stack.py"))
    if own and not other and stack in names and "berm.authoring" in files.read(stack).text:
        detail = f"{stack} would be ignored, because there are .tf files beside it. Keep one or the other here."
        problems.error("Both a Python stack and .tf files", detail)
    return module


class _Reader:
    """Groups each declaration's block with its overrides, then reads the groups."""

    def __init__(self, module: Module, default_registry: str, problems: Diagnostics) -> None:
        self.is_complete = True
        self._module = module
        self._default_registry = default_registry
        self._problems = problems
        self._settings = Settings(module, default_registry, problems)
        self._layers: dict[tuple[str, ...], list[Block]] = {}
        self._locals: dict[str, Attribute] = {}
        self._checks_by_data: dict[tuple[str, ...], str] = {}

    def add(self, blocks: list[Block], is_override: bool) -> None:
        for block in blocks:
            if block.type in ("terraform", "language"):
                self._settings.add(block, is_override)
            elif block.type == "locals":
                self._add_locals(block, is_override)
            elif block.type == "required_providers":
                self._problems.error("Invalid required_providers block", "Put it in a terraform block.", block.span)
            elif block.type == "list":
                self._problems.error("List blocks are not supported", _NO_QUERIES, block.span)
            elif block.type not in ("import", "moved", "removed", "check"):
                self._add_layer(block, is_override)
            elif is_override:
                detail = "Move this block to a file that is not an override file."
                self._problems.error(f'Cannot override "{block.type}" blocks', detail, block.span)
            else:
                with self._problems.collecting():
                    self._add_unmergeable(block)

    def finish(self) -> None:
        module = self._module
        self._settings.check_versions()
        for key, layers in self._layers.items():
            try:
                self._declare(key, layers)
            except BermError as failure:
                self._problems.extend(failure.diagnostics)
        for name, attribute in self._locals.items():
            module.locals[name] = Local(span=attribute.span, name=name, expression=attribute.expression)
        check_imports(module, self._problems)
        for block in module.imports:
            if not block.resource.module and block.resource.address.local_name not in module.resources:
                with self._problems.collecting():
                    self._require(
                        (block.provider or implied_provider(block.resource.type, block.span)).name, block.span
                    )

    def _add_layer(self, block: Block, is_override: bool) -> None:
        key = (block.type, *block.labels)
        if block.type == "provider" and (alias := alias_of(block)):
            key += (alias,)
        layers = self._layers.get(key)
        if layers is None:
            # A provider's default configuration exists even when it has no block.
            if not is_override or (block.type == "provider" and len(key) == 2):
                self._layers[key] = [block]
            else:
                self._report_missing_base(_describe(key), block.span)
        elif is_override:
            layers.append(block)
        else:
            summary = _DUPLICATE_SUMMARIES.get(block.type, f'{block.type} "{block.labels[0]}" configuration')
            report_duplicate(summary, f"The {_describe(key)}", layers[0], block, self._problems)

    def _add_locals(self, block: Block, is_override: bool) -> None:
        for name, attribute in just_attributes(block.body, self._problems).items():
            check_name(name, "local value name", attribute.span, self._problems)
            first = self._locals.get(name)
            if first is None and is_override:
                self._report_missing_base(f'local value "{name}"', attribute.span)
            elif first is not None and not is_override:
                report_duplicate(
                    "local value definition", f'The local value "{name}"', first, attribute, self._problems
                )
            else:
                self._locals[name] = attribute

    def _report_missing_base(self, what: str, span: Span) -> None:
        if self.is_complete:
            detail = f"An override file can only change what another file declares, and none declares the {what}."
            self._problems.error("Missing base declaration to override", detail, span)

    def _add_unmergeable(self, block: Block) -> None:
        module, problems = self._module, self._problems
        if block.type == "import":
            module.imports += filter(None, [read_import(block, problems)])
        elif block.type == "moved":
            module.moves += filter(None, [read_moved(block, problems)])
        elif block.type == "removed":
            module.removals += filter(None, [read_removed(block, problems)])
        else:
            self._add_layer(block, is_override=False)
            check, data = read_check(block, problems)
            module.checks.setdefault(check.name, check)
            if data is not None:
                self._add_layer(data, is_override=False)
                self._checks_by_data[data.type, *data.labels] = check.name

    def _declare(self, key: tuple[str, ...], layers: list[Block]) -> None:
        module, problems = self._module, self._problems
        kind, name = key[:2]
        if kind in MODES:
            resource = read_resource(layers, problems, self._checks_by_data.get(key, ""))
            if resource.check and resource.repetition and resource.repetition.kind != "enabled":
                summary = f'Invalid "{resource.repetition.kind}" attribute'
                problems.error(summary, "A check's data source has exactly one instance.", resource.span)
            module.resources[resource.local_name] = resource
            self._require(resource.provider.name, resource.provider.span)
        elif kind == "variable":
            module.variables[name] = read_variable(layers, problems)
        elif kind == "output" and (output := read_output(layers, problems)):
            module.outputs[name] = output
        elif kind == "module" and (call := read_call(layers, problems)):
            module.calls[name] = call
        elif kind == "provider":
            provider, constraints = read_provider(layers, problems)
            module.providers[name, provider.alias] = provider
            required = self._require(name, provider.span)
            module.requirements[name] = structs.replace(required, constraints=required.constraints + constraints)

    def _require(self, name: str, span: Span) -> Requirement:
        requirements = self._module.requirements
        if name not in requirements:
            requirements[name] = Requirement(span=span, source=provider_source(name, self._default_registry, span))
        return requirements[name]


def _describe(key: tuple[str, ...]) -> str:
    return f'{key[0]} block "{".".join(key[1:])}"'
