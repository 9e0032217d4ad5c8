"""The packages hold what they should, and an installed Berm does its main job away from the checkout."""

import re
import shutil
import tarfile
import zipfile

import pytest

from tests.lab.commands import Command

GUARDED_FILE = """
variable "text" {}
resource "random_id" "name" { byte_length = 4 }
resource "local_file" "page" {
  filename = "page.txt"
  content  = var.text
}
resource "terraform_data" "check" {
  input = local_file.page.content
  lifecycle {
    postcondition {
      condition     = can(regex("^go+d$", self.output))
      error_message = "The page is bad."
    }
  }
}
"""
OBJECT = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}'
PLANS = """
apiVersion: berm.dev/v1
tasks: [{name: a, kind: Command, spec: {command: [echo, "{{ .PlanName }}"]}}]
plans: {a: {phases: [{name: a, steps: [{name: a, tasks: [a]}]}]}}
"""
SSH = """
resource "terraform_data" "a" {
  connection { host = "127.0.0.1" }
  provisioner "remote-exec" { inline = ["true"] }
}
"""
ARM = '{"$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#", "resources": []}'
QUEUE = {"template.yaml": "Resources:\n  A:\n    Type: AWS::SQS::Queue\n"}
CHART = "apiVersion: v2\nname: a\nversion: 1.0.0\n"


def backend(name, **settings):
    lines = "".join(f'{key} = "{value}"\n' for key, value in settings.items())
    return f'terraform {{\nbackend "{name}" {{\n{lines}}}\n}}\n'


def key_provider(name, *lines):
    settings = "\n".join(lines)
    method = f'method "aes_gcm" "a" {{ keys = key_provider.{name}.a }}\nstate {{ method = method.aes_gcm.a }}'
    return f'terraform {{\nencryption {{\nkey_provider "{name}" "a" {{\n{settings}\n}}\n{method}\n}}\n}}\n'


AWS_KMS = key_provider("aws_kms", 'kms_key_id = "a"', 'region = "us-east-1"', 'key_spec = "AES_256"')
GCP_KEY = 'kms_encryption_key = "projects/a/locations/a/keyRings/a/cryptoKeys/a"'
VAULT = key_provider("azure_vault", 'vault_uri = "https://127.0.0.1:9"', 'vault_key_name = "a"', "key_length = 32")
APPLY = "apply -auto-approve"
MISSING = {
    "s3 backend, with no keys": (backend("s3", bucket="a", key="a", region="us-east-1"), "init", "aws"),
    "pg backend": (backend("pg", conn_str="postgres://127.0.0.1:9/a"), "init", "pg"),
    "gcs backend": (backend("gcs", bucket="a"), "init", "gcp"),
    "azurerm backend": (backend("azurerm", storage_account_name="a", container_name="a", key="a"), "init", "azure"),
    "aws_kms": (AWS_KMS, APPLY, "aws"),
    "gcp_kms": (key_provider("gcp_kms", GCP_KEY, "key_length = 32"), APPLY, "gcp"),
    "azure_vault": (VAULT, APPLY, "azure"),
    "module in s3": ('module "a" { source = "s3::https://127.0.0.1:9/a/a.zip" }', "init", "aws"),
    "module in git": ('module "a" { source = "git::file:///nowhere" }', "init", "git"),
    "remote-exec": (SSH, "plan", "ssh"),
    "cloudformation": (QUEUE, "plan", "cloudformation"),
    "cloudformation, validated": (QUEUE, "validate", "cloudformation"),
    "arm": ({"azuredeploy.json": ARM}, "plan -var=stack_resource_group=a -var=stack_subscription_id=a", "azure"),
    "bicep": ({"main.bicep": ""}, "validate", "bicep"),
    "jsonnet": ({"main.jsonnet": OBJECT}, "synth", "jsonnet"),
    "helm": ({"Chart.yaml": CHART, "templates/a.yaml": OBJECT}, "synth", "helm"),
    "kustomize": ({"kustomization.yaml": "resources: [a.json]", "a.json": OBJECT}, "synth", "kustomize"),
    "day-2 templates": ({"berm.plans.yaml": PLANS}, "run a -auto-approve", "plans"),
}


def test_the_packages_hold_the_source_and_nothing_else(checkout, distributions):
    tracked = set(checkout.git("ls-files").splitlines()) - {"scratch.txt"}
    with tarfile.open(distributions[0]) as sdist, zipfile.ZipFile(distributions[1]) as wheel:
        assert {name.partition("/")[2] for name in sdist.getnames()} == tracked | {"PKG-INFO"}
        packaged = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    assert packaged == {name for name in tracked if name.startswith("src/")}


@pytest.mark.parametrize("way", ["wheel", "git"])
@pytest.mark.parametrize("python", ["python-oldest", "python-newest"])
def test_an_installed_berm_does_its_main_job(install, checkout, lab, tmp_path, python, way):
    berm = Command(install(python, way), tmp_path, lab.environment() | {"BERM_CACHE_DIR": str(tmp_path / "cache")})
    shutil.copytree(checkout.path / "examples/quickstart", tmp_path / "quickstart", ignore=_state)
    quickstart = berm.at("quickstart")
    quickstart.apply()
    assert quickstart.outputs() == {"addresses": {"api": "10.0.0.10:8080", "web": "10.0.0.11:3000"}}

    berm.write(GUARDED_FILE)
    berm.env["BERM_PASSPHRASE"] = "sixteen characters or more"
    berm.init()
    berm.apply("-var=text=good")
    berm.plan("-var=text=bad", "-out=saved.plan")
    assert "local_file.page" in berm("show", "-html", "saved.plan").stdout.partition("</style>")[2]
    failed = berm.apply("saved.plan", status=1)
    assert "restored local_file.page" in failed.stdout + failed.stderr
    assert (tmp_path / "page.txt").read_text() == "good"
    assert berm.plan("-var=text=good", "-detailed-exitcode").stderr == ""


def test_every_extra_installs_on_the_newest_python(install, checkout, lab):
    berm = Command(install("python-newest", "all"), checkout.path / "examples/sam", lab.environment())
    assert "AWS::Lambda::Function" in berm("synth", env={"AWS_REGION": "us-east-1"}).stdout


def test_what_is_missing_is_named(install, lab, tmp_path, subtests):
    """One test, so that one worker installs for all the cases."""
    # Should a library stop being optional, whatever it sends ends at a closed port of this machine.
    nowhere = dict.fromkeys(("AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9")
    program = install("python-oldest", "wheel")
    bare = Command(program, tmp_path, lab.environment() | nowhere | {"PATH": str(program.parent)})
    for feature, (files, command, wanted) in MISSING.items():
        with subtests.test(feature):
            berm = bare.at(feature)
            berm.write(files)
            said = berm(*command.split(), "-no-color", status=1).stderr
            assert said.count("Error: ") == 1, said
            advice = said.rstrip().rpartition("\n\n")[2]
            assert re.search(rf"\b{wanted}\b", advice) and re.search("(?i)install|PATH", advice), said


def _state(folder, names):
    return [name for name in names if name.startswith("terraform.tfstate")]
