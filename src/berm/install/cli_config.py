"""The user's settings for installation, from the files and environment variables of both peers."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostic, Diagnostics, warning
from berm.install.files import read_source, with_line_feeds
from berm.install.hosts import PUBLIC_REGISTRIES, normalize_host, twin
from berm.install.settings_syntax import Section, invalid_settings, parse_settings
from berm.model.address_parsing import parse_provider_source
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderSource

T = TypeVar("T")

CREDENTIALS_FILE = "credentials.tfrc.json"
_METHOD_LOCATIONS = {
    "direct": "",
    "filesystem_mirror": "path",
    "network_mirror": "url",
    "oci_mirror": "repository_template",
}
_TYPE_NAMES = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", Section: "a block"}
# These govern the peers' update checks and plugins from before provider registries; Berm has neither.
_IRRELEVANT = ("disable_checkpoint", "disable_checkpoint_signature", "providers", "provisioners")


class Method(Struct, frozen=True):
    """One place that providers may come from."""

    kind: Literal["direct", "filesystem_mirror", "network_mirror", "oci_mirror"]
    location: str = ""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    retries: int | None = None
    trust_all_hashes: bool = False

    def serves(self, source: ProviderSource) -> bool:
        included = not self.include or any(_matches(pattern, source) for pattern in self.include)
        return included and not any(_matches(pattern, source) for pattern in self.exclude)


class CliConfig(Struct, kw_only=True):
    environment: Mapping[str, str]
    home: Path
    directories: tuple[Path, ...]
    """The user's folders of `*.tfrc` files, the preferred one first."""
    plugin_directories: tuple[Path, ...]
    """Where implied mirrors and credentials helpers are looked for."""
    plugin_cache: Path | None = None
    cache_may_break_lock_file: bool = False
    methods: tuple[Method, ...] | None = None
    """None without a `provider_installation` block."""
    dev_overrides: dict[ProviderSource, Path] = {}
    hosts: dict[str, dict[str, Any]] = {}
    """Services that replace a host's discovery document."""
    tokens: dict[str, tuple[str, Path]] = {}
    """By host: a token and the file that holds it."""
    credentials_helper: tuple[str, ...] = ()
    """The helper's name, then its arguments."""
    oci_credentials: dict[str, dict[str, Any]] = {}
    """By repository prefix. The empty prefix holds `oci_default_credentials`."""
    retries: int = 2
    download_retries: int = 2
    timeout_seconds: int = 10
    warnings: list[Diagnostic] = []

    def __repr__(self) -> str:
        return "CliConfig(...)"  # It holds secrets.

    def installation_methods(self, root: Path) -> tuple[Method, ...]:
        """The configured methods, or else the implied mirrors and the registries for whatever those lack."""
        if self.methods is not None:
            return self.methods
        mirrors = [path for path in (root / "terraform.d/plugins", *self.plugin_directories) if os.path.isdir(path)]
        local = ["/".join(path.parts[-3:]) for mirror in mirrors for path in mirror.glob("*/*/*/")]
        return (*[Method("filesystem_mirror", str(path)) for path in mirrors], Method("direct", exclude=tuple(local)))


def load_cli_config(environment: Mapping[str, str]) -> CliConfig:
    home = Path(environment.get("HOME") or os.path.expanduser("~"))
    xdg = Path(environment.get("XDG_CONFIG_HOME") or home / ".config") / "opentofu"
    directories = (home / ".terraform.d", xdg)
    if environment.get("XDG_CONFIG_HOME") and not os.path.isdir(directories[0]):
        directories = (xdg, directories[0])
    config = CliConfig(
        environment=environment,
        home=home,
        directories=directories,
        plugin_directories=_plugin_directories(home, environment),
    )
    if chosen := environment.get("TF_CLI_CONFIG_FILE") or environment.get("TERRAFORM_CONFIG"):
        paths = [*[directory / CREDENTIALS_FILE for directory in reversed(directories)], Path(chosen)]
        if not os.path.exists(chosen):
            detail = f"TF_CLI_CONFIG_FILE names {chosen}, which does not exist, so the default settings apply."
            config.warnings.append(warning("Unable to open CLI configuration file", detail))
    else:
        paths = [path for path in (home / ".tofurc", home / ".terraformrc", xdg / "tofurc") if os.path.exists(path)][:1]
        for directory in reversed(directories):
            paths += sorted([*directory.glob("*.tfrc"), *directory.glob("*.tfrc.json")])
    problems = Diagnostics()
    for path in paths:
        with problems.collecting():
            if source := read_source(path):
                _Reader(config, path).read(parse_settings(with_line_feeds(source)))
    problems.raise_errors()
    _apply_environment(config, environment)
    return config


def _plugin_directories(home: Path, environment: Mapping[str, str]) -> tuple[Path, ...]:
    if sys.platform == "darwin":
        shared = [base / "Library/Application Support/io.terraform/plugins" for base in (home, Path("/"))]
    else:
        bases = [
            environment.get("XDG_DATA_HOME") or str(home / ".local/share"),
            *(environment.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":"),
        ]
        shared = [Path(base, name, "plugins") for base in bases if base for name in ("opentofu", "terraform")]
    return (home / ".terraform.d/plugins", *shared)


