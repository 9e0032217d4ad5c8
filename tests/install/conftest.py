"""A user's home and working directory, and servers for them to install from."""

import os
from pathlib import Path

import pytest

from berm.diagnostics import SourceFile, Span
from berm.install import web
from berm.install.cli_config import load_cli_config
from berm.install.installed_modules import InstalledModules
from berm.install.installed_providers import InstalledProviders
from berm.install.layout import LOCK_FILE, installed_executables
from berm.install.module_installer import ModuleInstaller
from berm.install.provider_installer import install_providers
from berm.model.declarations import ModuleRequest
from tests.install.servers import Site
from tests.lab.certificates import Authority

DATA = Path(".terraform")


class Project:
    def __init__(self, root, home, environment):
        root.mkdir()
        self.root, self.home, self.environment = root, home, environment
        self.cache = home / "cache"
        self.lock_file = root / LOCK_FILE
        self.lines = []
        self.warnings = []

    @property
    def config(self):
        return load_cli_config(self.environment)

    @property
    def places(self):
        return self.root, DATA, self.config, self.cache

    def sibling(self, name):
        return Project(self.root.with_name(name), self.home, self.environment)

    def configure(self, text):
        (self.home / ".terraformrc").write_text(text)

    def use_mirror(self, path):
        self.configure(f'provider_installation {{ filesystem_mirror {{ path = "{path}" }} }}')

    def install(self, requirements, **options):
        return install_providers(requirements, *self.places, progress=self.lines.append, **options)

    def providers(self, *state_providers):
        return InstalledProviders(*self.places, state_providers)

    def early(self):
        return installed_executables(self.root / DATA, self.cache, self.root)

    def request(self, source, version="", key="m", caller="."):
        return ModuleRequest(tuple(key.split(".")), source, version, caller, Span(SourceFile("main.tf", "m"), 0, 1))

    def get_all(self, requests, **options):
        installer = ModuleInstaller(*self.places, progress=self.lines.append, **options)
        try:
            return installer.locate(requests)
        finally:
            self.warnings = [warning.summary for warning in installer.finish()]

    def get(self, source, version="", **options):
        """Install one module, and return the text of its main.tf."""
        (directory,) = self.get_all([self.request(source, version)], **options)
        return (self.root / directory / "main.tf").read_text()

    def locate(self, *arguments, **options):
        return InstalledModules(self.root, DATA).locate([self.request(*arguments, **options)])[0]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def project(tmp_path, authority, monkeypatch):
    monkeypatch.setattr(web, "_FIRST_BACKOFF_SECONDS", 0)
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "SSL_CERT_FILE": str(authority.file)}
    return Project(tmp_path / "project", home, environment | {"XDG_DATA_DIRS": str(home / "share")})


@pytest.fixture
def site(authority):
    with Site(authority.server_context()) as server:
        yield server


@pytest.fixture
def other_site(authority):
    with Site(authority.server_context()) as server:
        yield server


@pytest.fixture
def plain_site():
    with Site() as server:
        yield server


@pytest.fixture(params=["tofu", "terraform"])
def peer(request, project):
    """Each peer in the project's directory, with the same home and settings as Berm."""
    command = request.getfixturevalue(request.param).at(project.root)
    command.env = project.environment | {"CHECKPOINT_DISABLE": "1"}
    return command
