"""`berm test` as a user runs it, and beside both peers."""

import json
import os
import signal
from xml.etree import ElementTree

import pytest

MODULE = """
variable "size" {
  type    = number
  default = 1
  validation {
    condition     = var.size > 0
    error_message = "Too small."
  }
}
variable "name" { default = "none" }
locals { label = "${var.name}-${var.size}" }
resource "terraform_data" "a" {
  input = local.label
  lifecycle {
    postcondition {
      condition     = var.size != 7
      error_message = "Unlucky."
    }
  }
}
resource "random_pet" "p" { prefix = var.name }
module "child" { source = "./child" }
check "size" {
  assert {
    condition     = var.size < 10
    error_message = "Too large."
  }
}
output "label" { value = terraform_data.a.output }
output "child" { value = module.child.answer }
"""
FILES = {"main.tf": MODULE, "child/main.tf": 'output "answer" { value = uuid() == "" ? "never" : "real" }'}


def run(name, *lines, holds=None):
    check = [f'assert {{\ncondition = {holds}\nerror_message = "Not so."\n}}'] if holds else []
    return "\n".join([f'run "{name}" {{', *lines, *check, "}\n"])


def override(kind, target, values):
    return f"override_{kind} {{\ntarget = {target}\n{'outputs' if kind == 'module' else 'values'} = {values}\n}}\n"


PLAN = "command = plan"
SHARED = {
    "a.tftest.hcl": 'variables { name = "file" }\n'
    + run("setup", 'module { source = "./child" }')
    + run("first", holds='output.label == "file-2"')
    + run("false", PLAN, holds='local.label == "other"')
    + run("chained", "variables { name = run.setup.answer }", holds='random_pet.p.prefix == "real"')
    + run("invalid", PLAN, "variables { size = 0 }", "expect_failures = [var.size]")
    + run("checked", "variables { size = 11 }", "expect_failures = [check.size]")
    + run("unlucky", PLAN, "variables { size = 7 }", "expect_failures = [terraform_data.a]")
    + run("unmet", PLAN, "expect_failures = [var.size]")
    + run("skipped"),
    "tests/mocks.tftest.hcl": 'mock_provider "random" {\nmock_resource "random_pet" { defaults = { id = "rex" } }\n}\n'
    + run("mocked", override("module", "module.child", '{ answer = "stub" }'), holds='output.child == "stub"')
    + run("kept", holds='random_pet.p.id == "rex" && random_pet.p.length == 0 && var.name == "automatic"'),
    "tests/overrides.tftest.hcl": override("resource", "random_pet.p", '{ id = "file" }')
    + run("inner", override("resource", "random_pet.p", '{ id = "run" }'), holds='random_pet.p.id == "run"'),
    "tests/unknown.tftest.hcl": run("unknown", PLAN, holds='output.label == "x"'),
    "tests/check.tftest.json": json.dumps({"run": {"large": {"variables": {"size": 12}}}}),
    "tests/terraform.tfvars": 'name = "automatic"',
}


def messages(program, *arguments, status=0):
    return [json.loads(line) for line in program("test", "-json", *arguments, status=status).stdout.splitlines()]


def verdicts(program, *arguments, status=0):
    runs = [each["test_run"] for each in messages(program, *arguments, status=status) if each["type"] == "test_run"]
    return {each["run"]: each["status"] for each in runs if "status" in each}


def prepare(berm, files):
    berm.write(files)
    berm.init()


@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_same_verdicts_as_the_peer(berm, request, name):
    peer = request.getfixturevalue(name)
    prepare(peer, FILES | SHARED)
    found = verdicts(berm, "-var=size=2", status=1)
    assert {run: verdict for run, verdict in found.items() if verdict != "pass"} == {
        "false": "fail",
        "unmet": "error",
        "skipped": "skip",
        "unknown": "error",
        "large": "error",
    }
    if name == "tofu":
        found["unknown"] = "fail"  # Berm follows Terraform.
    assert found == verdicts(peer, "-var=size=2", status=1)
    assert not (berm.directory / "terraform.tfstate").exists()


