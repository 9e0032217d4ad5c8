"""`init`, above all the backend: shared with the peers, and never followed silently."""

import pytest

DATA = 'resource "terraform_data" "a" {}\n'


def backend(settings=""):
    return {"backend.tf": f'terraform {{\n  backend "local" {{\n    {settings}\n  }}\n}}\n'}


def listed(command):
    return command("state", "list", status=None).stdout.split()


@pytest.fixture
def applied(berm):
    berm.write({"main.tf": DATA} | backend('path = "first.tfstate"'))
    berm.init()
    berm.apply()
    return berm


@pytest.mark.parametrize(("first", "second"), [("berm", "tofu"), ("berm", "terraform"), ("tofu", "berm")])
def test_one_tools_init_serves_another(request, first, second):
    first, second = map(request.getfixturevalue, (first, second))
    first.write({"main.tf": DATA, "more.hcl": 'workspace_dir = "spaces"'} | backend('path = "overridden"'))
    first.init("-backend-config=path=kept.tfstate", "-backend-config=more.hcl")
    second.apply()
    second.init()
    assert listed(first) == ["terraform_data.a"]
    assert (first.directory / "kept.tfstate").exists()
    first.write(backend())
    assert "Backend initialization required" in second.plan(status=1).stderr


def test_a_changed_backend_needs_a_decision(applied):
    applied.write(backend('path = "second.tfstate"'))
    assert "Backend initialization required" in applied("state", "list", status=1).stderr
    assert "Backend configuration changed" in applied.init(status=1).stderr
    assert "-force-copy" in applied.init("-migrate-state", status=1).stderr
    applied("init", "-migrate-state", input="what\nyes\n")
    assert listed(applied) == ["terraform_data.a"]
    applied.write(backend('path = "third.tfstate"'))
    applied.init("-reconfigure")
    assert listed(applied) == []
    assert (applied.directory / "second.tfstate").exists()


def test_migration_warns_before_it_overwrites(applied):
    applied.apply("-state=second.tfstate")
    other = (applied.directory / "second.tfstate").read_bytes()
    applied.write(backend('path = "second.tfstate"'))
    assert "would be overwritten" in applied("init", "-migrate-state", input="no\n").stdout
    assert (applied.directory / "second.tfstate").read_bytes() == other


def test_every_workspace_goes_to_a_new_backend_and_back(berm, postgres):
    berm.write(DATA)
    berm.apply()
    berm("workspace", "new", "other")
    berm.apply()
    before = berm.json("state", "pull")
    berm.write({"backend.tf": 'terraform {\n  backend "pg" {}\n}'})
    berm.init("-force-copy", f"-backend-config=conn_str={postgres.url}")
    assert (berm.directory / ".terraform/terraform.tfstate").stat().st_mode & 0o777 == 0o600
    assert not (berm.directory / "terraform.tfstate").exists()
    assert berm("workspace", "list").stdout.split() == ["default", "*", "other"]
    assert "local files" in berm.plan("-state=x", status=1).stderr
    berm.write({"backend.tf": ""})
    berm.init(status=1)
    berm.init("-force-copy")
    after = berm.json("state", "pull")
    assert (after["lineage"], after["resources"]) == (before["lineage"], before["resources"])


def test_variables_in_the_backend_block(berm):
    berm.write(
        {"main.tf": DATA + 'variable "env" {}\nlocals { file = "${var.env}.tfstate" }'} | backend("path = local.file")
    )
    berm.init("-var=env=dev")
    berm.apply("-var=env=dev")
    assert (berm.directory / "dev.tfstate").exists()
    assert "Backend initialization required" in berm.apply("-var=env=prod", status=1).stderr


def test_without_the_backend_there_is_still_validate(berm):
    berm.write({"main.tf": 'terraform {\n  backend "s3" {}\n}\nresource "random_id" "a" { byte_length = 1 }'})
    berm.env["TF_DATA_DIR"] = "data"
    berm.init("-backend=false")
    berm("validate")
    assert (berm.directory / "data/providers").is_dir() and not (berm.directory / ".terraform").exists()
    assert "+ provider registry.opentofu.org/hashicorp/random" in berm("version").stdout
    schemas = berm("providers", "schema", "-json", status=1)
    assert "Backend initialization required" in schemas.stderr


def test_a_bad_backend_leaves_the_record_alone(applied):
    applied.write(backend('pth = "x"'))
    assert 'Did you mean "path"?' in applied.init("-reconfigure", status=1).stderr
    applied.write(backend('path = "first.tfstate"'))
    assert listed(applied) == ["terraform_data.a"]


def test_from_module(berm):
    berm.write({"template/main.tf": 'module "m" { source = "./m" }', "template/m/main.tf": DATA, "new/.keep": ""})
    new = berm.at("new")
    assert "- m in m" in new.init("-from-module=../template").stdout
    assert new.json("modules", "-json")["modules"] == [{"key": "m", "source": "./m", "version": ""}]
    assert "must be empty" in new.init("-from-module=../template", status=1).stderr


def test_a_read_only_lock_file_and_a_plugin_directory(berm, lab):
    berm.write('resource "random_id" "a" { byte_length = 1 }')
    assert "read-only" in berm.init("-lockfile=readonly", status=1).stderr
    berm("providers", "lock", f"-fs-mirror={lab.mirror}")
    berm.init("-lockfile=readonly", f"-plugin-dir={lab.mirror}")
    schemas = berm.json("providers", "schema", "-json")["provider_schemas"]
    assert "random_id" in schemas["registry.opentofu.org/hashicorp/random"]["resource_schemas"]
    assert "└── provider[registry.opentofu.org/hashicorp/random]" in berm("providers").stdout


def test_another_name_for_the_same_file_is_no_migration(berm):
    berm.write(DATA)
    berm.apply()
    berm.write(backend(f'path = "../{berm.directory.name}/terraform.tfstate"'))
    berm.init()
    assert listed(berm) == ["terraform_data.a"]


def test_a_remote_backend_is_shared_with_tofu(berm, tofu, postgres):
    berm.write({"main.tf": DATA, "backend.tf": f'terraform {{\n  backend "pg" {{ conn_str = "{postgres.url}" }}\n}}'})
    berm.init()
    berm.apply()
    assert listed(tofu) == ["terraform_data.a"]
    berm.write({"backend.tf": 'terraform {\n  backend "pg" {}\n}'})
    setting = f"-backend-config=conn_str={postgres.url}"
    berm.init(setting)
    tofu.init(setting)
    assert listed(berm) == ["terraform_data.a"]
    berm.init(setting)
    assert listed(berm) == listed(tofu) == ["terraform_data.a"]


@pytest.mark.parametrize(("first", "second"), [("berm", "terraform"), ("terraform", "berm"), ("tofu", "berm")])
def test_a_partial_s3_backend_is_shared(request, moto, first, second):
    first, second = map(request.getfixturevalue, (first, second))
    moto.client("s3").create_bucket(Bucket="states")
    settings = f'use_path_style = true\nuse_lockfile = true\nendpoints = {{ s3 = "{moto.url}" }}'
    first.write({"main.tf": DATA, "backend.tf": f'terraform {{\nbackend "s3" {{\n{settings}\n}}\n}}'})
    rest = ("-backend-config=bucket=states", "-backend-config=key=app", "-backend-config=encrypt=false")
    first.init(*rest)
    if second.name != "berm":
        second.init(*rest)
    second.apply()
    assert listed(first) == ["terraform_data.a"]
