"""Python stacks through the real command, beside their HCL twins and OpenTofu."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from berm.testing.stacks import assert_passes, assert_resource, offline_plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "python" / "stack.py"
TYPED = """\
from berm.authoring import Module, Stack
from berm_providers import random, terraform, tls

stack = Stack()
pet = random.Pet(stack, "name", length=3, lifecycle={"ignore_changes": ["length"]})
tls.CertRequest(stack, "host", private_key_pem=pet.id, subject={"common_name": f"{pet.id}.example"})
child = Module(stack, "child", source="./child", given=pet.id)
terraform.Data(stack, "last", input=child.back, depends_on=[pet])
"""
TWIN = """
resource "random_pet" "name" { length = 3 }
resource "tls_cert_request" "host" {
  private_key_pem = random_pet.name.id
  subject { common_name = "${random_pet.name.id}.example" }
}
module "child" {
  source = "./child"
  given  = random_pet.name.id
}
resource "terraform_data" "last" { input = module.child.back }
"""
CHILD = {"child/main.tf": 'variable "given" {}\noutput "back" { value = var.given }'}
PLAIN = """\
from berm.authoring import Resource, Stack
from parts import make

stack = Stack()
make(stack)
"""
PARTS = (
    'from berm.authoring import Resource\n\ndef make(scope):\n    made = Resource(scope, "terraform_data", "a", {})\n'
)


def mypy(directory):
    return subprocess.run(
        [sys.executable, "-m", "mypy", "stack.py"], cwd=directory, capture_output=True, text=True
    ).stdout


def test_a_typed_stack_plans_like_its_twin_and_mypy_checks_it(berm):
    python, twin = berm.at("python"), berm.at("twin")
    python.write({"stack.py": TYPED, **CHILD})
    twin.write({"main.tf": TWIN, **CHILD})
    assert "berm synth -bindings" in python.plan(status=1).stderr
    python("synth", "-bindings")
    python.init()
    twin.init()
    assert python.plan_json()["resource_changes"] == twin.plan_json()["resource_changes"]

    assert "Success" in mypy(python.directory)
    python.write(
        {"stack.py": TYPED.replace("length=", "lenght=").replace("common_name", "cn").replace("{pet.id}", "{pet.di}")}
    )
    complaints = mypy(python.directory)
    assert [name for name in ('"lenght"', "stack.py:6", '"di"') if name not in complaints] == []


def test_the_synthesized_file_plans_no_change_in_opentofu(berm, tofu, moto):
    shutil.copy(EXAMPLE, berm.directory)
    berm.init()
    berm.apply()
    berm.apply()  # moto drops the tags given when a bucket is created.
    assert moto.client("s3").get_bucket_versioning(Bucket="reports-dev")["Status"] == "Enabled"
    berm("synth", "-out=main.tf")
    assert "Both a Python stack and .tf files" in berm.plan(status=1).stderr
    tofu("fmt", "-check")
    tofu.plan("-detailed-exitcode")


def test_plans_and_errors_give_the_call_chain(berm):
    berm.write({"stack.py": PLAIN, "parts.py": PARTS.format("input=1")})
    assert "(at parts.py:4, stack.py:5)" in berm.plan("-out=saved").stdout

    berm.write({"parts.py": PARTS.format("inptu=1")})
    stderr = berm.plan(status=1).stderr
    assert "declared at parts.py:4, stack.py:5" in stderr
    assert 'Did you mean "input"?' in stderr

    berm.write({"parts.py": PARTS.format("input=1") + "    if made.id:\n        pass\n"})
    stderr = berm.plan(status=1).stderr
    assert "on parts.py line 5" in stderr
    assert "terraform_data.a.id is not known while Python runs" in stderr
    assert "called from stack.py:5" in stderr

    assert "1 added" in berm.apply("saved").stdout


@pytest.mark.parametrize(("text", "said"), [("x = (", "SyntaxError"), ("", "exactly one"), ("exit(3)", "SystemExit")])
def test_a_broken_stack_is_a_clear_error(berm, text, said):
    berm.write({"stack.py": text})
    assert said in berm.plan(status=1).stderr


def test_a_stack_is_a_module_source(berm):
    stack = 'from berm.authoring import Stack\nstack = Stack()\nstack.output("back", f"<{stack.variable(\'given\')}>")'
    main = 'module "m" {\n source = "./m"\n given = "x"\n}\noutput "o" { value = module.m.back }'
    berm.write({"main.tf": main, "m/stack.py": "\ufeff" + stack.replace("\n", "\r\n")})
    berm.apply()
    assert berm.outputs() == {"o": "<x>"}


def test_a_moved_resource_is_kept(berm):
    berm.write({"stack.py": PLAIN, "parts.py": PARTS.format("input=1")})
    berm.apply()
    berm.write(
        {"parts.py": PARTS.format("input=1").replace('"a"', '"b"') + '    scope.moved("terraform_data.a", made)'}
    )
    assert "0 added, 0 changed, 0 destroyed" in berm.apply().stdout


OWN_FILES = """\
import glob, sys
sys.path.append("../" + open("library").read())
import shared
from berm.authoring import Stack
from parts import names