def test_text_junit_filter_and_shadowing(berm):
    tests = run("good", holds="terraform_data.a.output == 1") + run("bad", PLAN, holds="terraform_data.a.output == 2")
    prepare(
        berm,
        {
            "main.tf": 'resource "terraform_data" "a" { input = 1 }',
            "checks/a.tofutest.hcl": tests,
            "checks/a.tftest.hcl": "not even syntax",
            "other.tftest.hcl": run("other"),
        },
    )
    options = ["-test-directory=checks", "-filter=checks/a.tofutest.hcl"]
    result = berm("test", *options, "-junit-xml=out.xml", status=1)
    assert result.stdout.splitlines() == [
        "checks/a.tofutest.hcl... in progress",
        '  run "good"... pass',
        '  run "bad"... fail',
        "checks/a.tofutest.hcl... tearing down",
        "checks/a.tofutest.hcl... fail",
        "",
        "Failure! 1 passed, 1 failed.",
    ]
    assert "terraform_data.a.output is 1" in result.stderr
    [suite] = ElementTree.parse(berm.directory / "out.xml").getroot()
    assert (suite.get("tests"), suite.get("failures"), suite[1][0].get("message")) == ("2", "1", "Not so.")
    assert 'resource "terraform_data" "a"' in berm("test", "-verbose").stdout
    shown = {each["type"]: each for each in messages(berm, *options, "-verbose", status=1)}
    assert shown["test_state"]["test_state"]["values"]["root_module"]["resources"][0]["values"]["output"] == 1
    assert shown["test_plan"]["test_plan"]["resource_changes"][0]["change"]["actions"] == ["no-op"]
    assert shown["diagnostic"]["@testrun"] == "bad"


def test_mock_files_timing_aliases_and_instances(berm):
    module = """
    terraform {
      required_providers { random = { source = "hashicorp/random", configuration_aliases = [random.other] } }
    }
    resource "random_pet" "p" {
      provider = random.other
      count    = 2
    }
    resource "terraform_data" "later" { count = length(random_pet.p[0].id) }
    module "child" {
      source   = "./child"
      for_each = toset(["a", "b"])
    }
    data "local_file" "f" { filename = "absent" }
    """
    passing = "providers = { random.other = random.fake }"
    tests = (
        'mock_provider "random" {\nalias = "fake"\nsource = "./mocks"\noverride_during = apply\n}\n'
        + 'variable "text" { default = "read" }\ntest { parallel = true }\n'
        + override("data", "data.local_file.f", "{ content = var.text }")
        + override("resource", "random_pet.p[1]", '{ id = "one" }\noverride_during = plan')
        + override("module", 'module.child["a"]', '{ answer = "A" }')
        + override("module", "module.child", '{ answer = "rest" }')
        + run("early", PLAN, passing, holds='random_pet.p[1].id == "one" && data.local_file.f.content == var.text')
        + run("rounds", passing, holds='random_pet.p[0].id == "ab" && length(terraform_data.later) == 2')
        + run("modules", passing, holds='module.child["a"].answer == "A" && module.child["b"].answer == "rest"')
        + run("late", PLAN, passing, 'state_key = "fresh"', holds='random_pet.p[0].id == "ab"')
    )
    mocks = 'mock_resource "random_pet" { defaults = { id = "ab" } }'
    files = {"main.tf": module, "a.tftest.hcl": tests, "mocks/pets.tfmock.hcl": mocks, "b.tftest.hcl": run("unpassed")}
    prepare(berm, FILES | files)
    expected = {"early": "pass", "rounds": "pass", "modules": "pass", "late": "error", "unpassed": "error"}
    assert verdicts(berm, status=1) == expected
    assert "Provider configuration not present" in berm("validate", status=1).stderr


