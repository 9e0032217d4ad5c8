"""`providers lock` and `providers mirror`: fetch packages for any platform, without installing them."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from berm.diagnostics import Diagnostic, error
from berm.install.archives import zip_digests
from berm.install.catalog import Catalog, extended, fetched_archive, naming, verify
from berm.install.checksums import content_hash, package_hashes
from berm.install.cli_config import CliConfig, Method
from berm.install.files import explaining, read_source, write_atomically
from berm.install.hosts import known_as
from berm.install.layout import current_platform
from berm.install.lock_file import Lock, read_locks, save_locks
from berm.install.origins import Package, archive_name
from berm.install.provider_installer import Installation
from berm.install.requirements import Requirements, combine
from berm.install.session import Progress, Session, silent
from berm.model.addresses import ProviderSource
from berm.model.versions import Constraints, Version

_Job = tuple[ProviderSource, Version, str]


def lock_providers(
    requirements: Requirements,
    root: Path,
    cli_config: CliConfig,
    cache_directory: Path,
    *,
    platforms: Sequence[str] = (),
    fs_mirror: str = "",
    net_mirror: str = "",
    only: Sequence[ProviderSource] = (),
    progress: Progress = silent,
) -> Installation:
    """Add each platform's checksums to the lock file. As for the peers, `provider_installation` does not apply."""
    if fs_mirror and net_mirror:
        raise error("Conflicting options", "Give either -fs-mirror or -net-mirror.")
    method = Method("filesystem_mirror", fs_mirror) if fs_mirror else Method("direct")
    method = Method("network_mirror", net_mirror) if net_mirror else method
    before = read_locks(root)
    required = combine(requirements, before)
    for source in only:
        if known_as(source, required) not in required:
            raise error("Invalid provider argument", f"The configuration does not require {source}.")
    after = {source: lock for source, lock in before.items() if source in required}
    if only:
        required = {known_as(source, required): required[known_as(source, required)] for source in only}
    with Session(cli_config, progress) as session, tempfile.TemporaryDirectory() as scratch:
        catalog = Catalog(session, root, [method])

        def checksums(job: _Job) -> list[str]:
            source, version, platform = job
            with naming(source):
                package = catalog.package(source, version, platform)
                if isinstance(package.location, Path) and package.location.is_dir():
                    hashes = package_hashes(package.location, cache_directory)
                else:
                    with fetched_archive(package, Path(scratch, "archive")) as (archive, checksum):
                        hashes = _verified(package, None, archive, checksum)
            session.progress(f"- Retrieved {source} {version} for {platform} ({package.authentication})")
            return [hashes[0], *package.vouched]

        jobs = _jobs(session, catalog, required, before, platforms)
        for (source, version, _), hashes in zip(jobs, session.each(checksums, jobs), strict=True):
            after[source] = extended(after.get(source), version, required[known_as(source, required)], hashes)
    versions = {source: str(lock.version) for source, lock in sorted(after.items())}
    return Installation(versions, save_locks(root, before, after), session.warnings)


def mirror_providers(
    requirements: Requirements,
    root: Path,
    cli_config: CliConfig,
    destination: Path,
    *,
    platforms: Sequence[str] = (),
    progress: Progress = silent,
) -> list[Diagnostic]:
    """Fill a folder that serves as a filesystem mirror and, behind a web server, as a network mirror."""
    locks = read_locks(root)
    with Session(cli_config, progress) as session:
        catalog = Catalog(session, root, [Method("direct")])

        def save(job: _Job) -> str:
            source, version, platform = job
            path = root / destination / str(source) / archive_name(source, version, platform)
            with naming(source):
                package = catalog.package(source, version, platform)
                with fetched_archive(package, path) as (archive, checksum):
                    # A lock file that lists zips lists every platform's, and so can judge this one.
                    lock = locks.get(source)
                    lock = lock if lock and any(value.startswith("zh:") for value in lock.hashes) else None
                    hashes = _verified(package, lock, archive, checksum)
                    archive.replace(path)  # A registry's package is always a download, so it is ours to move.
            session.progress(f"- Mirrored {source} {version} for {platform} ({package.authentication})")
            return hashes[0]

        jobs = _jobs(session, catalog, combine(requirements, locks), locks, platforms)
        for (source, version, platform), checksum in zip(jobs, session.each(save, jobs), strict=True):
            directory = root / destination / str(source)
            entry = {"hashes": [checksum], "url": archive_name(source, version, platform)}
            _add_to_index(directory / f"{version}.json", "archives", platform, entry)
            _add_to_index(directory / "index.json", "versions", str(version), {})
    return session.warnings


def _jobs(
    session: Session,
    catalog: Catalog,
    required: dict[ProviderSource, Constraints],
    locks: dict[ProviderSource, Lock],
    platforms: Sequence[str],
) -> list[_Job]:
    for platform in platforms:
        if not re.fullmatch(r"[a-z0-9]+_[a-z0-9]+", platform):
            raise error("Invalid target platform", f'"{platform}" is not of the form OS_ARCH, such as linux_amd64.')

    def select(source: ProviderSource) -> tuple[ProviderSource, Version]:
        with naming(source):
            return catalog.select(source, required[source], locks.get(source))

    targets = dict.fromkeys(platforms or [current_platform()])
    return [(source, version, platform) for source, version in session.each(select, required) for platform in targets]


def _verified(package: Package, lock: Lock | None, archive: Path, checksum: str) -> list[str]:
    hashes = [content_hash(zip_digests(archive)), checksum]
    verify(package, lock, hashes)
    return hashes


def _add_to_index(path: Path, section: str, name: str, entry: object) -> None:
    source = read_source(path)
    try:
        index = msgspec.json.decode(source.text, type=dict[str, dict[str, object]]) if source else {}
    except msgspec.DecodeError as cause:
        raise error("Failed to update indexes", f"{path} is damaged. Delete it and try again.") from cause
    index.setdefault(section, {})[name] = entry
    with explaining("Failed to update indexes"):
        write_atomically(path, msgspec.json.format(msgspec.json.encode(index, order="sorted")))
