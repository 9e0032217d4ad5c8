"""The provider half of `init`: fills the data directory, and brings the lock file up to date.

A package appears under its final name only once it is whole and verified, and the lock file is written last. So a
failed run leaves the directory as usable as it was.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from berm.diagnostics import Diagnostic, error
from berm.install.catalog import Catalog, extended, fetched_archive, naming, verify
from berm.install.checksums import content_hash, package_hashes, remember
from berm.install.cli_config import CliConfig, Method
from berm.install.files import explaining, link, locked, publish, read_source, staging, write_atomically
from berm.install.layout import LOCK_FILE, current_platform, find_executable, package_directory
from berm.install.lock_file import Lock, LockChange, read_locks, same_selections, save_locks
from berm.install.origins import Package
from berm.install.requirements import Requirements, combine
from berm.install.session import Progress, Session, silent
from berm.model.addresses import ProviderSource
from berm.model.versions import Constraints, Version


class Installation(msgspec.Struct, frozen=True):
    versions: dict[ProviderSource, str]
    lock_file: LockChange
    warnings: list[Diagnostic]


def install_providers(
    requirements: Requirements,
    root: Path,
    data_directory: Path,
    cli_config: CliConfig,
    cache_directory: Path,
    *,
    upgrade: bool = False,
    readonly: bool = False,
    plugin_dirs: Sequence[str | Path] = (),
    progress: Progress = silent,
) -> Installation:
    """`plugin_dirs` replace every other origin, in later runs too, until a lone empty name clears them."""
    if upgrade and readonly:
        raise error("Conflicting options", "-upgrade changes the lock file, which -lockfile=readonly forbids.")
    data_directory = root / data_directory
    before = read_locks(root)
    required = combine(requirements, before)
    if readonly and (differing := (required.keys() ^ before.keys()) - cli_config.dev_overrides.keys()):
        names = ", ".join(map(str, sorted(differing)))
        detail = f"{LOCK_FILE} is read-only, but needs a change for {names}. Run init without -lockfile=readonly."
        raise error("Provider dependency changes detected", detail)
    mirrors = [Method("filesystem_mirror", path) for path in _plugin_path(data_directory, plugin_dirs)]
    with Session(cli_config, progress) as session:
        catalog = Catalog(session, root, mirrors or cli_config.installation_methods(root))
        installer = _Installer(session, catalog, data_directory, cache_directory, upgrade)
        after = {source: before[source] for source in required if source in before}
        for source in required.keys() & cli_config.dev_overrides.keys():
            progress(f"- Using the development build of {source} in {cli_config.dev_overrides[source]}")
            del required[source]
        after.update(session.each(lambda source: installer.install(source, required[source], before), required))
    if readonly and not same_selections(before, after):
        detail = f"{LOCK_FILE} is read-only, so new checksums were not recorded. Run init without -lockfile=readonly."
        session.warnings.warn("Provider lock file not updated", detail)
    partial = [str(source) for source, lock in after.items() if len(lock.hashes) == 1 and source not in before]
    if partial:
        session.warnings.warn(
            "Incomplete lock file information for providers",
            f"The checksums of {', '.join(partial)} were computed here, and cover only {current_platform()}. "
            'For other platforms, run "berm providers lock -platform=OS_ARCH".',
        )
    change = "unchanged" if readonly else save_locks(root, before, after)
    return Installation({source: str(lock.version) for source, lock in sorted(after.items())}, change, session.warnings)


def _plugin_path(data_directory: Path, given: Sequence[str | Path]) -> list[str]:
    """The peers keep `-plugin-dir` in this file."""
    path = data_directory / "plugin_path"
    if given:
        directories = [str(directory) for directory in given if directory]
        with explaining("Failed to record -plugin-dir"):
            if directories:
                write_atomically(path, msgspec.json.encode(directories))
            else:
                path.unlink(missing_ok=True)
        return directories
    source = read_source(path)
    try:
        return msgspec.json.decode(source.text, type=list[str]) if source else []
    except msgspec.DecodeError as cause:
        raise error("Invalid plugin path", f"{path} is damaged. Delete it, or give -plugin-dir again.") from cause


class _Installer:
    def __init__(
        self, session: Session, catalog: Catalog, data_directory: Path, cache_directory: Path, upgrade: bool
    ) -> None:
        self._session = session
        self._catalog = catalog
        self._data_directory = data_directory
        self._cache_directory = cache_directory
        self._upgrade = upgrade

    def install(
        self, source: ProviderSource, constraints: Constraints, locks: dict[ProviderSource, Lock]
    ) -> tuple[ProviderSource, Lock]:
        with naming(source):
            source, version = self._catalog.select(source, constraints, None if self._upgrade else locks.get(source))
            lock = locks[source] if source in locks and locks[source].version == version else None
            target = Path(package_directory(self._data_directory, str(source), str(version)))
            # Another run in this directory may be installing the same package.
            with locked(target, fcntl.lockf):
                if lock and (hashes := self._reusable(target, source, lock)):
                    self._session.progress(f"- Using previously-installed {source} v{version}")
                    hashes = hashes[:1]
                else:
                    hashes = self._through_cache(source, version, lock, target)
            return source, extended(lock, version, constraints, hashes)

    def _through_cache(self, source: ProviderSource, version: Version, lock: Lock | None, target: Path) -> list[str]:
        config = self._session.config
        cached = config.plugin_cache and config.plugin_cache / str(source) / str(version) / target.name
        if cached is None or os.path.realpath(cached.parent) == os.path.realpath(target.parent):
            return self._fetch(source, version, lock, target)
        # The peers take this kind of lock on this file, so they and Berm can share one cache.
        with locked(cached, fcntl.lockf):
            trusted = lock or (Lock(version) if config.cache_may_break_lock_file else None)
            if trusted and (hashes := self._reusable(cached, source, trusted)[:1]):
                self._session.progress(f"- Using {source} v{version} from the shared cache directory")
            else:
                hashes = self._fetch(source, version, lock, cached)
        link(cached, target)
        return hashes

    def _reusable(self, package: Path, source: ProviderSource, lock: Lock) -> list[str]:
        """The checksums of a package that is already there and that the lock accepts; otherwise none."""
        if not (lock.hashes or self._session.config.cache_may_break_lock_file):
            return []
        hashes = self._present(package, source)
        return hashes if lock.accepts(hashes) else []

    def _present(self, package: Path, source: ProviderSource) -> list[str]:
        executable = find_executable(package, source.type)
        return package_hashes(package, self._cache_directory) if executable and os.access(executable, os.X_OK) else []

    def _fetch(self, source: ProviderSource, version: Version, lock: Lock | None, destination: Path) -> list[str]:
        """Returns the checksums for the lock file."""
        self._session.progress(f"- Installing {source} v{version}...")
        package = self._catalog.package(source, version, destination.name)
        if isinstance(package.location, Path) and package.location.is_dir():
            _require_executable(package.location, source)
            hashes = package_hashes(package.location, self._cache_directory)
            verify(package, lock, hashes)
            if os.path.realpath(package.location) != os.path.realpath(destination):
                link(package.location, destination)
        else:
            hashes = self._present(destination, source)
            # The origin's own checksum can vouch for a copy that is already here, which saves the download.
            if package.expected.isdisjoint(hashes) or (lock and not lock.accepts(hashes)):
                hashes = self._unpack(package, source, lock, destination, hashes)
        self._session.progress(f"- Installed {source} v{version} ({package.authentication})")
        return [hashes[0], *package.vouched]

    def _unpack(
        self, package: Package, source: ProviderSource, lock: Lock | None, destination: Path, present: list[str]
    ) -> list[str]:
        from berm.install.archives import MAX_PROVIDER_BYTES, unpack

        with fetched_archive(package, destination) as (archive, checksum), staging(destination) as staged:
            digests = unpack(archive, "zip", staged, MAX_PROVIDER_BYTES)
            if any(path.is_symlink() for path in staged.rglob("*")):
                raise error("Invalid provider package", "It holds a symbolic link, which no checksum covers.")
            hashes = [content_hash(digests), checksum]
            verify(package, lock, hashes)
            executable = _require_executable(staged, source)
            executable.chmod(executable.stat().st_mode | 0o111)
            # Another run may be using an identical copy, which therefore stays.
            if present[:1] == hashes[:1] and (not lock or lock.accepts(present)):
                return hashes
            remember(staged, hashes, self._cache_directory)
            publish(staged, destination)
        return hashes


def _require_executable(package: Path, source: ProviderSource) -> Path:
    if executable := find_executable(package, source.type):
        return Path(executable)
    raise error("Invalid provider package", f"It holds no program named terraform-provider-{source.type}.")