stack = Stack()
stack.output("seen", [names.NAME, shared.NAME, *glob.glob("*.txt")])
"""


def test_each_stack_sees_its_own_files_and_imports(berm):
    for name in "ab":
        files = {"stack.py": OWN_FILES, "parts/names.py": f"NAME = {name!r}", f"{name}.txt": "", "library": name * 2}
        berm.write({f"{name}/{file}": text for file, text in files.items()})
        call = f'module "{name}" {{ source = "./{name}" }}\noutput "{name}" {{ value = module.{name}.seen }}'
        berm.write({f"{name}.tf": call, f"{name * 2}/shared.py": f"NAME = {name * 2!r}"})
    berm.apply()
    assert berm.outputs() == {"a": ["a", "aa", "a.txt"], "b": ["b", "bb", "b.txt"]}


POLICY = """\
import berm

def policy_no_production(plan):
    for change in plan.changes:
        if berm.to_python(change.after)["input"] == "production":
            yield change, "Not in production."
"""


def test_a_policy_blocks_an_apply_and_a_plan_saved_before_it(berm):
    berm.write('variable "stage" {}\nresource "terraform_data" "a" { input = var.stage }')
    berm.plan("-var=stage=production", "-out=saved")
    berm.write({"berm.toml": 'policies = ["rules.py"]', "rules.py": POLICY})
    for arguments in ("-var=stage=production", "saved"):
        stderr = berm.apply(arguments, status=1).stderr
        assert "Blocked by policy_no_production" in stderr
        assert "main.tf line 2" in stderr
    berm.write({"rules.py": "def policy_broken(plan):\n    1 / 0\n"})
    assert "ZeroDivisionError" in berm.apply("-var=stage=test", status=1).stderr
    berm.write({"rules.py": "def policy_listing(plan):\n    yield plan.changes[0], [1, 2]\n"})
    assert "[1, 2]" in berm.apply("-var=stage=test", status=1).stderr
    assert not (berm.directory / "terraform.tfstate").exists()
    berm.write({"rules.py": POLICY})
    assert "1 added" in berm.apply("-var=stage=test").stdout


def test_a_plan_needs_no_cloud(berm, monkeypatch):
    shutil.copy(EXAMPLE, berm.directory)
    berm.init()
    for name, value in berm.env.items():
        monkeypatch.setenv(name, value)
    plan = offline_plan(berm.directory, {"stage": "test"})
    assert_resource(plan, "aws_s3_bucket", bucket="reports-test", tags={"Team": "data"}, arn=None)
    assert_resource(plan, "aws_s3_bucket_versioning", versioning_configuration={"status": "Enabled"})
    assert_passes(plan, lambda plan: None)
    with pytest.raises(AssertionError, match="Too many"):
        assert_passes(plan, lambda plan: ["Too many."] * (len(plan.changes) > 3))


def test_objects_are_adopted_and_let_go(berm):
    start = "from berm.authoring import Resource, Stack\nstack = Stack()\n"
    berm.write({"stack.py": start + 'stack.import_(Resource(stack, "terraform_data", "a"), "found")'})
    assert "1 imported, 0 added" in berm.apply().stdout
    assert berm.state()["resources"][0]["instances"][0]["attributes"]["id"] == "found"
    berm.write({"stack.py": start + 'stack.removed("terraform_data.a")'})
    assert [each["change"]["actions"] for each in berm.plan_json()["resource_changes"]] == [["forget"]]


def test_a_main_guard_does_not_plan_to_delete_everything(berm):
    guarded = PLAIN.replace("make(stack)", "if __name__ == '__main__':\n    make(stack)")
    berm.write({"stack.py": guarded, "parts.py": PARTS.format("")})
    assert "does not run" in berm.plan(status=1).stderr
