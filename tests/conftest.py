"""The lab as fixtures. Programs are installed, and servers started, only when a test asks for them."""

import pytest

from tests.lab.aws import run_moto
from tests.lab.cloudformation import run_scripted_moto
from tests.lab.commands import Command
from tests.lab.kubernetes import run_cluster, run_controllers
from tests.lab.postgres import run_postgres
from tests.lab.programs import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def command_env(request, lab):
    """The environment of the runners below. It points at `moto` and `kube` in the tests that use them."""
    env = lab.environment()
    for server in ("moto", "scripted_moto", "kube"):
        if server in request.fixturenames:
            env |= request.getfixturevalue(server).env
    return env


@pytest.fixture
def berm(lab, tmp_path, command_env):
    return Command(lab.program("berm"), tmp_path, command_env)


@pytest.fixture
def tofu(lab, tmp_path, command_env):
    return Command(lab.program("tofu"), tmp_path, command_env)


@pytest.fixture
def terraform(lab, tmp_path, command_env):
    return Command(lab.program("terraform"), tmp_path, command_env)


@pytest.fixture(scope="session")
def moto_server(lab):
    with run_moto(lab) as server:
        yield server


@pytest.fixture
def moto(moto_server):
    """An empty AWS account."""
    moto_server.reset()
    return moto_server


@pytest.fixture(scope="session")
def postgres_server(lab):
    with run_postgres(lab) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    return postgres_server.new_database()


@pytest.fixture(scope="session")
def kube(lab):
    """One cluster for all of a worker's tests: give your objects names of their own."""
    with run_cluster(lab) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kube_controllers(lab, kube):
    with run_controllers(lab, kube):
        yield


@pytest.fixture(scope="session")
def scripted_moto_server(lab):
    with run_scripted_moto(lab) as server:
        yield server


@pytest.fixture
def scripted_moto(scripted_moto_server):
    """An empty AWS account, whose CloudFormation does as `script` says."""
    scripted_moto_server.reset()
    return scripted_moto_server
