"""Finds the directory of each module call: a local one directly, any other where `init` recorded it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, error
from berm.install.module_manifest import Record, read_manifest
from berm.install.module_sources import RegistrySource, RemoteSource, is_local, parse_module_source, same_source
from berm.model.addresses import OPENTOFU_REGISTRY
from berm.model.declarations import ModuleRequest
from berm.model.versions import parse_constraints, parse_version


class InstalledModules:
    def __init__(self, root: Path, data_directory: Path) -> None:
        self._root = root
        self._data_directory = root / data_directory

    def locate(self, requests: Sequence[ModuleRequest]) -> list[str]:
        """Each module's directory as `path.module` shows it. Raises with the problems of all requests."""
        problems = Diagnostics()
        directories = []
        for request in requests:
            with problems.collecting(), blaming(request):
                directories.append(self._local(request) if is_local(request.source) else self._installed(request))
        problems.raise_errors()
        return directories

    @cached_property
    def _records(self) -> dict[str, Record]:
        return read_manifest(self._data_directory)

    def _local(self, request: ModuleRequest) -> str:
        _refuse_version(request)
        directory = os.path.normpath(os.path.join(request.caller_directory, request.source.replace("\\", "/")))
        packages = os.path.abspath(self._data_directory / "modules") + os.sep
        caller, called = (os.path.abspath(self._root / path) for path in (request.caller_directory, directory))
        package = packages + caller.removeprefix(packages).partition(os.sep)[0] + os.sep
        if caller.startswith(packages) and not (called + os.sep).startswith(package):
            detail = f'"{request.source}" leads out of the downloaded package that holds this call.'
            raise error("Local module path escapes module package", detail)
        if not os.path.exists(self._root / directory):
            detail = f'The directory {directory} does not exist. Correct the source of module "{request.path[-1]}".'
            raise error("Unreadable module directory", detail)
        return directory

    def _installed(self, request: ModuleRequest) -> str:
        source = requested_source(request, OPENTOFU_REGISTRY)
        record = self._records.get(".".join(request.path))
        if record is None or not os.path.isdir(self._root / record.dir):
            raise error("Module not installed", 'This module is not installed yet. Run "berm init" to install it.')
        if is_local(record.source) or not same_source(source, parse_module_source(record.source, OPENTOFU_REGISTRY)):
            detail = 'The source is no longer the one that was installed. Run "berm init" to install the new one.'
            raise error("Module source has changed", detail)
        if request.version and not (record.version and _allows(request.version, record.version)):
            detail = f'Version {record.version} is installed, which "{request.version}" excludes. Run "berm init".'
            raise error("Module version requirements have changed", detail)
        return record.dir


def requested_source(request: ModuleRequest, default_registry: str) -> RegistrySource | RemoteSource:
    source = parse_module_source(request.source, default_registry)
    if isinstance(source, RemoteSource):
        _refuse_version(request)
    return source


@contextmanager
def blaming(request: ModuleRequest) -> Iterator[None]:
    """Point an error that has no place of its own at the module call."""
    try:
        yield
    except BermError as failure:
        raise BermError(*[replace(item, span=item.span or request.span) for item in failure.diagnostics]) from failure


def _allows(constraints: str, version: str) -> bool:
    return parse_constraints(constraints).allows(parse_version(version), open_major=True)


def _refuse_version(request: ModuleRequest) -> None:
    if request.version:
        detail = 'Only a module from a registry has versions to choose among. Remove "version".'
        raise error("Invalid version constraint", detail)
