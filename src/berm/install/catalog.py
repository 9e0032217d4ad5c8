"""Chooses a provider's version and package among the configured origins, and verifies what they deliver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from berm.diagnostics import BermError, error
from berm.install.checksums import file_digest
from berm.install.cli_config import Method
from berm.install.files import explaining, staging
from berm.install.hosts import twin
from berm.install.layout import LOCK_FILE
from berm.install.lock_file import Lock
from berm.install.origins import FilesystemMirror, Origin, Package
from berm.install.session import Session
from berm.model.addresses import ProviderSource
from berm.model.versions import Constraints, Version

_VERSIONS_SHOWN = 5


class Catalog:
    def __init__(self, session: Session, root: Path, methods: Sequence[Method]) -> None:
        self._session = session
        self._root = root
        self._methods = methods

    def select(
        self, source: ProviderSource, constraints: Constraints, lock: Lock | None
    ) -> tuple[ProviderSource, Version]:
        """The locked version, or else the newest allowed. A mirror may turn out to hold the provider as its twin."""
        if lock:
            if constraints.terms and not constraints.allows(lock.version):
                detail = f'It is locked at {lock.version}, which "{constraints}" excludes. Run "berm init -upgrade".'
                raise error("Failed to query available provider packages", detail)
            self._session.progress(f"- Reusing previous version of {source} from the dependency lock file")
            return source, lock.version
        wanted = f'{source} versions matching "{constraints}"' if constraints.terms else f"latest version of {source}"
        self._session.progress(f"- Finding {wanted}...")
        offered = self._versions(source, self._methods)
        if not offered and twin(source) != source:
            offered = self._versions(twin(source), [method for method in self._methods if method.kind != "direct"])
            source = twin(source) if offered else source
        if not offered:
            detail = f"It was not found in {self._searched(source)}. Check its source in required_providers."
            raise error("Failed to query available provider packages", detail)
        allowed = [version for version in offered if constraints.allows(version)]
        if not allowed:
            newest = ", ".join(map(str, sorted(offered)[-_VERSIONS_SHOWN:]))
            detail = f'No release matches "{constraints}". The newest available are {newest}.'
            raise error("Failed to query available provider packages", detail)
        return source, max(allowed)

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package:
        for origin in self._origins(source, self._methods):
            if package := origin.package(source, version, platform):
                return package
        detail = f"There is no package of version {version} for {platform} in {self._searched(source)}."
        raise error("Provider package not available", f"{detail} Choose another version, or add it to the mirror.")

    def _versions(self, source: ProviderSource, methods: Sequence[Method]) -> set[Version]:
        return {version for origin in self._origins(source, methods) for version in origin.versions(source)}

    def _searched(self, source: ProviderSource) -> str:
        names = [origin.name for origin in self._origins(source, self._methods)]
        return " or ".join(names) or "any place, since provider_installation has no method that includes it"

    def _origins(self, source: ProviderSource, methods: Sequence[Method]) -> Iterator[Origin]:
        for method in methods:
            if not method.serves(source):
                continue
            if method.kind == "filesystem_mirror":
                yield FilesystemMirror(self._root / method.location)
            elif method.kind == "oci_mirror":
                from berm.install.oci import OciMirror

                yield OciMirror(self._session, method)
            else:
                from berm.install.remote_origins import NetworkMirror, Registry

                yield (Registry if method.kind == "direct" else NetworkMirror)(self._session, method)


@contextmanager
def fetched_archive(package: Package, beside: Path) -> Iterator[tuple[Path, str]]:
    """A packed package's zip and its `zh:`. A download is put next to `beside`, and removed afterwards."""
    if isinstance(package.location, Path):
        yield package.location, f"zh:{file_digest(package.location)}"
        return
    with staging(beside) as archive:
        checksum = f"zh:{package.location(archive)}"
        if all(value.startswith("zh:") for value in package.expected):
            verify(package, None, [checksum])  # Where the zip alone decides, a bad one is never opened.
        yield archive, checksum


def verify(package: Package, lock: Lock | None, hashes: Sequence[str]) -> None:
    if package.expected and package.expected.isdisjoint(hashes):
        raise error(
            "Checksum mismatch",
            f"The package has the checksum {hashes[0]}, but its origin promised {', '.join(sorted(package.expected))}. "
            "It was damaged or tampered with, and has been discarded. Try again.",
        )
    if lock and not lock.accepts(hashes):
        raise error(
            "Checksum mismatch",
            f"The package does not match any of the checksums in {LOCK_FILE}, and was not used. If that file was made "
            'on another platform, run "berm providers lock" with -platform for each. Otherwise distrust the package.',
        )


def extended(lock: Lock | None, version: Version, constraints: Constraints, hashes: Iterable[str]) -> Lock:
    return Lock(version, str(constraints), frozenset(hashes) | (lock.hashes if lock else frozenset()))


@contextmanager
def naming(source: ProviderSource) -> Iterator[None]:
    """Say in each error which provider it is about."""
    try:
        with explaining("Failed to install provider"):
            yield
    except BermError as failure:
        named = [replace(item, detail=f"Provider {source}: {item.detail}") for item in failure.diagnostics]
        raise BermError(*named) from failure
