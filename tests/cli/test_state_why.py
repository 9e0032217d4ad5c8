"""`berm state why`: each kind of cause, with its place."""

import pytest

MAIN = """variable "env" { default = "a" }
variable "size" { default = 2 }
variable "password" { default = "hunter2" }
locals {
  names = { app = "app-${var.env}", other = var.password }
}
module "m" {
  source = "./m"
  name   = local.names.app
}
resource "terraform_data" "user" {
  count = var.size
  input = { id = module.m.id, fixed = "same" }
}
resource "terraform_data" "follower" {
  lifecycle { replace_triggered_by = [terraform_data.user[0]] }
}
resource "terraform_data" "secret" { input = sensitive(var.password) }
resource "terraform_data" "literal" { input = "before" }
data "local_file" "f" { filename = "input.txt" }
resource "terraform_data" "reader" { input = data.local_file.f.content }
resource "local_file" "made" {
  filename = "made.txt"
  content  = "x"
}
"""
CHILD = """variable "name" {}
resource "terraform_data" "app" { triggers_replace = var.name }
output "id" { value = terraform_data.app.id }
"""


@pytest.fixture
def applied(berm):
    berm.write({"main.tf": MAIN, "m/main.tf": CHILD, "input.txt": "one", "berm.toml": 'secrets = "plaintext"'})
    berm.init()
    berm.apply()
    return berm


def links(berm, *arguments):
    def flattened(cause):
        place = f"{cause['file']}:{cause['line']}" if "file" in cause else ""
        yield cause["kind"], cause["subject"], place, cause["certain"]
        for each in cause["causes"]:
            yield from flattened(each)

    return [link for each in berm.json("state", "why", "-json", *arguments)["changes"] for link in flattened(each)]


def test_from_a_variable_through_modules_to_a_trigger(applied):
    expected = [
        ("change", "terraform_data.follower", "main.tf:15", True),
        ("rule", "replace_triggered_by", "main.tf:16", True),
        ("change", "terraform_data.user[0]", "main.tf:11", True),
        ("attribute", "input.id", "main.tf:13", True),
        ("output", "module.m.output.id", "m/main.tf:3", True),
        ("attribute", "module.m.terraform_data.app.id", "m/main.tf:2", True),
        ("change", "module.m.terraform_data.app", "m/main.tf:2", True),
        ("attribute", "triggers_replace", "m/main.tf:2", True),
        ("argument", "module.m.var.name", "main.tf:9", False),
        ("local", "local.names", "main.tf:5", False),
        ("variable", "var.env", "main.tf:1", False),
        ("edit", "the expression", "m/main.tf:2", False),
    ]
    assert links(applied, "terraform_data.follower", "-var=env=b") == expected
    applied.plan("-out=saved", "-var=env=b")
    applied.write("\n\n" + MAIN)
    assert links(applied, "terraform_data.follower", "-plan=saved") == expected
    text = applied("state", "why", "module.m", "-plan=saved").stdout
    assert 'because triggers_replace goes from "app-a" to "app-b", which forces replacement  [m/main.tf:2]' in text
    assert 'possibly because var.env changed (it is now "b")  [main.tf:1]' in text
    assert "cannot tell" in text


def test_edits_drift_data_taint_and_removal(applied):
    def why(*arguments):
        return applied("state", "why", *arguments).stdout

    assert "has no planned change" in why("terraform_data.literal")
    applied("taint", "terraform_data.follower")
    applied.write({"main.tf": MAIN.replace('"before"', '"after"'), "input.txt": "two"})
    (applied.directory / "made.txt").unlink()
    assert why("terraform_data.literal").splitlines()[1:] == [
        '  because input goes from "before" to "after"  [main.tf:19]',
        "    because the expression was edited  [main.tf:19]",
    ]
    assert "was deleted outside Berm" in why("local_file.made")
    assert ("data", "data.local_file.f.content", "main.tf:20", True) in links(applied, "terraform_data.reader")
    assert "is tainted" in why("terraform_data.follower")
    assert ("variable", "var.size", "main.tf:2", False) in links(applied, "terraform_data.user[1]", "-var=size=1")
    hidden = why("terraform_data.secret", "-var=password=swordfish")
    assert "var.password changed" in hidden
    assert "swordfish" not in hidden
    assert "hunter2" not in hidden
    applied.write(MAIN.replace('"literal"', '"renamed"'))
    assert "is no longer declared" in why("terraform_data.literal")
    assert "No such object" in applied("state", "why", "terraform_data.absent", status=1).stderr


def test_a_drifted_attribute_is_the_only_cause(berm, moto):
    berm.write('variable "n" { default = "a" }\nresource "aws_iam_user" "u" {\nname = "u"\ntags = { Name = var.n }\n}')
    berm.init()
    berm.apply()
    moto.client("iam").tag_user(UserName="u", Tags=[{"Key": "Name", "Value": "meddled"}])
    found = links(berm, "aws_iam_user.u")
    assert found[1:3] == [("attribute", "tags.Name", "main.tf:4", True), ("drift", "tags.Name", "", True)]
    assert all(certain for *_, certain in found)
