"""Where a reconciler's configuration comes from: a directory as it is, or the newest commit of a git ref."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.install import git
from berm.install.files import explaining, publish, staging
from berm.install.module_sources import redact

# Git must neither ask for a password nor wait for ever on a stalled server.
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}


class Checkout(Struct, frozen=True):
    directory: Path
    revision: str = ""
    """Empty where the source has no name for it."""
    digest: str = ""
    """Of the files as they were fetched. Empty for a directory in which its user runs `init`."""


class Source(Protocol):
    def fetch(self) -> Checkout:
        """Returns the same object for as long as the files on disk are the ones that it fetched."""


class LocalSource:
    def __init__(self, directory: Path) -> None:
        self._checkout = Checkout(directory)

    def fetch(self) -> Checkout:
        return self._checkout


class GitSource:
    def __init__(self, url: str, ref: str, path: str, destination: Path, environment: Mapping[str, str]) -> None:
        if os.path.isabs(path) or ".." in Path(path).parts:
            raise error("Invalid path", f'"{path}" must be a folder inside the repository, such as "envs/prod".')
        if scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.*)", url):
            url = f"ssh://{scp[1]}/{scp[2]}"
        elif "://" not in url and os.path.isdir(url):
            url = Path(url).absolute().as_uri()
        self._url = f"{url}{'&' if '?' in url else '?'}ref={quote(ref, safe='')}" if ref else url
        self._path = path
        self._destination = destination
        self._environment = _UNATTENDED | dict(environment)
        self._advertised = ""
        self._checkout: Checkout | None = None

    def fetch(self) -> Checkout:
        try:
            with explaining("Failed to fetch the configuration"):
                return self._fetch()
        except BermError as failure:
            detail = f"{redact(self._url)}: {' '.join(each.detail for each in failure.diagnostics)}"
            raise error("Failed to fetch the configuration", detail) from None

    def _fetch(self) -> Checkout:
        self._destination.mkdir(parents=True, exist_ok=True)
        advertised = git.advertised(self._url, self._destination, self._environment)
        if self._checkout and advertised == self._advertised and self._checkout.directory.is_dir():
            return self._checkout
        self._checkout = None
        with staging(self._destination) as staged:
            commit = git.clone(self._url, staged, self._environment)
            folder = (staged / self._path).resolve()
            if not folder.is_dir() or not folder.is_relative_to(staged.resolve()):
                raise error("No such folder", f'The commit {commit[:12]} has no folder "{self._path}".')
            digest = tree_digest(folder)
            publish(staged, self._destination)
        self._advertised, self._checkout = advertised, Checkout(self._destination / self._path, commit, digest)
        return self._checkout


def tree_digest(folder: Path) -> str:
    digest = sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_symlink() or path.is_file():
            content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
            digest.update(os.fsencode(path.relative_to(folder)) + b"\0" + sha256(content).digest())
    return digest.hexdigest()