def test_provider_blocks_see_variables_and_earlier_runs(berm, moto):
    tests = (
        'variables { area = "eu" }\nprovider "aws" { region = "${var.area}-${run.setup.place}" }\n'
        + run("setup", 'module { source = "./setup" }')
        + run("region", PLAN, holds='data.aws_region.here.region == "eu-west-2"')
    )
    setup = 'resource "random_pet" "p" {}\noutput "place" { value = "west-2" }'
    prepare(berm, {"main.tf": 'data "aws_region" "here" {}', "setup/main.tf": setup, "a.tftest.hcl": tests})
    assert verdicts(berm) == {"setup": "pass", "region": "pass"}


LOGGING = """
variable "name" {}
resource "terraform_data" "a" {
  input = var.name
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${self.input} >> log; test ${self.input} != stuck"
  }
}
"""


def test_cleanup_goes_backwards_and_keeps_what_is_left(berm):
    states = [("one", "x"), ("stuck", "y"), ("three", "z"), ("again", "x")]
    tests = "".join(run(name, f'state_key = "{key}"', f'variables {{ name = "{name}" }}') for name, key in states)
    prepare(berm, {"main.tf": LOGGING, "a.tftest.hcl": tests, "errored_test.tfstate": "earlier"})
    result = berm("test", status=1)
    assert (berm.directory / "log").read_text().split() == ["again", "three", "stuck"]
    assert "a.tftest.hcl/stuck" in result.stdout
    assert "errored_test.2.tfstate.\n  - terraform_data.a\n" in result.stdout
    assert berm("state", "list", "-state=errored_test.2.tfstate").stdout == "terraform_data.a\n"
    assert (berm.directory / "errored_test.tfstate").read_text() == "earlier"


def test_a_real_object_is_deleted_though_a_later_run_overrides_it(berm):
    tests = run("real") + run("fake", override("resource", "local_file.f", "{}"))
    prepare(
        berm, {"main.tf": 'resource "local_file" "f" {\nfilename = "made"\ncontent = "x"\n}', "a.tftest.hcl": tests}
    )
    berm("test")
    assert not (berm.directory / "made").exists()


def test_an_interrupt_skips_the_rest_and_cleans_up(berm):
    waiting = """
    resource "terraform_data" "slow" {
      depends_on = [terraform_data.a]
      provisioner "local-exec" { command = "echo > started; cat release" }
    }
    """
    tests = 'variables { name = "a" }\n' + run("slow") + run("never")
    prepare(berm, {"main.tf": LOGGING + waiting, "a.tftest.hcl": tests})
    started, release = berm.directory / "started", berm.directory / "release"
    os.mkfifo(started)
    os.mkfifo(release)
    with berm.start("test") as process:
        started.read_text()
        process.send_signal(signal.SIGINT)
        while "Interrupt received" not in process.stderr.readline():
            assert process.poll() is None
        release.write_text("go")
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 1
    assert 'run "never"... skip' in output
    assert (berm.directory / "log").read_text() == "a\n"


def test_secrets_stay_out_of_failures(berm):
    module = 'variable "key" { sensitive = true }\noutput "key" {\nvalue = var.key\nsensitive = true\n}'
    tests = run("a", holds='output.key == ""') + run("b", "variables { key = run.a.key }", holds='var.key == ""')
    prepare(berm, {"main.tf": module, "a.tftest.hcl": tests})
    result = berm("test", "-verbose", "-var=key=hunter2", status=1)
    assert "0 passed, 2 failed" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


def test_validate_reports_every_mistake_in_test_files(berm):
    prepare(berm, {"main.tf": "", "helper/main.tf": 'output "o" { value = var.absent }'})
    tests = run("a", "command = destroy", "providers = { aws = aws.west }") + run("a") + "mock_providers {}\n"
    berm.write({"a.tftest.hcl": tests + override("data", "aws_vpc.main", "{}")})
    assert {each["summary"] for each in json.loads(berm("validate", "-json", status=1).stdout)["diagnostics"]} == {
        'Invalid "command" keyword',
        "Missing provider definition for aws.west",
        'Duplicate "run" block',
        "Unsupported block type",
        "Invalid override target",
    }
    berm("validate", "-no-tests")
    berm.write({"a.tftest.hcl": run("a", 'module { source = "./helper" }')})
    assert "Reference to undeclared input variable" in berm("validate", status=1).stderr
