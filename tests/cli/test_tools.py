"""`fmt`, `console`, `graph` and the other commands that change no state."""

import pytest

UNTIDY = {
    "main.tf": "locals {\na=1\n}\n",
    "ok.tfvars": "a = 1\n",
    "sub/x.tftest.hcl": "a  = 1\n",
    ".hidden/a.tf": "a=1\n",
}


@pytest.mark.parametrize(
    "words", ["", "-check", "-check -recursive", "-recursive -list=false", "-write=false sub", "-check -", "-"]
)
def test_fmt_matches_tofus(berm, tofu, words):
    outcomes = []
    for command in (berm.at("ours"), tofu.at("theirs")):
        command.write(UNTIDY)
        result = command("fmt", *words.split(), input="b=2\n", status=None)
        outcomes.append(
            (result.returncode, result.stdout, {name: (command.directory / name).read_text() for name in UNTIDY})
        )
    assert outcomes[0] == outcomes[1]


def test_fmt_shows_a_diff_and_goes_on_after_an_error(berm):
    berm.write({"a.tf": "a = {", "b.tf": "b=1\n"})
    (berm.directory / "b.tf").chmod(0o664)
    result = berm("fmt", "-diff", status=2)
    assert result.stdout == "b.tf\n--- old/b.tf\n+++ new/b.tf\n@@ -1 +1 @@\n-b=1\n+b = 1\n"
    assert "a.tf line 1" in result.stderr
    assert (berm.directory / "b.tf").stat().st_mode & 0o777 == 0o664


def test_console_matches_tofus(berm, tofu):
    berm.write('variable "v" {}\nlocals { l = upper(var.v) }\nresource "terraform_data" "a" { input = 1 }')
    berm.apply("-var=v=x")
    lines = 'local.l\n[1,\n"("]\nterraform_data.a.output\ntype({a = [1], b = toset([]), c = {}})\nexit\n1\n'
    assert berm("console", "-var=v=x", input=lines).stdout == tofu("console", "-var=v=x", input=lines).stdout
    assert "local.absent" in berm("console", input="local.absent\n", status=1).stderr


def test_graph(berm):
    berm.write('resource "terraform_data" "a" {}\nresource "terraform_data" "b" { input = terraform_data.a.id }')
    assert '"terraform_data.b" -> "terraform_data.a"' in berm("graph").stdout


def test_function_signatures(berm, tofu):
    ours, theirs = (command.json("metadata", "functions", "-json")["function_signatures"] for command in (berm, tofu))
    assert {name for name in theirs if "::" not in name} <= ours.keys()
    assert ours["upper"]["return_type"] == theirs["upper"]["return_type"] == "string"


def test_outputs(berm):
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.write('output "list" { value = [1] }\noutput "secret" {\n value = "hunter2"\n sensitive = true\n}')
    assert berm.outputs() == {}
    assert "hunter2" not in berm.apply().stdout + berm("output").stdout + berm("show").stdout
    assert berm("output", "-raw", "secret").stdout == "hunter2"
    assert berm.json("output", "-json", "list") == [1]
    berm("output", "-raw", "list", status=1)
    assert 'Did you mean "list"?' in berm("output", "lst", status=1).stderr


def test_logout_without_a_token(berm):
    assert "No credentials" in berm("logout", "registry.example.com").stdout
