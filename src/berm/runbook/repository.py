"""Finds packages in a repository, which is an `index.yaml` and archives on a static web server or in a folder."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, SourceFile, error
from berm.install import archives, files
from berm.install.module_sources import redact
from berm.install.session import Session
from berm.model.runbooks import Dependency, Package, Runbook
from berm.model.versions import Version, parse_version
from berm.runbook.stage import Stage
from berm.sources.runbooks.entries import read_entries
from berm.sources.runbooks.plans import no_such
from berm.sources.runbooks.reading import OPERATOR_FILE, read_package

INDEX_FILE = "index.yaml"
VARIABLE = "BERM_PACKAGE_REPOSITORY"
MAX_UNPACKED_BYTES = 64 << 20
_INDEX_FIELDS = "name operatorVersion appVersion description maintainers urls digest removed"


class Listing(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    app_version: str
    description: str
    urls: tuple[str, ...]
    digest: str

    @property
    def order(self) -> tuple[Version, ...]:
        return version_order(self.app_version, self.version)


def version_order(*texts: str) -> tuple[Version, ...]:
    """What is no version is older than all that are."""
    found = []
    for text in texts:
        try:
            found.append(parse_version(text))
        except BermError:
            found.append(Version(-1))
    return tuple(found)


class Repository:
    def __init__(self, address: str, session: Session, root: Path, cache: Path) -> None:
        """`address` is a URL, or a folder from `root`. With none, only archives can be fetched by their own."""
        self._address = address.removesuffix(INDEX_FILE).rstrip("/")
        self._session = session
        self._root = root
        self._cache = cache / "packages"

    @property
    def address(self) -> str:
        """From any directory."""
        return self._address if is_url(self._address) or not self._address else os.fspath(self._root / self._address)

    def listings(self) -> list[Listing]:
        """Newest first, by the application's version and then the package's."""
        if not self._address:
            detail = f"Pass -repository=URL, or set {VARIABLE}, or package_repository in berm.toml."
            raise error("No package repository", detail)
        address = f"{self._address}/{INDEX_FILE}"
        problems = Diagnostics()
        top = read_entries(SourceFile.decode(redact(address), self._get(address)), problems, Diagnostics())
        fields, found = top.fields("apiVersion entries"), []
        fields["apiVersion"].choice(("v1",))
        for name, versions in fields["entries"].mapping().items():
            for each in (item.fields(_INDEX_FIELDS) for item in versions.items()):
                listing = Listing(
                    name=name,
                    version=each["operatorVersion"].required(),
                    app_version=each["appVersion"].text(),
                    description=each["description"].text(),
                    urls=tuple(url.text() for url in each["urls"].items()),
                    digest=each["digest"].text(),
                )
                found += [] if each["removed"].flag() else [listing]
        return sorted(found, key=lambda each: each.order, reverse=True)

    def fetch(self, name: str, version: str = "", app_version: str = "") -> tuple[Path, Runbook]:
        """The newest that fits, unpacked in the cache."""
        listings = self.listings()
        named = [each for each in listings if each.name == name]
        if not named:
            raise error("Package not found", no_such("package", name, {each.name: each for each in listings}))
        fitting = [each for each in named if version in ("", each.version) and app_version in ("", each.app_version)]
        if not fitting:
            offered = ", ".join(f"{each.version} (app {each.app_version or 'none'})" for each in named[:10])
            raise error("Package not found", f"No {name} has the versions asked for. The repository has {offered}.")
        chosen = fitting[0]
        if not chosen.digest or not chosen.urls:
            detail = f"The index has no digest or no URL for {name} {chosen.version}. Run berm package index there."
            raise error("Package cannot be verified", detail)
        folder = self._from_any([self._absolute(url) for url in chosen.urls], chosen.digest)
        runbook = read_folder(folder)
        assert runbook.package
        if (runbook.package.name, runbook.package.version) != (name, chosen.version):
            detail = f"The archive of {name} {chosen.version} holds {runbook.package.name} {runbook.package.version}."
            raise error("Package does not match the index", detail)
        return folder, runbook

    def unpacked(self, address: str, digest: str = "") -> Path:
        """The folder of the archive's package, in the cache."""
        digest = digest.removeprefix("sha256:").lower()
        if digest and not re.fullmatch("[0-9a-f]{64}", digest):
            raise error("Invalid digest", f"The digest of {redact(address)} is not a SHA-256 in hexadecimal.")
        with files.explaining("Failed to cache the package"):
            cached = self._cache / f"{digest}.tgz"
            content = cached.read_bytes() if digest and cached.is_file() else b""
            if hashlib.sha256(content).hexdigest() != digest:
                content = self._get(address)
            found = hashlib.sha256(content).hexdigest()
            if digest and found != digest:
                detail = f"{redact(address)} has the digest {found}, and should have {digest}. It was not unpacked."
                raise error("Package digest mismatch", detail)
            archive, folder = self._cache / f"{found}.tgz", self._cache / found
            with files.locked(folder):
                if not folder.is_dir():
                    files.write_atomically(archive, content)
                    with files.staging(folder) as staged:
                        archives.unpack(archive, "tgz", staged, MAX_UNPACKED_BYTES)
                        files.publish(staged, folder)
            inside = list(folder.iterdir())
        return inside[0] if len(inside) == 1 and (inside[0] / OPERATOR_FILE).is_file() else folder

    def _from_any(self, addresses: Iterable[str], digest: str) -> Path:
        problems = Diagnostics()
        for address in addresses:
            with problems.collecting():
                return self.unpacked(address, digest)
        raise BermError(*problems)

    def _absolute(self, reference: str) -> str:
        """An index on the web never leads to a local file."""
        if is_url(self._address):
            from berm.install.web import resolve

            return resolve(f"{self._address}/", reference)
        return reference if is_url(reference) else f"{self._address}/{archives.confined_name(reference)}"

    def _get(self, address: str) -> bytes:
        if is_url(address):
            return self._session.web.get(address).content
        with files.explaining(f"Failed to read {address}"), (self._root / address).open("rb") as file:
            content = file.read(files.MAX_DOCUMENT_BYTES + 1)
        if len(content) > files.MAX_DOCUMENT_BYTES:
            raise error("File too large", f"{address} is over {files.MAX_DOCUMENT_BYTES >> 20} MB, which is the limit.")
        return content


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def read_folder(folder: Path, root: Path = Path()) -> Runbook:
    """Messages name the files by `folder`, which starts at `root`."""

    def read(name: str) -> SourceFile:
        if (source := files.read_source(root / name, name)) is None:
            raise error("Failed to read file", f"{name} does not exist.")
        return source

    return read_package(os.fspath(folder), read)


def find_dependency(stage: Stage, task: Dependency, parent: Package) -> Runbook:
    host, wanted = stage.host, task.package
    address = host.environment.get(VARIABLE) or stage.context.settings.package_repository
    try:
        with stage.session() as session:
            repository = Repository(address, session, host.root, host.cache)
            if is_url(wanted):
                if not task.digest:
                    raise error("Package cannot be verified", "A dependency that is given by its URL needs a digest.")
                return read_folder(repository.unpacked(wanted, task.digest))
            if not wanted.startswith(("./", "../", "/")):
                return repository.fetch(wanted, task.version, task.app_version)[1]
            path = os.path.normpath(os.path.join(parent.directory, wanted))
            is_archive = archives.format_of(path)
            return read_folder(repository.unpacked(path, task.digest) if is_archive else Path(path), host.root)
    except BermError as failure:
        raise BermError(*(replace(each, span=each.span or task.span) for each in failure.diagnostics)) from None
