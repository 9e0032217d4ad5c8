"""State surgery and named workspaces, on states that OpenTofu wrote."""

import json

import pytest

from tests.lab.commands import Command

FILES = {
    "main.tf": """
        resource "terraform_data" "one" {}
        resource "terraform_data" "many" { count = 2 }
        module "m" { source = "./m" }
        module "each" {
          source   = "./m"
          for_each = toset(["a", "b"])
        }
    """,
    "m/main.tf": 'resource "terraform_data" "inner" {}',
}


@pytest.fixture(scope="module")
def stored(lab, tmp_path_factory):
    tofu = Command(lab.program("tofu"), tmp_path_factory.mktemp("stored"), lab.environment())
    tofu.write(FILES)
    tofu.init()
    tofu.apply()
    return (tofu.directory / "terraform.tfstate").read_text()


@pytest.fixture(autouse=True)
def with_state(berm, stored):
    berm.write({"terraform.tfstate": stored})


def objects(state):
    return {
        (resource.get("module"), resource["name"], instance.get("index_key"), instance.get("status")): instance[
            "attributes"
        ]["id"]
        for resource in state["resources"]
        for instance in resource["instances"]
    }


@pytest.mark.parametrize(
    "words",
    [
        "state mv terraform_data.one terraform_data.renamed",
        "state mv terraform_data.many module.new.terraform_data.many",
        "state mv terraform_data.many[1] terraform_data.single",
        "state mv terraform_data.one terraform_data.many[2]",
        'state mv module.m module.each["c"]',
        'state mv module.each["a"] module.m.module.deep',
        "state mv terraform_data.one terraform_data.many[0]",
        "state mv terraform_data.one terraform_data.one",
        "state mv terraform_data.one null_resource.one",
        'state mv module.m module.each["a"]',
        "state mv terraform_data.absent terraform_data.b",
        "state mv -dry-run terraform_data.one terraform_data.b",
        "state rm terraform_data.many[0] module.each",
        "state rm terraform_data.absent",
        "taint terraform_data.many[1]",
        "taint terraform_data.many",
        "taint -allow-missing terraform_data.absent",
        "untaint terraform_data.one",
    ],
)
def test_edits_match_tofus(berm, tofu, stored, words):
    peer = tofu.at("peer")
    peer.write({"terraform.tfstate": stored})
    berm(*words.split(), status=peer(*words.split(), status=None).returncode)
    assert objects(berm.state()) == objects(peer.state())


def test_listing_matches_tofus(berm, tofu):
    for words in ([], ["module.each"], ["terraform_data.many", "module.m"]):
        assert berm("state", "list", *words).stdout == tofu("state", "list", *words).stdout
    assert 'Did you mean "terraform_data.one"?' in berm("state", "list", "terraform_data.on", status=1).stderr


def test_moving_to_another_state(berm):
    berm("state", "mv", "-state-out=other.tfstate", "module.each", "module.moved")
    assert "module.each" not in berm("state", "list").stdout
    expected = [f'module.moved["{key}"].terraform_data.inner' for key in "ab"]
    assert berm("state", "list", "-state=other.tfstate").stdout.split() == expected


def test_pull_and_push(berm):
    pulled = berm("state", "pull").stdout
    berm("state", "rm", "module.m")
    assert "-force" in berm("state", "push", "-", input=pulled, status=1).stderr
    berm("state", "push", "-force", "-", input=pulled)
    assert objects(berm.state()) == objects(json.loads(pulled))


def test_replace_provider(berm):
    words = ("state", "replace-provider", "terraform.io/builtin/terraform", "example.com/acme/terraform")
    berm(*words, input="no\n", status=1)
    assert "for 5 resources" in berm(*words, input="yes\n").stdout
    assert {each["provider"] for each in berm.state()["resources"]} == {'provider["example.com/acme/terraform"]'}


def test_encrypt_and_decrypt(berm, stored):
    assert "Back up this key" in berm("state", "encrypt").stdout
    assert "encrypted_data" in berm.state()
    assert objects(berm.json("state", "pull")) == objects(json.loads(stored))
    berm("state", "decrypt")
    assert objects(berm.state()) == objects(json.loads(stored))


def test_workspaces_are_shared_with_tofu(berm, tofu):
    berm("workspace", "new", "-state=terraform.tfstate", "copy")
    assert tofu("workspace", "show").stdout == "copy\n"
    assert "terraform_data.one" in tofu("state", "list").stdout
    tofu("workspace", "new", "empty")
    berm("workspace", "select", "-or-create", "third")
    assert berm("workspace", "list").stdout == tofu("workspace", "list", "-no-color").stdout
    assert berm("workspace", "show", env={"TF_WORKSPACE": "copy"}).stdout == "copy\n"
    for words, message in {
        "new copy": "already exists",
        "new a/b": "Invalid workspace name",
        "select cpy": 'Did you mean "copy"?',
        "delete third": "in use",
        "delete copy": "not empty",
    }.items():
        assert message in berm("workspace", *words.split(), status=1).stderr
    assert "TF_WORKSPACE" in berm("workspace", "select", "copy", env={"TF_WORKSPACE": "empty"}, status=1).stderr
    berm("workspace", "delete", "empty")
    berm("workspace", "delete", "-force", "copy")
    assert berm("workspace", "list").stdout.split() == ["default", "*", "third"]
