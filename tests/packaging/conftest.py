"""Berm installed as a user would: built from a copy of the files, into a new environment, with no extras."""

import functools
import os
import shutil
import sys
import tomllib

import pytest

from tests.lab.commands import Command
from tests.lab.git import Repository

CACHES = shutil.ignore_patterns(".terraform", "__pycache__")


def unhooked_environment():
    """pip needs the machine's own index and certificates, but nothing may lead Python back to the checkout."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_DIR"))}


@pytest.fixture(scope="session")
def checkout(lab, pytestconfig):
    """A repository of the project's files, since the real one may be shallow, absent or behind them."""
    repository = Repository(lab.scratch / "checkout", lab.bare_environment())
    root = pytestconfig.rootpath
    settings = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["sdist"]
    for name in (*settings["only-include"], ".gitignore", "pyproject.toml", "README.md"):
        copy = functools.partial(shutil.copytree, ignore=CACHES) if (root / name).is_dir() else shutil.copy
        copy(root / name, repository.path / name)
    # What running the quickstart leaves behind, and a stray file. No package may hold them.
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
