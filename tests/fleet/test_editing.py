"""Each edit as text before and after. Every case also runs with a BOM and CRLF, and a second time."""

import pytest

from berm.diagnostics import BermError
from berm.fleet.editing.changes import Companion, parse_block, parse_remove, parse_set
from berm.fleet.editing.planning import plan_edits
from berm.fleet.scanning import scan
from berm.fleet.search import Query

HCL = "main.tf", 'resource "a_b" "x" %s\n'
POD = "pod.yaml", "apiVersion: v1\nkind: Pod # é😀\nmetadata: {name: x}\nspec:%s"
TEMPLATE = "t.yaml", "Resources:\n  X:\n    Type: A::B::C\n%s"
JSON = "main.tf.json", '{"resource": {"a_b": {"x": %s}}}\n'
POLICY = Companion("terraform", 'resource "a_p" "@name@" {\nof = @address@.id\n}')
MAP = Companion("kubernetes", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: @name@}")

EDITS = [
    (HCL, "{}", parse_set("a=1"), "{\n  a = 1\n}"),
    (HCL, "{ long = 1 }", parse_set("a=2"), "{\n  long = 1\n  a    = 2\n}"),
    (HCL, "{\n  long = 1 # c\n}", parse_set("a=2"), "{\n  long = 1 # c\n  a    = 2\n}"),
    (HCL, "{\n  a = 1\n}", parse_set("long=2"), "{\n  a = 1\n\n  long = 2\n}"),
    (HCL, "{\n  a = <<E\nx\nE\n}", parse_set("b=2"), "{\n  a = <<E\nx\nE\n  b = 2\n}"),
    (HCL, "{\n  tags = { a = 1 }\n}", parse_set('tags["b.c"]=2'), '{\n  tags = { a = 1, "b.c" = 2 }\n}'),
    (HCL, "{\n}", parse_set('tags.N="@name@"'), '{\n  tags = {\n    N = "x"\n  }\n}'),
    (HCL, "{\n  v {\n    on = false\n  }\n}", parse_set("v.on=true"), "{\n  v {\n    on = true\n  }\n}"),
    (HCL, "{\n  a = 1\n}", parse_block("t { c = 1 }"), "{\n  a = 1\n\n  t { c = 1 }\n}"),
    (HCL, "{\n  # why\n  a = [\n  ] # c\n  b = 1\n}", parse_remove("a"), "{\n  # why\n  b = 1\n}"),
    (HCL, "{\n  a = var.a\n}", parse_set("a=1", True), "{\n  a = 1\n}"),
    (
        HCL,
        "{ count = 2 }",
        POLICY,
        '{ count = 2 }\n\nresource "a_p" "x" {\n  count = length(a_b.x)\n\n  of = a_b.x[count.index].id\n}',
    ),
    (POD, "\n  a: 1 # c", parse_set('b_c="no"'), "\n  a: 1 # c\n  bC: 'no'"),
    (POD, "\n  a: |\n    x\n\n  b: 1\n", parse_set("a={c=[1]}"), "\n  a:\n    c:\n      - 1\n\n  b: 1\n"),
    (POD, "\n  l:\n  - a: 1\n    b: 2\n", parse_remove("l[0].a"), "\n  l:\n  - b: 2\n"),
    (POD, " {a: 1, b: 2}\n", parse_remove("b"), " {a: 1}\n"),
    (POD, "\n  a: 1\n", parse_remove("a"), "\n  {}\n"),
    (POD, " {}\n", MAP, " {}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n"),
    (TEMPLATE, "", parse_set("a_b=1"), "    Properties:\n      AB: 1\n"),
    (TEMPLATE, "    Properties:\n", parse_set("A=1"), "    Properties:\n      A: 1\n"),
    (TEMPLATE, "", parse_set('deletion_policy="Retain"'), "    DeletionPolicy: Retain\n"),
    (JSON, '{"a": 1}', parse_set("b=path.module"), '{"a": 1, "b": "${path.module}"}'),
    (JSON, "{}", POLICY, '{}}, "a_p": {"x": {"of": "${a_b.x.id}"}'),
]
REFUSALS = [
    (HCL, "{\n  a = var.a\n}", parse_set("a=1"), "set by an expression"),
    (HCL, "{\n  a = [\n    1, # c\n  ]\n}", parse_set("a=1"), "holds a comment"),
    (HCL, "{\n  tags = merge({})\n}", parse_set("tags.a=1"), "not written as an object"),
    (HCL, "{\n  v {}\n  v {}\n}", parse_set("v.a=1"), "2 v blocks"),
    (HCL, "{}", parse_set("v.a=1"), "a block or a map"),
    (HCL, "{}", parse_set("a=a_key.k.id"), "a_key.k is not declared"),
    (HCL, '{}\nresource "a_p" "old" { of = a_b.x.id }', POLICY, "already has a_p.old"),
    (HCL, '{}\nresource "a_p" "x" {}', POLICY, "A different a_p.x"),
    (HCL, "{}", MAP, "No companion"),
    (("main.tf", '# DO NOT EDIT\nresource "a_b" "x" %s'), "{}", parse_set("a=1"), "generated"),
    (POD, "\n  a: &a {b: 1}\n  c: *a\n", parse_set("c.b=2"), "anchor"),
    (POD, "\n  a: &a {b: 1}\n  c: *a\n", parse_set("a.d=2"), "anchor"),
    (TEMPLATE, "    Properties: {A: !Ref P}\n", parse_set("a=1"), "set by an expression"),
    (TEMPLATE, "    Properties: !If [C, {}, {}]\n", parse_set("a=1"), "not written as a mapping"),
    (TEMPLATE, "", parse_set("lifecycle.prevent_destroy=true"), "Only Terraform"),
]


def planned(directory, *changes, where=()):
    fleet = scan([str(directory)])
    return plan_edits(fleet, Query("a_b,Pod,A::B::C", where).matches(fleet.resources), changes)


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
@pytest.mark.parametrize(("file", "before", "change", "after"), EDITS)
def test_edit(tmp_path, saved, file, before, change, after):
    path = tmp_path / file[0]
    path.write_bytes(saved(file[1] % before))
    path.chmod(0o664)
    edits = planned(tmp_path, change)
    assert edits.refused == []
    edits.write()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (saved(file[1] % after), 0o664)
    again = planned(tmp_path, change)
    assert (again.files, again.refused, again.unchanged) == ([], [], 1)


@pytest.mark.parametrize(("file", "before", "change", "reason"), REFUSALS)
def test_a_refused_resource_gets_no_change_at_all(tmp_path, file, before, change, reason):
    (tmp_path / file[0]).write_text(file[1] % before)
    edits = planned(tmp_path, parse_set("z=1"), change)
    assert edits.files == [] and len(edits.refused) == 1
    assert reason in edits.refused[0][1]


def test_instances_that_do_not_match_are_not_changed(tmp_path):
    (tmp_path / "main.tf").write_text('resource "a_b" "x" {\n  count = 2\n  n = count.index\n}\n')
    assert "Only some" in planned(tmp_path, parse_set("a=1"), where=["n == 1"]).refused[0][1]


def test_nothing_is_written_if_a_file_changed_meanwhile(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tf").write_text(f'resource "a_b" "{name}" {{}}\n')
    edits = planned(tmp_path, parse_set("a=1"))
    (tmp_path / "b.tf").write_text("# mine\n")
    with pytest.raises(BermError, match="Nothing was written"):
        edits.write()
    assert (tmp_path / "a.tf").read_text() == 'resource "a_b" "a" {}\n'
