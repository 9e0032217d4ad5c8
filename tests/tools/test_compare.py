"""The comparison must find planted faults. A peer, wrapped to misbehave, stands in for Berm."""

import sys
from decimal import Decimal

import pytest

from tests.lab.commands import Command
from tools.compare.differences import find_differences
from tools.compare.documents import with_unannounced_unknowns
from tools.compare.session import compare
from tools.compare.unknowns import hide_unknowns

CONFIGURATION = """
variable "size" { default = 4 }
resource "random_id" "name" { byte_length = var.size }
resource "terraform_data" "user" {
  input = { name = random_id.name.hex, secret = sensitive("s3"), fixed = "same" }
}
output "name" { value = random_id.name.hex }
"""
FAULTY_TOOL = """#!{python}
import json, os, subprocess, sys
{before}
status = subprocess.call([{tofu!r}, *sys.argv[1:]])
if sys.argv[1] == "apply":
    state = json.load(open("terraform.tfstate"))
    name, user = (resource["instances"][0] for resource in state["resources"])
    {after_apply}
    json.dump(state, open("terraform.tfstate", "w"))
sys.exit(status)
"""


def differences_with_fault(tofu, before="", after_apply="pass", level="apply"):
    tofu.write({"config/main.tf": CONFIGURATION})
    program = tofu.directory / "faulty"
    program.write_text(
        FAULTY_TOOL.format(python=sys.executable, tofu=str(tofu.program), before=before, after_apply=after_apply)
    )
    program.chmod(0o755)
    differences = compare(tofu.directory / "config", Command(program, tofu.directory, tofu.env), tofu, level=level)
    return {(difference.stage, difference.path) for difference in differences}


def test_the_peers_agree_despite_random_values(tofu, terraform):
    tofu.write(CONFIGURATION.replace('sensitive("s3")', '"s3"'))
    assert compare(tofu.directory, terraform, tofu) == []
    assert [path.name for path in tofu.directory.iterdir()] == ["main.tf"]


def test_a_different_plan_is_found(tofu):
    found = differences_with_fault(tofu, before='os.environ["TF_VAR_size"] = "5"', level="plan")
    assert found == {("plan", "resources[random_id.name].after.byte_length")}


def test_faults_in_state_are_found(tofu):
    faults = (
        'user["dependencies"] = user["sensitive_attributes"] = []',
        'user["attributes"]["output"]["value"]["fixed"] = "other"',
        'name["attributes"]["dec"] = None',
        # Its value was unknown, so only the second plan can tell that it is wrong.
        'state["outputs"]["name"]["value"] = "wrong"',
    )
    assert differences_with_fault(tofu, after_apply="; ".join(faults)) >= {
        ("state", "resources[terraform_data.user].dependencies"),
        ("state", "resources[terraform_data.user].sensitive_attributes"),
        ("state", "resources[terraform_data.user].attributes.output.value.fixed"),
        ("state", "resources[random_id.name].attributes.dec"),
        ("actions of the second plan", "outputs.name[0]"),
    }


def test_a_destroy_that_leaves_objects_is_found(tofu):
    found = differences_with_fault(tofu, before='if sys.argv[1] == "destroy": sys.exit()', level="converge")
    assert ("destroy by faulty", "resources[random_id.name]") in found


def test_failing_alike_passes_only_where_an_error_is_expected(tofu, terraform):
    tofu.write('output "a" { value = coalescelist([]) }\n')
    assert compare(tofu.directory, terraform, tofu, level="error") == []
    (failure,) = compare(tofu.directory, terraform, tofu, level="plan")
    assert "coalescelist" in failure.actual
    tofu.write('output "a" { value = 1 }\n')
    (failure,) = compare(tofu.directory, terraform, tofu, level="error")
    assert "exited with 0, not 1" in failure.actual


@pytest.mark.parametrize(
    ("expected", "actual", "paths"),
    [
        ({"a": [1, True]}, {"a": [Decimal("1.0"), 1]}, ["a[1]"]),
        ({"a": None}, {}, ["a"]),
        ({"a": Decimal("0.10000000000000000001")}, {"a": Decimal("0.1")}, ["a"]),
        ({"a": {"b c": [1]}}, {"a": {"b c": [1, 2]}}, ["a[b c]"]),
    ],
)
def test_differences(expected, actual, paths):
    assert [difference.path for difference in find_differences("plan", expected, actual)] == paths


@pytest.mark.parametrize(
    ("value", "planned", "unknown", "hidden"),
    [
        ({"id": "x", "n": 1}, {"n": 1}, {"id": True}, {"id": "(unknown string)", "n": 1}),
        (["x", "known"], [None, "known"], [True, False], ["(unknown string)", "known"]),
        (["known", "x"], [None, "known"], [True, False], ["(unknown string)", "known"]),
        (
            [{"id": "1", "port": 443}, {"id": "2", "port": 80}],
            [{"port": 80}, {"port": 443}],
            [{"id": True}, {"id": True}],
            [{"id": "(unknown string)", "port": 80}, {"id": "(unknown string)", "port": 443}],
        ),
        ([{"id": "1", "port": 22}], [{"port": 80}], [{"id": True}], [{"id": "1", "port": 22}]),
        ({"type": "number", "value": 7}, None, True, {"type": "number", "value": "(unknown number)"}),
        ({"type": "A", "value": "x"}, {"type": "A"}, {"value": True}, {"type": "A", "value": "(unknown string)"}),
    ],
)
def test_only_unknowns_are_hidden(value, planned, unknown, hidden):
    assert hide_unknowns(value, planned, unknown) == hidden


def test_a_planned_null_is_unknown_only_if_the_provider_filled_it_in():
    plan = {"resources": {"a.b": {"after": {"ids": None, "tags": None, "n": 1}, "after_unknown": {"id": True}}}}
    instance = {"attributes": {"id": "x", "ids": ["y"], "tags": {}, "n": 2}}
    state = {"resources": [{"mode": "managed", "type": "a", "name": "b", "instances": [instance]}]}
    assert with_unannounced_unknowns(plan, state)["resources"]["a.b"]["after_unknown"] == {"id": True, "ids": True}
