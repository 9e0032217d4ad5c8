"""Each peer takes over what Berm installed, and Berm takes over what each peer installed."""

import json
import shutil

import pytest

from berm.diagnostics import BermError
from berm.install.lock_file import read_locks
from berm.install.provider_commands import mirror_providers
from berm.model.addresses import OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, ProviderSource
from tests.install.servers import zipped

CONSTRAINTS = ">=1, ~> 3, != 3.0.1, <10.0, >= 1.0.0"


def requiring(source, constraints):
    return f'terraform {{\n required_providers {{\n p = {{ source = "{source}", version = "{constraints}" }}\n}}\n}}\n'


def without_header(path):
    return path.read_text().partition("\n\n")[2]


def start_afresh(project):
    shutil.rmtree(project.root / ".terraform")
    project.lock_file.unlink(missing_ok=True)


def test_a_real_provider_from_a_mirror(project, peer, lab):
    source = ProviderSource(OPENTOFU_REGISTRY if peer.name == "tofu" else TERRAFORM_REGISTRY, "hashicorp", "null")
    project.use_mirror(lab.mirror)
    peer.write(requiring("hashicorp/null", CONSTRAINTS))
    peer.init()
    theirs = without_header(project.lock_file)
    providers = project.providers()
    assert providers.default_registry == source.hostname
    assert providers.executable(source).samefile(lab.provider("null"))
    assert project.install({source: [CONSTRAINTS]}).lock_file == "unchanged"
    start_afresh(project)
    project.install({source: [CONSTRAINTS]})
    assert without_header(project.lock_file) == theirs
    assert str(source) in peer.json("providers", "schema", "-json")["provider_schemas"]


def test_a_signed_provider_from_a_registry(project, peer, site):
    source = site.publish_provider("tool", "3.0.0", "3.1.0", "4.0.0")
    project.environment["TF_PLUGIN_CACHE_DIR"] = peer.env["TF_PLUGIN_CACHE_DIR"] = str(project.home)
    peer.write(requiring(source, CONSTRAINTS))
    peer.init()
    theirs = without_header(project.lock_file)
    start_afresh(project)
    project.install({source: [CONSTRAINTS]})
    assert without_header(project.lock_file) == theirs
    ours, downloads = project.lock_file.read_bytes(), site.count(".zip")
    peer.init()
    assert (project.lock_file.read_bytes(), site.count(".zip")) == (ours, downloads)


def test_a_mirror_written_by_berm(project, peer, site):
    source = ProviderSource("example.com", "acme", site.publish_provider("tool", "3.0.0").type)
    project.configure(f'host "example.com" {{ services = {{ "providers.v1" = "{site.url}/providers/" }} }}')
    mirror = project.home / "mirror"
    mirror_providers({source: []}, project.root, project.config, mirror)
    for path in mirror.glob("*/*/*/*"):
        content_type = "application/json" if path.suffix == ".json" else "application/zip"
        site.routes[f"/m/{path.relative_to(mirror)}"] = (200, {"Content-Type": content_type}, path.read_bytes())
    project.configure(f'provider_installation {{ network_mirror {{ url = "{site.url}/m/" }} }}')
    peer.write(requiring(source, "3.0.0"))
    assert "verified checksum" in peer.init().stdout
    assert str(read_locks(project.root)[source].version) == "3.0.0"


def test_modules(project, peer, site):
    registry = site.publish_module("vpc", "1.0.0", "2.0.0")
    site.routes["/m.zip"] = zipped({"a/main.tf": ""})
    calls = {
        "local": ("./x/../local/", ""),
        "registry": (registry, "~> 1"),
        "inner": (f"{registry}//inner", "1.0.0"),
        "archive": (f"{site.url}/m.zip//a?x=1", ""),
        "absolute": (str(project.root / "local"), ""),
    }
    blocks = {
        name: {"source": source} | ({"version": version} if version else {})
        for name, (source, version) in calls.items()
    }
    peer.write({"main.tf.json": json.dumps({"module": blocks}), "local/main.tf": ""})
    manifest = project.root / ".terraform/modules/modules.json"
    peer.init()
    theirs = {record["Key"]: record for record in json.loads(manifest.read_text())["Modules"]}
    for name, call in calls.items():
        assert project.locate(*call, key=name) == theirs[name]["Dir"]
    start_afresh(project)
    project.get_all([project.request(*call, key=name) for name, call in calls.items()])
    assert {record["Key"]: record for record in json.loads(manifest.read_text())["Modules"]} == theirs
    site.stop()
    peer.plan()


@pytest.mark.parametrize("peer", ["tofu"], indirect=True)
def test_a_provider_from_an_oci_mirror(project, peer, site):
    source = site.publish_provider_to_oci("tool", "3.0.0", "3.1.0", "4.0.0")
    mirror = (
        'provider_installation {\n oci_mirror {\n repository_template = "%s"\n include = ["example.test/*/*"]\n}\n}'
    )
    project.configure(mirror % (site.host + "/${namespace}/${type}"))
    peer.write(requiring(source, CONSTRAINTS))
    peer.init()
    theirs = without_header(project.lock_file)
    start_afresh(project)
    assert project.install({source: [CONSTRAINTS]}).versions == {source: "3.1.0"}
    assert without_header(project.lock_file) == theirs
    start_afresh(project)
    project.configure(mirror % (site.host + "/acme/${type}"))
    with pytest.raises(BermError, match="Invalid repository_template"):
        project.install({source: []})
