"""A package in a repository, as the source of a reconciler. Its revision is the package's version."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from berm.diagnostics import error
from berm.install.cli_config import load_cli_config
from berm.install.session import Session, silent
from berm.reconcile.sources import Checkout
from berm.runbook.packaging import copy_package
from berm.runbook.repository import Repository, is_url


class PackageSource:
    def __init__(self, url: str, name: str, version: str, destination: Path, environment: Mapping[str, str]) -> None:
        """With no `version`, each fetch takes the newest."""
        if not is_url(url):
            raise error("Invalid repository", "A package's repository must be an HTTP or HTTPS address.")
        self._url, self._name, self._version = url, name, version
        self._destination = destination
        self._environment = environment
        self._checkout: Checkout | None = None

    def fetch(self) -> Checkout:
        with Session(load_cli_config(self._environment), silent) as session:
            repository = Repository(self._url, session, self._destination, self._destination / ".berm")
            folder, runbook = repository.fetch(self._name, self._version)
        assert runbook.package
        if self._checkout is None or self._checkout.digest != runbook.package.digest:
            package = copy_package(folder, self._destination)
            self._checkout = Checkout(self._destination, package.version, package.digest)
        return self._checkout
