"""A secret is printed when that is asked for, and not otherwise."""

import pytest

from berm.diagnostics import Diagnostic, SourceFile, Span
from berm.report.diagnostics import diagnostic_json, render_diagnostics

SECRET = """
resource "terraform_data" "a" { triggers_replace = sensitive("hunter2") }
output "o" {
  value     = "swordfish"
  sensitive = true
}
"""
WARNING = "needs a choice about secrets"


def test_show_sensitive(berm):
    berm.write({"main.tf": SECRET, "berm.toml": 'secrets = "plaintext"'})
    planned = berm.plan("-show-sensitive").stdout
    assert '"hunter2"' in planned and '"swordfish"' in planned and WARNING not in planned
    assert berm.apply("-show-sensitive").stdout.endswith('o = "swordfish"\n')
    shown = berm("show", "-show-sensitive").stdout
    assert '"hunter2"' in shown and '"swordfish"' in shown
    assert '"hunter2"' in berm("state", "show", "-show-sensitive", "terraform_data.a").stdout


def test_a_plan_warns_that_its_apply_will_stop(berm):
    berm.write(SECRET)
    shown = berm.plan().stdout
    assert WARNING in shown and "- terraform_data.a.triggers_replace" in shown and "hunter2" not in shown


def test_terraform_data_does_not_echo_a_secret(berm):
    block = 'resource "terraform_data" "a" {{ input = [sensitive("{}")] }}'
    berm.write({"main.tf": block.format("hunter2"), "berm.toml": 'secrets = "plaintext"'})
    berm.apply()
    berm.write({"main.tf": block.format("hunter3")})
    for shown in (berm.plan(), berm.plan("-destroy"), berm("show")):
        assert "output = (sensitive value)" in shown.stdout and "hunter" not in shown.stdout


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ('key_provider "pbkdf2" "k" { passphrase = "short" }', 'key_provider "pbkdf2" "k" { passphrase = "*****" }'),
        ('"client_secret": "a$\\"b",', '"client_secret": "*****",'),
        ('password = "open', 'password = "****'),
        ('conn_str = "postgres://me:pw@db/x"', 'conn_str = "postgres://me:**@db/x"'),
        ('password = "x-${var.p}"', 'password = "x-${var.p}"'),
    ],
)
def test_errors_do_not_quote_written_credentials(line, quoted):
    problem = Diagnostic("Wrong", "", Span(SourceFile("main.tf", line), 0, 3))
    assert f"1: {quoted}\n" in render_diagnostics([problem], color=False)
    assert diagnostic_json(problem)["snippet"]["code"] == quoted
