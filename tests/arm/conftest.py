"""An empty Azure subscription with one resource group, and `berm` pointed at it."""

import os

import pytest

from tests.lab.certificates import Authority
from tests.lab.resource_manager import ResourceManager, bicep_folder


@pytest.fixture
def azure(berm, tmp_path_factory):
    with ResourceManager(Authority(tmp_path_factory.mktemp("authority"))) as server:
        berm.env |= server.env
        yield server


@pytest.fixture
def bicep(lab, berm):
    berm.env["PATH"] = f"{bicep_folder(lab)}{os.pathsep}{berm.env['PATH']}"
