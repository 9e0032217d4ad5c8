"""What every place that offers providers has in common, and the simplest such place: a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from berm.diagnostics import BermError
from berm.model.addresses import ProviderSource
from berm.model.versions import Version, parse_version


class Package(Struct, frozen=True, kw_only=True):
    """One version of a provider for one platform, not yet fetched."""

    location: Path | Callable[[Path], str]
    """An unpacked folder, a zip, or a function that downloads the zip to a path and returns its SHA-256."""
    expected: frozenset[str] = frozenset()
    """The origin's checksums for this package. If there are any, one must match."""
    vouched: frozenset[str] = frozenset()
    """Checksums for every platform that are trusted enough for the lock file."""
    authentication: str = "unauthenticated"


class Origin(Protocol):
    @property
    def name(self) -> str: ...

    def versions(self, source: ProviderSource) -> list[Version]:
        """Empty if the provider is not here."""
        ...

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package | None: ...


def archive_name(source: ProviderSource, version: Version | str, platform: str) -> str:
    return f"terraform-provider-{source.type}_{version}_{platform}.zip"


def valid_versions(texts: Iterable[str]) -> dict[Version, str]:
    """Each version with its spelling. What is not a version is passed over, as the peers pass it over."""
    versions = {}
    for text in texts:
        with suppress(BermError):
            versions[parse_version(text)] = text
    return versions


class FilesystemMirror:
    """Holds zips (the packed layout), folders (the unpacked layout) or both."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.name = str(directory)

    def versions(self, source: ProviderSource) -> list[Version]:
        directory = self._directory / str(source)
        packed = [path.name.split("_")[1] for path in directory.glob(archive_name(source, "*", "*"))]
        unpacked = [path.parent.name for path in directory.glob("*/*_*/")]
        return list(valid_versions(packed + unpacked))

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package | None:
        directory = self._directory / str(source)
        for spelling in (str(version), f"v{version}"):
            for path in (directory / spelling / platform, directory / archive_name(source, spelling, platform)):
                if os.path.exists(path):
                    return Package(location=path)
        return None
