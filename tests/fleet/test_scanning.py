"""What a scan follows, what it admits to missing, and that the cache changes nothing."""

import os

import pytest

from berm.fleet.readers import allowance, directory
from berm.fleet.records import SECRET, unresolved
from berm.fleet.scanning import scan
from berm.fleet.search import Query
from tools.bench.fleet import generate


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def values(root, cache=None):
    return [each.instances for each in scan([str(root)], cache and str(cache)).resources if each.type == "a_b"]


@pytest.mark.parametrize(
    ("expression", "files", "expected"),
    [
        ("var.v", {"terraform.tfvars": "v = 2"}, 2),
        ("var.v", {"prod.tfvars": "v = 2"}, unresolved("var.v")),
        ("var.v", {"override.tf": 'variable "v" { sensitive = true }'}, SECRET),
        ('try(file("main.tf"), 1)', {}, unresolved('try(file("main.tf"), 1)')),
        ("local.a", {"l.tf": "locals { a = local.a }"}, unresolved("local.a")),
        ("module.m.o", {"c.tf": 'module "m" { source = "./m" }', "m/o.tf": 'output "o" { value = 7 }'}, 7),
    ],
)
def test_following(tmp_path, expression, files, expected):
    write(tmp_path, {"main.tf": f'variable "v" {{ default = 1 }}\nresource "a_b" "x" {{ a = {expression} }}'} | files)
    assert values(tmp_path) == [[{"a": expected}]]


@pytest.mark.parametrize(
    ("condition", "certain"),
    [("port == 443", [True]), ("absent > 1", []), ('tags.Team == "a"', [True]), ('key == "k"', [False])],
)
def test_conditions(tmp_path, condition, certain):
    properties = "{Port: '443', Key: !ImportValue k, Tags: [{Key: Team, Value: a}]}"
    write(tmp_path, {"t.yaml": f"Resources:\n  X: {{Type: A::B::C, Properties: {properties}}}\n"})
    assert [each.is_certain for each in Query("*", [condition]).matches(scan([str(tmp_path)]).resources)] == certain


def test_whatever_is_not_read_is_listed(tmp_path):
    unreadable = {
        "a.tf": "a = ",
        "b.tf": b"\xff",
        "c.yaml": "apiVersion: [",
        "d.json": '{"Resources": ',
        "e.bicep": "resource a 'b' = {",
        "f.py": "import aws_cdk\n(",
        "g.yaml": "apiVersion: v1".encode("utf-16"),
        "h.bicep": "var a = " + "[" * 20_000,
        "i.tf": 'module "m" { source = "git::https://me:token@example.com/m" }\nresource "a_b" "x" {}',
        "kustomization.yaml": "resources: []",
    }
    write(tmp_path, unreadable)
    os.mkfifo(tmp_path / "z.tf")
    fleet = scan([str(tmp_path)])
    assert [os.path.basename(gap.file) for gap in fleet.gaps] == [*unreadable, "z.tf"]
    assert values(tmp_path) == [[{}]] and "token" not in repr(fleet.readings)


def test_the_cache_never_changes_a_result(tmp_path, monkeypatch):
    root, cache, module = tmp_path / "root", tmp_path / "cache", tmp_path / "outside/main.tf"
    write(tmp_path, {"root/main.tf": 'module "m" { source = "../outside" }'})
    assert values(root, cache) == []
    for number in (1, 2):
        write(tmp_path, {"outside/main.tf": f'resource "a_b" "x" {{ a = {number} }}'})
        os.utime(module, (0, 0))
        assert values(root, cache) == [[{"a": number}]]
    (file,) = (cache / "fleet").iterdir()
    good = file.read_bytes()
    for damaged in (b"", good[:-3], good.replace(b"\xa1a\x02", b"\xa1a\x03")):
        assert damaged != good
        file.write_bytes(damaged)
        assert values(root, cache) == [[{"a": 2}]]
    assert values(root, module) == [[{"a": 2}]]
    monkeypatch.setattr(directory, "read_directories", None)
    assert values(root, cache) == [[{"a": 2}]]


