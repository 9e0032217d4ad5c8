"""`berm drift` against the AWS provider, and the comparison that it rests on."""

import json

import pytest

from berm.model.addresses import Address, ProviderAddress, builtin_provider
from berm.model.declarations import Configuration, Module
from berm.model.plans import Change, Part, Plan, PlanOptions, Unchecked
from berm.model.state import State
from berm.reconcile.drift import find_drift, find_unchecked
from berm.reconcile.drift_report import render_drift
from berm.report.differences import differences, masked_plain
from berm.values.core import SENSITIVE, Object
from berm.values.json_codec import inferred
from berm.values.marks import mark
from tests.runbook.writing import config_map, package, plan, task

CONFIGURATION = """\
resource "aws_ssm_parameter" "a" {
  name  = "a"
  type  = "String"
  value = "secret-one"
  tags  = { Team = "web", Note = "x" }
  lifecycle { ignore_changes = [tags["Note"], tags_all["Note"]] }
}
resource "aws_cloudwatch_log_group" "b" { name = "b" }
"""


def files(directory):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in directory.rglob("*")}


def test_drift_is_shown_by_attribute_and_nothing_is_written(berm, moto, tmp_path):
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.write(CONFIGURATION)
    berm.init()
    berm.apply()
    ssm = moto.client("ssm")

    def tag(key, value):
        ssm.add_tags_to_resource(ResourceType="Parameter", ResourceId="a", Tags=[{"Key": key, "Value": value}])

    tag("Note", "ignored")
    assert berm("drift").stdout == "No drift.\n"

    tag("Team", "db")
    ssm.put_parameter(Name="a", Value="secret-two", Overwrite=True)
    moto.client("logs").delete_log_group(logGroupName="b")
    before = files(tmp_path)
    assert berm("drift", status=2).stdout == (
        "aws_cloudwatch_log_group.b was deleted  (main.tf:8)\n\n"
        "aws_ssm_parameter.a has changed  (main.tf:1)\n"
        '  ~ tags.Team: "web" -> "db"  (main.tf:5)\n'
        '  ~ tags_all.Team: "web" -> "db"  (main.tf:1)\n'
        "  ~ value: (sensitive value) -> (sensitive value)  (main.tf:4)\n\n"
        "Drift: 2 objects changed outside Berm.\n"
    )
    output = berm("drift", "-json", "-all", status=2).stdout
    deleted, changed = json.loads(output)["drift"]
    assert (deleted["change"], deleted["line"]) == ("deleted", 8)
    note = {"path": ["tags", "Note"], "before": "x", "after": "ignored", "conflicts": False}
    assert changed["attributes"][0] == note | {"file": "main.tf", "line": 5}
    assert "secret-" not in output
    assert files(tmp_path) == before


@pytest.mark.parametrize("form", ["manifests", "package"])
def test_kubernetes_drift_needs_only_read_access(berm, kube, form):
    name, rbac = f"read-{form}", "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
    files = {"app.yaml": "\n" + config_map(name, colour="blue")}
    berm.write(package([task("all", "Apply", "app.yaml")], files, deploy=plan("all")) if form == "package" else files)
    berm.apply()
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}
    kube.request("POST", f"{rbac}/roles", {"metadata": {"name": name}, "rules": [rule]})
    binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "guest"}]}
    kube.request("POST", f"{rbac}/rolebindings", {"metadata": {"name": name}, **binding})
    assert berm("drift", "-context=guest").stdout == "No drift.\n"
    path = f"/api/v1/namespaces/default/configmaps/{name}"
    kube.request("PUT", f"{path}?fieldManager=kubectl", kube.request("GET", path)[1] | {"data": {"colour": "red"}})
    line = berm("drift", "-context=guest", status=2).stdout.splitlines()[1]
    assert line.startswith('  ~ manifest.data.colour: "blue" -> "red"  (')
    assert line.endswith("templates/app.yaml:1)" if form == "package" else "app.yaml:2)")


def test_a_stacks_parts_are_reported_and_what_was_not_checked_is_never_clean():
    address, owner = Address((), "managed", "stack", "this"), ProviderAddress(builtin_provider("cloudformation"))
    part = Part(name="Topic", type="Topic", action="update", before=Object(Name="one"), after=Object(Name="two"))
    drift = Change(address=address, provider=owner, action="update", before=Object(), after=Object(), parts=(part,))
    unchecked = [Unchecked(address, "Data", "its type is not compared")]
    read = Plan(options=PlanOptions(), timestamp="", base=State(), prior=State(), drift=[drift], unchecked=unchecked)
    drifted = find_drift(read, Configuration(module=Module(directory=".")))
    assert render_drift(drifted, {}, color=False).startswith(
        'Topic in stack.this has changed\n  ~ Name: "one" -> "two"'
    )
    assert render_drift([], find_unchecked(read), color=False) == (
        "Data in stack.this could not be checked: its type is not compared.\n"
    )


def test_no_state_is_an_error_and_not_a_clean_bill(berm):
    berm.write('resource "terraform_data" "a" {}')
    document = json.loads(berm("drift", "-json", status=1).stdout)
    assert (document["errored"], document["diagnostics"][0]["summary"]) == (True, "No state")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": None, "b": ""}, {"a": {}, "b": None}, []),
        ({"a": None}, {"a": {"b": 1}}, [(("a", "b"), None, 1)]),
        ({"a": [1, 2]}, {"a": [1, 3]}, [(("a", 1), 2, 3)]),
        ({"a": [1]}, {"a": [1, 3]}, [(("a",), [1], [1, 3])]),
        ({"a": '{"b": 1, "c": 2}'}, {"a": '{"c":2,"b":5}'}, [(("a", "b"), 1, 5)]),
        ({"a": False}, {"a": 0}, [(("a",), False, 0)]),
    ],
)
def test_differences(before, after, expected):
    found = differences(inferred(before), inferred(after))
    assert [(each.path, masked_plain(each.before), masked_plain(each.after)) for each in found] == expected


def test_a_value_is_masked_if_either_side_is_secret():
    [found] = differences(Object(a=mark("old", SENSITIVE)), Object(a="new"))
    assert masked_plain(found.before) == masked_plain(found.after) == "(sensitive value)"
