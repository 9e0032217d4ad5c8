"""A saved plan does what it showed, or nothing."""

import pytest

from berm.version import VERSION

MAIN = """
variable "text" { default = "one" }
module "m" {
  source = "./m"
  text   = var.text
}
output "o" { value = module.m.o }
"""
CHILD = """
variable "text" {}
resource "terraform_data" "a" { input = var.text }
output "o" { value = terraform_data.a.output }
"""


@pytest.fixture
def planned(berm):
    berm.write({"main.tf": MAIN, "m/main.tf": CHILD})
    berm.shown = berm.plan("-out=plan", "-var=text=saved").stdout
    return berm


def test_it_carries_its_configuration_and_variables(planned):
    assert (planned.directory / "plan").stat().st_mode & 0o777 == 0o600
    planned.write({"m/main.tf": "", "terraform.tfvars": 'text = "later"'})
    assert planned("show", "plan").stdout in planned.shown
    assert planned.json("show", "-json", "plan")["variables"] == {"text": {"value": "saved"}}
    assert "Can't change variable" in planned("apply", "-var=text=other", "plan", status=1).stderr
    assert "Can't change a saved plan" in planned("apply", "-destroy", "plan", status=1).stderr
    planned("apply", "-var=text=saved", "plan")
    assert planned.outputs() == {"o": "saved"}
    assert "Saved plan is stale" in planned("apply", "plan", status=1).stderr


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda data: data[:-20], "damaged or cut short"),
        (lambda data: data.replace(b"saved", b"other"), "damaged or cut short"),
        (lambda data: data.replace(VERSION.encode(), b"9.9.9", 1), "saved by Berm 9.9.9"),
        (lambda data: b"", "not a saved plan"),
    ],
)
def test_a_file_that_is_not_intact(planned, alter, message):
    path = planned.directory / "plan"
    path.write_bytes(alter(path.read_bytes()))
    assert message in planned("apply", "plan", status=1).stderr
    assert not (planned.directory / "terraform.tfstate").exists()


def test_a_peers_plan(berm, tofu):
    berm.write('resource "terraform_data" "a" {}')
    tofu.plan("-out=plan")
    assert "saved by Terraform or OpenTofu" in berm("apply", "plan", status=1).stderr


def test_it_belongs_to_one_state(planned):
    assert "another workspace" in planned("apply", "plan", env={"TF_WORKSPACE": "other"}, status=1).stderr
    assert "another backend" in planned("apply", "-state=other", "plan", status=1).stderr


def test_it_belongs_to_its_providers(berm):
    berm.write('resource "random_id" "a" { byte_length = 1 }')
    berm.init()
    berm.plan("-out=plan")
    lock = berm.directory / ".terraform.lock.hcl"
    lock.write_text(lock.read_text().replace('"h1:', '"h1:x'))
    assert "no longer selects that package" in berm("apply", "plan", status=1).stderr


def test_an_errored_plan_can_be_shown_but_not_applied(berm):
    berm.write("""
        resource "terraform_data" "a" { input = "x" }
        resource "terraform_data" "b" {
          lifecycle {
            precondition {
              condition     = terraform_data.a.input == "y"
              error_message = "No."
            }
          }
        }
    """)
    berm.plan("-out=plan", status=1)
    assert berm.json("show", "-json", "plan")["errored"] is True
    assert "Cannot apply incomplete plan" in berm("apply", "plan", status=1).stderr


def test_ephemeral_variables_are_not_saved(berm):
    berm.write('variable "token" { ephemeral = true }\nresource "terraform_data" "a" {}')
    berm.plan("-out=plan", "-var=token=hunter2")
    assert b"hunter2" not in (berm.directory / "plan").read_bytes()
    assert "token" in berm("apply", "-input=false", "plan", status=1).stderr
    berm("apply", "-var=token=other", "plan")


def test_a_key_covers_the_plan(berm):
    berm.env["BERM_PASSPHRASE"] = "sixteen letters or more"
    berm.write('resource "terraform_data" "a" { input = "hunter2" }')
    berm.plan("-out=plan")
    assert b"hunter2" not in (berm.directory / "plan").read_bytes()
    berm("apply", "plan", env={"BERM_PASSPHRASE": "another long passphrase"}, status=1)
    assert "hunter2" in berm("show", "plan").stdout
    berm("apply", "plan")
    assert "hunter2" in berm("show", "terraform.tfstate").stdout