def _apply_environment(config: CliConfig, environment: Mapping[str, str]) -> None:
    if directory := environment.get("TF_PLUGIN_CACHE_DIR"):
        config.plugin_cache = Path(directory).absolute()
    if environment.get("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", "") not in ("", "0"):
        config.cache_may_break_lock_file = True
    for variable, field in (
        ("TF_REGISTRY_DISCOVERY_RETRY", "retries"),
        ("TF_PROVIDER_DOWNLOAD_RETRY", "download_retries"),
        ("TF_REGISTRY_CLIENT_TIMEOUT", "timeout_seconds"),
    ):
        if environment.get(variable, "").isdecimal():
            setattr(config, field, int(environment[variable]))


def _matches(pattern: str, source: ProviderSource) -> bool:
    *host, namespace, name = pattern.lower().split("/")
    hosts = host or PUBLIC_REGISTRIES
    return (
        ("*" in hosts or source.hostname in hosts)
        and namespace in ("*", source.namespace)
        and name in ("*", source.type)
    )


def _plain(value: Any) -> Any:
    return {name: _plain(item) for name, item in value} if isinstance(value, Section) else value


class _Reader:
    """Adds one file's settings to a configuration."""

    def __init__(self, config: CliConfig, path: Path) -> None:
        self._config = config
        self._path = path

    def read(self, settings: Section) -> None:
        config = self._config
        for name, value in settings:
            match name:
                case "plugin_cache_dir":
                    config.plugin_cache = Path(self._expand(self._typed(name, value, str))).absolute()
                case "plugin_cache_may_break_dependency_lock_file":
                    config.cache_may_break_lock_file = self._typed(name, value, bool)
                case "credentials":
                    for host, block in self._labelled(name, value):
                        config.tokens[normalize_host(host)] = (self._get(block, "token", ""), self._path)
                case "credentials_helper":
                    for helper, block in self._labelled(name, value):
                        config.credentials_helper = (helper, *self._strings(block, "args"))
                case "host":
                    for host, block in self._labelled(name, value):
                        config.hosts[normalize_host(host)] = _plain(self._get(block, "services", Section()))
                case "oci_credentials":
                    config.oci_credentials.update((key, _plain(block)) for key, block in self._labelled(name, value))
                case "oci_default_credentials":
                    config.oci_credentials[""] = _plain(self._typed(name, value, Section))
                case "registry_protocols":
                    block = self._typed(name, value, Section)
                    config.retries = self._get(block, "retry_count", config.retries)
                    config.timeout_seconds = self._get(block, "request_timeout_seconds", config.timeout_seconds)
                case "provider_installation":
                    self._installation(value)
                case _ if name not in _IRRELEVANT:
                    detail = f'{self._path} sets "{name}", which has no effect in Berm.'
                    config.warnings.append(warning("Unknown CLI setting", detail))

    def _installation(self, value: Any) -> None:
        if self._config.methods is not None:
            raise self._invalid("there may be only one provider_installation block in all CLI configuration files")
        methods = []
        for kind, block in self._labelled("provider_installation", value):
            if kind != "dev_overrides":
                methods.append(self._method(kind, block))
                continue
            for address, directory in block:
                try:
                    source = parse_provider_source(address, OPENTOFU_REGISTRY)
                except BermError:
                    raise self._invalid(f'"{address}" in dev_overrides is not a provider address') from None
                path = Path(self._typed(address, directory, str)).absolute()
                self._config.dev_overrides[source] = path
                self._config.dev_overrides.setdefault(twin(source), path)
        self._config.methods = tuple(methods)

    def _method(self, kind: Any, block: Section) -> Method:
        if kind not in _METHOD_LOCATIONS:
            raise self._invalid(f'"{kind}" is not one of the methods {", ".join(_METHOD_LOCATIONS)}')
        argument = _METHOD_LOCATIONS[kind]
        location = self._get(block, argument, "")
        if argument and not location:
            raise self._invalid(f'{kind} needs the argument "{argument}"')
        include, exclude = self._strings(block, "include"), self._strings(block, "exclude")
        for pattern in include + exclude:
            parts = pattern.split("/")
            if len(parts) not in (2, 3) or not all(part == "*" or (part and "*" not in part) for part in parts):
                raise self._invalid(f'"{pattern}" is not a pattern such as "example.com/*/*" or "hashicorp/aws"')
        retries = self._get(block, "download_retry_count", -1)
        trusted = self._get(block, "trust_all_hashes", False)
        return Method(kind, location, include, exclude, None if retries < 0 else retries, trusted)

    def _labelled(self, name: str, value: Any) -> Iterator[tuple[str, Section]]:
        for section in self._sections(name, value):
            for label, blocks in section:
                for block in self._sections(f"{name} {label}", blocks):
                    yield label, block

    def _sections(self, name: str, value: Any) -> list[Section]:
        """JSON writes repeated blocks as a list."""
        return [self._typed(name, item, Section) for item in (value if type(value) is list else [value])]

    def _strings(self, block: Section, name: str) -> tuple[str, ...]:
        items: list[Any] = self._get(block, name, [])
        return tuple(self._typed(f"each of {name}", item, str) for item in items)

    def _get(self, block: Section, name: str, default: T) -> T:
        return self._typed(name, dict(block).get(name, default), type(default))

    def _typed(self, name: str, value: Any, expected: type[T]) -> T:
        if type(value) is not expected:
            raise self._invalid(f"{name} must be {_TYPE_NAMES[expected]}")
        return value

    def _expand(self, text: str) -> str:
        return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: self._config.environment.get(name[1] or name[2], ""), text)

    def _invalid(self, problem: str) -> BermError:
        return invalid_settings(str(self._path), problem)
