"""Obtains module packages through a cache that all of a user's directories share.

A registry's version, a commit or a checksum fixes the content, so those come straight from the cache. Anything else,
such as a branch, is fetched every time; the cached copy is used, with a warning, only when the network fails.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from berm.diagnostics import error
from berm.install.checksums import file_digest
from berm.install.files import link, locked, publish, staging, write_record
from berm.install.layout import read_record
from berm.install.module_downloads import download, is_pinned, local_directory, location_from, subdirectory_of
from berm.install.module_sources import RegistrySource, RemoteSource, redact
from berm.install.origins import valid_versions
from berm.install.session import Session, Unreachable
from berm.model.versions import parse_constraints


class _Release(Struct):
    version: str


class _Module(Struct):
    versions: list[_Release] | None = None


class _Releases(Struct):
    modules: list[_Module]


class _Location(Struct):
    location: str = ""


class ModulePackages:
    def __init__(self, session: Session, cache_directory: Path | None, upgrade: bool) -> None:
        """Without a cache, or with `upgrade`, everything is fetched afresh."""
        self._session = session
        self._cache = cache_directory and cache_directory / "modules-v1"
        self._upgrade = upgrade
        self._fresh: set[Path] = set()
        self._listings: dict[str, list[str]] = {}

    def select_version(self, source: RegistrySource, constraints: str) -> str:
        key = self._registry_key(source)
        if key not in self._listings:
            self._listings[key] = self._versions(source)
        offered = valid_versions(self._listings[key])
        wanted = parse_constraints(constraints)
        allowed = [version for version in offered if wanted.allows(version, open_major=True)]
        if not allowed:
            newest = f" The newest is {max(offered)}." if offered else ""
            detail = f'No release of {source} matches "{constraints}".{newest}'
            raise error("Unresolvable module version constraint", detail)
        return offered[max(allowed)]

    def copy(self, source: RegistrySource | RemoteSource, version: str, destination: Path) -> Path:
        """Create `destination` with the whole package. Returns the module's folder in it."""
        if isinstance(source, RegistrySource):
            key = f"{self._registry_key(source)} {version}"
            inner = self._cached(key, True, str(source), destination, lambda path: self._release(source, version, path))
            return subdirectory_of(destination / inner, source.subdirectory)
        package = source.package

        def fetch(path: Path) -> str:
            download(package, path, self._session)
            return ""

        if directory := local_directory(package):
            link(directory, destination)
        else:
            self._cached(str(package), is_pinned(package), redact(str(package)), destination, fetch)
        return subdirectory_of(destination, source.subdirectory)

    def _cached(self, key: str, pinned: bool, label: str, destination: Path, fetch: Callable[[Path], str]) -> str:
        """`fetch` creates a folder, and returns the path in it at which the package proper starts."""
        entry = self._entry(key)
        if entry is None:
            return fetch(destination)
        with locked(entry):
            start = _intact_start(entry) if entry in self._fresh or (pinned and not self._upgrade) else None
            if start is None:
                try:
                    with staging(entry) as staged:
                        staged.mkdir()
                        start = fetch(staged / "files")
                        write_record(staged / "record", [_tree_digest(staged / "files"), start])
                        publish(staged, entry)
                except Unreachable:
                    if self._upgrade or (start := _intact_start(entry)) is None:
                        raise
                    self._warn_of_cached(label)
                self._fresh.add(entry)
            shutil.copytree(entry / "files", destination, symlinks=True)
            return start

    def _versions(self, source: RegistrySource) -> list[str]:
        entry = self._entry(self._registry_key(source))
        try:
            reply = self._session.discovery.ask(source.hostname, "modules.v1", f"{source.name}/versions")
        except Unreachable:
            saved = read_record(entry) if entry and not self._upgrade else []
            if not saved:
                raise
            self._warn_of_cached(f"the versions of {source}")
            return saved
        if reply is None:
            raise error("Module not found", f"{source.hostname} has no module {source.name}. Check the source.")
        versions = [
            release.version for module in reply.decode(_Releases).modules[:1] for release in module.versions or ()
        ]
        if entry:
            write_record(entry, list(valid_versions(versions).values()))
        return versions

    def _release(self, source: RegistrySource, version: str, destination: Path) -> str:
        reply = self._session.discovery.ask(source.hostname, "modules.v1", f"{source.name}/{version}/download")
        location = reply and reply.headers.get("X-Terraform-Get")
        # The body comes first, but older registries send the header with a body of no meaning.
        if reply and reply.content and (not location or b'"location"' in reply.content):
            location = reply.decode(_Location).location or location
        if reply is None or not location:
            raise error("Module not found", f"{source.hostname} lists {source.name} {version}, but has no package.")
        remote = location_from(reply.url, location)
        download(remote.package, destination, self._session)
        return str(subdirectory_of(destination, remote.subdirectory).relative_to(destination))

    def _registry_key(self, source: RegistrySource) -> str:
        """A `host` block can make one name mean another registry."""
        return msgspec.json.encode(
            [source.hostname, source.name, self._session.config.hosts.get(source.hostname)]
        ).decode()

    def _entry(self, key: str) -> Path | None:
        """None if there is no cache to write to. It is private, since the modules in it may be."""
        if self._cache is None:
            return None
        try:
            self._cache.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            return None
        return self._cache / hashlib.sha256(key.encode()).hexdigest() if os.access(self._cache, os.W_OK) else None

    def _warn_of_cached(self, label: str) -> None:
        detail = f"The network failed, so the cached copy of {label} was used. It may be out of date."
        self._session.warnings.warn("Using a cached module", f'{detail} When online, run "berm init -upgrade".')


def _intact_start(entry: Path) -> str | None:
    """Where the package starts, unless the entry is missing or no longer holds what was downloaded."""
    record = read_record(entry / "record")
    with suppress(OSError):
        if record[:1] == [_tree_digest(entry / "files")]:
            return "\n".join(record[1:])
    return None


def _tree_digest(folder: Path) -> str:
    listing = []
    for path in sorted(folder.iterdir()):
        if path.is_symlink():
            content = f"link {os.readlink(path)}"
        elif path.is_file():
            content = f"file {path.stat().st_mode & 0o100} {file_digest(path)}"
        else:
            content = f"folder {_tree_digest(path)}"
        listing.append((path.name, content))
    return hashlib.sha256(ascii(listing).encode()).hexdigest()
