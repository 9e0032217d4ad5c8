"""A directory's test files, and the configuration that each of their runs works on, for `init` and `validate` too."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from berm.diagnostics import Diagnostics, error
from berm.model.addresses import ProviderSource
from berm.model.declarations import Configuration, Module, ModuleRequest, Requirement
from berm.sources.terraform import load_configuration, load_module, provider_requirements
from berm.sources.terraform.files import Files
from berm.sources.terraform.providers import provider_source
from berm.values.core import Value
from berm.workspace.directory import Directory

if TYPE_CHECKING:
    from berm.sources.terraform.test_files import Run, TestFile, TestProvider

Locate = Callable[[Sequence[ModuleRequest]], Sequence[str]]
_SUFFIXES = (".tftest.hcl", ".tftest.json", ".tofutest.hcl", ".tofutest.json")


class Suite:
    def __init__(self, directory: Directory, locate: Locate | None = None) -> None:
        """Without `locate`, modules are where `init` put them."""
        self.directory = directory
        self.test_directory = posixpath.normpath(directory.options.test_directory)
        if self.test_directory.split("/")[0] in ("", ".."):
            raise error("Invalid testing directory", "It must be a relative path inside the root module's directory.")
        self._locate = locate or directory.locate_installed
        self._modules: dict[str, Module] = {}

    def names(self) -> list[str]:
        """A `.tofutest` file shadows the `.tftest` file of the same name."""
        root = self.directory.root
        places = [place for place in {".", self.test_directory} if (root / place).is_dir()]
        found = {name for place in places for name in Files(root).names(place) if name.endswith(_SUFFIXES)}
        shadowed = {".tftest.".join(name.rsplit(".tofutest.", 1)) for name in found if name.endswith(_SUFFIXES[2:])}
        return sorted(name for name in found - shadowed if not posixpath.basename(name).startswith("."))

    def files(self) -> list[TestFile]:
        problems, found = Diagnostics(), []
        for name in self.names():
            from berm.sources.terraform.test_files import read_test_file

            with problems.collecting():
                found.append(read_test_file(self.directory.root, name, problems))
        problems.raise_errors()
        self.directory.warnings += problems
        return found

    def module(self, file: TestFile, run: Run) -> Module:
        """The module under test, as it is written."""
        if run.module is None:
            return self.directory.module
        chosen, directory = run.module, self.directory
        [place] = self._locate([ModuleRequest(_prefix(file, run), chosen.source, chosen.version, ".", chosen.span)])
        if place not in self._modules:
            self._modules[place] = load_module(
                place, root=directory.root, default_registry=directory.default_registry, host=lambda: directory.host
            )
        return self._modules[place]

    def configuration(
        self, file: TestFile, run: Run, module: Module, variables: Callable[[], dict[str, Value]]
    ) -> Configuration:
        """With the file's provider blocks in place of the module's own. Its root module is a copy."""
        module = replace(module, providers=dict(module.providers), requirements=dict(module.requirements))
        added = []
        for (name, alias), provider in passed(file, run).items():
            block = provider.block
            module.providers[name, alias] = replace(block, name=name, alias=alias)
            if name not in module.requirements:
                known = self.directory.module.requirements.get(block.name)
                source = (
                    known.source if known else provider_source(block.name, self.directory.default_registry, block.span)
                )
                module.requirements[name] = Requirement(span=block.span, source=source)
                added.append(name)
        prefix = _prefix(file, run) if run.module else ()
        configuration = load_configuration(
            self.directory.root,
            locate=lambda requests: self._locate([replace(each, path=prefix + each.path) for each in requests]),
            default_registry=self.directory.default_registry,
            variables=variables,
            workspace=self.directory.workspace_name,
            root_module=module,
            host=lambda: self.directory.host,
        )
        used = {binding.address.source for each in configuration.walk() for binding in each.bindings.values()}
        for name in added:
            if module.requirements[name].source not in used:
                del module.requirements[name]
                module.providers = {key: block for key, block in module.providers.items() if key[0] != name}
        return configuration

    def helper_configurations(self) -> Iterator[Configuration]:
        """For each run that names a module of its own."""
        for file in self.files():
            for run in file.runs:
                if run.module:
                    yield self.configuration(file, run, self.module(file, run), lambda: self.directory.variables)

    def requirements(self) -> dict[ProviderSource, list[str]]:
        """The version constraints on each provider of the configuration, and of the modules that its tests name."""
        found = provider_requirements(self.directory.load(self._locate))
        for configuration in self.helper_configurations():
            for source, constraints in provider_requirements(configuration).items():
                found[source] = list(dict.fromkeys([*found.get(source, ()), *constraints]))
        return found


def passed(file: TestFile, run: Run) -> dict[tuple[str, str], TestProvider]:
    """The file's providers, by the name and alias that the module under test knows them by."""
    if run.providers is None:
        return file.providers
    return {(inner.name, inner.alias): file.providers[outer.name, outer.alias] for inner, outer in run.providers}


def _prefix(file: TestFile, run: Run) -> tuple[str, ...]:
    """The peers' key for a run's module in the module manifest."""
    return ("test", *file.name.rsplit(".", 2)[0].split("/"), run.name)
