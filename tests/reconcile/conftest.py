import json

import pytest

from tests.lab.git import Repository


@pytest.fixture
def repository(tmp_path_factory, command_env):
    return Repository(tmp_path_factory.mktemp("git") / "repository", command_env)


@pytest.fixture
def once(berm):
    """Runs one round, and gives the line that tells its outcome."""

    def run(*arguments, status=0):
        output = berm("reconcile", "-once", "-json", *arguments, status=status).stdout
        return json.loads(output.splitlines()[-1])

    return run
