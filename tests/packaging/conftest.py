"""Berm installed as a user would: built from a copy of the files, into a new environment, with no extras."""

import functools
import os
import shutil
import sys

import pytest

from tests.lab.commands import Command
from tests.lab.git import Repository

NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".terraform", "__pycache__", ".*_cache")


def unhooked_environment():
    """pip needs the machine's own index and certificates, but nothing may lead Python back to the checkout."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_DIR"))}


@pytest.fixture(scope="session")
def checkout(lab, pytestconfig):
    """A repository of the project's files, since the real one may be shallow, absent or behind them."""
    repository = Repository(lab.scratch / "checkout", lab.bare_environment())
    shutil.copytree(pytestconfig.rootpath, repository.path, ignore=NOT_SOURCE, dirs_exist_ok=True)
    # What running the quickstart leaves behind. No package may hold it.
    repository.push({"examples/quickstart/terraform.tfstate.berm/history.1": "", "scratch.txt": ""})
    return repository


@pytest.fixture(scope="session")
def distributions(checkout):
    """The sdist, and the wheel that is built from it."""
    folder = checkout.path.with_name("dist")
    Command(sys.executable, checkout.path, unhooked_environment())("-m", "build", "--no-isolation", "--outdir", folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def install(lab, checkout, distributions):
    """Gives the `berm` of an environment with that Python: from the `wheel`, from `git`, or with `all` extras."""
    requirements = {"wheel": distributions[1], "git": f"git+{checkout.url}", "all": ".[all]"}

    @functools.cache
    def installed(python, way):
        folder = lab.scratch / f"{python} {way}"
        Command(lab.prefix(python) / "bin/python", lab.scratch, unhooked_environment())("-m", "venv", folder)
        pip = Command(folder / "bin/pip", checkout.path, unhooked_environment(), timeout=900)
        # A user has no compiler to hand, so a dependency without a wheel is a failure.
        pip("install", "--no-compile", "--only-binary=:all:", requirements[way])
        return folder / "bin/berm"

    return installed
