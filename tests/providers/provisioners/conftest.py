"""Provisioners driven through their protocol, and a real sshd for them."""

import asyncio
import tempfile
from pathlib import Path

import psutil
import pytest

from berm.providers.provisioners.table import find
from tests.lab.ssh import run_sshd
from tests.providers.conftest import configuration


class Provision:
    def __init__(self, directory, environment):
        self.directory, self.environment = directory, environment
        self.lines = []

    async def __call__(self, name, connection=None, /, **settings):
        """Returns what was printed after the login, if there was one."""
        self.lines.clear()
        provisioner = find(name, self.directory, self.environment)
        block = None if connection is None else configuration(provisioner.connection_schema, connection)
        async with asyncio.timeout(60):
            await provisioner.run(configuration(provisioner.schema, settings), block, self.lines.append)
        return self.lines[self.lines.index("Connected!") + 1 :] if "Connected!" in self.lines else self.lines

    @staticmethod
    async def until(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.02)

    @staticmethod
    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.fixture
def provision(lab, tmp_path):
    return Provision(tmp_path, lab.bare_environment())


@pytest.fixture(scope="session")
def sshd(lab):
    with run_sshd(lab) as server:
        yield server


@pytest.fixture
def remote(sshd):
    """An empty folder in the account's home."""
    folder = Path(tempfile.mkdtemp(dir=sshd.home))
    folder.chmod(0o777)
    return folder
