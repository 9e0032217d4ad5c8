import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(berm):
    """Copies an example to a directory named `app`, and returns Berm there."""

    def copy(name):
        shutil.copytree(EXAMPLES / name, berm.directory / "app")
        return berm.at("app")

    return copy


@pytest.fixture
def stacks(scripted_moto):
    """Each stack that is not deleted, by name."""
    client = scripted_moto.client("cloudformation")
    return lambda: {each["StackName"]: each for each in client.describe_stacks()["Stacks"]}
