"""What a working directory holds besides state: configuration, variables, settings and what `init` installed.

Each part is read once, when it is first needed, so that a command pays only for what it uses.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from berm.diagnostics import Diagnostic, Diagnostics, SourceFile, did_you_mean, error
from berm.hcl.ast import Expression
from berm.install.cli_config import CliConfig, load_cli_config
from berm.install.files import read_source
from berm.install.installed_providers import InstalledProviders
from berm.model.addresses import ModulePath, ProviderSource
from berm.model.declarations import Configuration, Module, ModuleRequest
from berm.model.host import Host
from berm.model.settings import Settings
from berm.sources.table import PLANS_FILE
from berm.sources.terraform import early_evaluator, load_configuration, load_module, provider_requirements
from berm.sources.terraform.files import configuration_files
from berm.store.backends.protocol import DEFAULT_WORKSPACE
from berm.values.core import Value
from berm.values.json_codec import inferred, parse_json
from berm.workspace.options import Interface, Options
from berm.workspace.places import cache_directory, data_directory
from berm.workspace.settings_file import load_settings


class Frozen(Struct, frozen=True):
    """A configuration as a saved plan has it, which stands in for what is on disk."""

    files: dict[str, SourceFile]
    module_directories: dict[ModulePath, str]
    default_registry: str
    variables: dict[str, Value]
    selections: dict[str, str]


class Directory:
    def __init__(
        self,
        root: Path,
        environment: Mapping[str, str],
        options: Options,
        interface: Interface,
        *,
        frozen: Frozen | None = None,
        state_providers: Iterable[ProviderSource] = (),
    ) -> None:
        self.root = root
        self.home = root / options.home
        self.environment = environment
        self.options = options
        self.interface = interface
        self.data = root / data_directory(environment)
        self.cache = Path(cache_directory(environment))
        self.warnings = Diagnostics()
        self._frozen = frozen
        self._state_providers = state_providers

    def reread(self, *, frozen: Frozen | None = None, state_providers: Iterable[ProviderSource] = ()) -> Directory:
        return Directory(
            self.root, self.environment, self.options, self.interface, frozen=frozen, state_providers=state_providers
        )

    def take_warnings(self) -> list[Diagnostic]:
        """Those that nobody has been given yet."""
        taken, self.warnings = self.warnings, Diagnostics()
        return taken

    def with_warnings(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        return list(dict.fromkeys([*self.take_warnings(), *diagnostics]))

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.root, self.environment, self.options.settings)

    @cached_property
    def cli_config(self) -> CliConfig:
        config = load_cli_config(self.environment)
        self.warnings += config.warnings
        return config

    @cached_property
    def providers(self) -> InstalledProviders:
        return InstalledProviders(self.root, self.data, self.cli_config, self.cache, self._state_providers)

    @property
    def default_registry(self) -> str:
        return self._frozen.default_registry if self._frozen else self.providers.default_registry

    @property
    def selection_file(self) -> Path:
        return self.data / "environment"

    @cached_property
    def workspace_name(self) -> str:
        if name := self.options.name or self.environment.get("TF_WORKSPACE"):
            return name
        selection = read_source(self.selection_file)
        return (selection and selection.text.strip()) or DEFAULT_WORKSPACE

    @cached_property
    def host(self) -> Host:
        chosen = dict[str, str](self.settings.select.items()) | dict(self.options.selections)
        return Host(
            root=self.root,
            environment=self.environment,
            cache=self.cache,
            selections=self._frozen.selections if self._frozen else chosen,
            workspace=self.workspace_name,
            parallelism=self.options.parallelism,
        )

    @cached_property
    def module(self) -> Module:
        """The root module alone, which is all that finding the state takes."""
        files = self._frozen.files if self._frozen else None
        module = load_module(
            ".", root=self.root, default_registry=self.default_registry, files=files, host=lambda: self.host
        )
        if plans := read_source(self.root / PLANS_FILE, PLANS_FILE) if files is None else files.get(PLANS_FILE):
            from berm.sources.runbooks.beside import add_plans

            add_plans(module, plans)
        return module

    @property
    def state_module(self) -> Module:
        """For the `backend` and `encryption` blocks. A program has neither, and loading it would mean running it."""
        has_program = any((self.root / name).exists() for name in ("cdk.json", "stack.py"))
        is_app = has_program and not self._frozen and not configuration_files(os.listdir(self.root))
        return Module(directory=".") if is_app else self.module

    def require_configuration(self) -> None:
        if not self.module.files:
            detail = f"{self.root} has no .tf files, and nothing else that Berm can run. Change to the right directory."
            raise error("No configuration files", detail)

    @cached_property
    def configuration(self) -> Configuration:
        return self.configuration_with(self.module)

    def configuration_with(self, root: Module) -> Configuration:
        if frozen := self._frozen:
            return self.load(lambda requests: [frozen.module_directories[each.path] for each in requests], root)
        return self.load(self.locate_installed, root)

    def load(
        self, locate: Callable[[Sequence[ModuleRequest]], Sequence[str]], root: Module | None = None
    ) -> Configuration:
        configuration = load_configuration(
            self.root,
            locate=locate,
            default_registry=self.default_registry,
            variables=lambda: self.variables,
            workspace=self.workspace_name,
            files=self._frozen.files if self._frozen else None,
            root_module=root or self.module,
            host=lambda: self.host,
        )
        self.warnings += configuration.warnings
        return configuration

    @cached_property
    def requirements(self) -> dict[ProviderSource, list[str]]:
        return provider_requirements(self.configuration)

    @cached_property
    def evaluate_early(self) -> Callable[[Expression], Value]:
        return early_evaluator(
            self.module, root=self.root, variables=lambda: self.variables, workspace=self.workspace_name
        )

    @cached_property
    def variables(self) -> dict[str, Value]:
        """The values that were given for the root module's variables."""
        if self._frozen:
            return self.given_variables() | self._frozen.variables
        return self.given_variables()

    def given_variables(self, *, explicit: bool = True) -> dict[str, Value]:
        """Without `explicit`, only what the environment and the automatic files give."""
        from berm.sources.terraform.inputs import collect_variables

        problems = Diagnostics()
        arguments = self.options.variable_arguments if explicit else ()
        values = collect_variables(
            self.module, root=self.root, environment=self.environment, arguments=arguments, problems=problems
        )
        for name, plain in self.options.variables.items() if explicit else ():
            if name in self.module.variables:
                values[name] = inferred(parse_json(msgspec.json.Encoder(decimal_format="number").encode(plain)))
            else:
                detail = f'The root module has no variable "{name}".{did_you_mean(name, self.module.variables)}'
                problems.error("Value for undeclared variable", detail)
        problems.raise_errors()
        self.warnings += problems
        return values

    def ask_for_variables(self, names: Iterable[str] | None = None) -> dict[str, Value]:
        """`variables`, with an answer for each of `names` (by default, the required ones) that has no value yet."""
        from berm.sources.terraform.inputs import parse_variable

        declared = self.module.variables
        if names is None:
            names = [name for name, variable in declared.items() if variable.default is None]
        if ask := self.interface.ask:
            for variable in [declared[name] for name in sorted(names) if name not in self.variables]:
                try:
                    answer = ask(f"var.{variable.name}", variable.description, variable.sensitive or variable.ephemeral)
                except EOFError:
                    break  # Planning names every variable that is still missing.
                self.variables[variable.name] = parse_variable(variable, answer)
        return self.variables

    def locate_installed(self, requests: Sequence[ModuleRequest]) -> Sequence[str]:
        from berm.install.installed_modules import InstalledModules

        return InstalledModules(self.root, Path(data_directory(self.environment))).locate(requests)

    def shown(self, path: str | os.PathLike[str]) -> str:
        """Relative to the directory, if it is inside."""
        return os.fspath(path).removeprefix(f"{self.root}{os.sep}")
