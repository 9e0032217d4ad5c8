"""A test marked `page(NAME, HEADING)` gets a `reader` of those blocks, and fails unless it uses every one."""

import pytest

from tests.docs.manual import blocks_under
from tests.docs.reader import Reader
from tests.lab.certificates import Authority
from tests.lab.kubernetes import run_cluster
from tests.lab.programs import Lab
from tests.lab.resource_manager import ResourceManager, bicep_folder


@pytest.fixture
def reader(request, berm, tmp_path_factory):
    blocks = [block for mark in request.node.iter_markers("page") for block in blocks_under(*mark.args)]
    return Reader(blocks, berm, tmp_path_factory.mktemp("shell"))


@pytest.fixture
def namespace(reader, lab, kube):
    """Makes a namespace whose name no other test has, for a page's `shop`."""
    reader.add_to_path(lab.program("kubectl").parent)
    reader.berm.env |= kube.env
    created = kube.request("POST", "/api/v1/namespaces", {"metadata": {"generateName": "shop-"}})[1]
    return created["metadata"]["name"]


@pytest.fixture
def own_cluster(reader, lab, tmp_path_factory):
    """For a page that installs kinds, which other tests must not meet."""
    reader.add_to_path(lab.program("kubectl").parent)
    with run_cluster(Lab(tmp_path_factory.mktemp("cluster"))) as cluster:
        reader.berm.env |= cluster.env
        yield cluster


@pytest.fixture
def azure(reader, lab, tmp_path_factory):
    reader.add_to_path(bicep_folder(lab))
    with ResourceManager(Authority(tmp_path_factory.mktemp("authority"))) as server:
        reader.berm.env |= server.env
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    result = yield
    if pyfuncitem.get_closest_marker("page"):
        unused = pyfuncitem.funcargs["reader"].unused
        assert not unused, f"Nothing runs {unused}. Use it in this test, or give a reason in tests/docs/excuses.py."
    return result