def test_workers_and_concurrent_runs_agree(berm, tmp_path):
    generate(tmp_path / "fleet", 240)
    runs = [berm.start("search", "bucket", "fleet") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs] + [berm("search", "bucket", "fleet").stdout]
    assert len(set(outputs)) == 1 and outputs[0].count("\n") == 300


def test_a_python_stack_is_read_without_its_bindings(tmp_path):
    program = """\
from berm.authoring import Resource, Stack
from berm.authoring.aws import PrivateBucket
from berm_providers import aws

stack = Stack()
key = Resource(stack, "aws_kms_key", "main")
aws.S3Bucket(stack, "logs", bucket=f"logs-{key.id}")
PrivateBucket(stack, "media", key_arn=key.arn)
aws.DataS3Bucket(stack, "theirs", bucket=key.id)
"""
    write(tmp_path, {"stack.py": program})
    fleet = scan([str(tmp_path)])
    found = Query("bucket", uses="aws_kms_key.main").matches(fleet.resources)
    assert [(each.resource.line, each.resource.address) for each in found] == [(7, "aws_s3_bucket.logs"), (8, "media")]
    assert [gap.kind for gap in fleet.gaps] == ["unrendered"]


def test_the_default_of_a_sensitive_python_variable_is_masked(tmp_path):
    lines = ["from berm.authoring import *", 'v = stack.variable("v", default="x", sensitive=True)']
    write(tmp_path, {"stack.py": "\n".join([*lines, 'Resource(stack, "a_b", "x", a=v)'])})
    assert values(tmp_path) == [[{"a": SECRET}]]


def test_extensions_in_upper_case(tmp_path):
    write(
        tmp_path,
        {
            "A.YAML": "apiVersion: v1\nkind: Service\nmetadata: {name: a}",
            "B.Json": '{"Resources": {"B": {"Type": "AWS::S3::Bucket"}}}',
            "C.BICEP": "resource c 'Microsoft.Compute/disks@2023-01-02' = {\n  name: 'c'\n}",
            "MAIN.TF": 'resource "a_b" "x" {}',
        },
    )
    fleet = scan([str(tmp_path)])
    assert [each.name for each in fleet.resources] == ["a", "B", "c"]
    assert [(os.path.basename(gap.file), "ignore it" in gap.reason) for gap in fleet.gaps] == [("MAIN.TF", True)]


def doubling(line):
    return "".join(line.format(new=f"a{number + 1}", old=f"a{number}") for number in range(40))


ARM = (
    '{"$schema": "deploymentTemplate.json", "resources": [{"type": "a/b", "x": "[variables(\'a40\')]"}], "variables": {'
)
CDK = "from aws_cdk import aws_s3\naws_s3.Bucket(s, 'a', x=a40)\na0 = 'text'\n"
DYNAMIC = 'dynamic "x" {\n for_each = range(100)\n content {\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bicep", "resource a 'a/b@1' = {\n x: a40\n}\n" + doubling("var {new} = [{old}, {old}]\n")),
        ("a.json", ARM + doubling(""" "{new}": ["[variables('{old}')]", "[variables('{old}')]"],""") + '"a0": 1}}'),
        ("a.py", CDK + doubling("{new} = [{old}, {old}]\n")),
        ("a.py", CDK + doubling("{new} = f'{{{old}}}{{{old}}}'\n")),
        ("a.tf", 'resource "a" "b" {\n' + DYNAMIC * 6 + "}\n" * 13),
    ],
    ids=["bicep", "arm", "lists", "strings", "dynamic"],
)
def test_a_small_file_cannot_expand_without_end(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(allowance, "MAX_VALUES", 10_000)
    write(tmp_path, {name: text})
    assert [gap.reason for gap in scan([str(tmp_path)]).gaps] == ["It expands to more than 10,000 values"]


def test_an_arm_template_with_comments(tmp_path):
    write(tmp_path, {"a.jsonc": '{"$schema": "deploymentTemplate.json", // Note.\n"resources": {"a": {"type": "b"}}}'})
    assert [each.address for each in scan([str(tmp_path)]).resources] == ["a"]
