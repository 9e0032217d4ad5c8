"""The rule on secrets, as a user meets it: what is refused, what is asked, and what ends up on disk."""

import base64
import json
import os
import pty
import re
import subprocess

import pytest

PASSPHRASE = {"BERM_PASSPHRASE": "sixteen characters or more"}
GENERATED = """
resource "random_password" "db" { length = 32 }
resource "tls_private_key" "host" { algorithm = "ED25519" }
resource "local_file" "marker" {
  filename = "marker"
  content  = "made"
}
output "password" {
  value     = random_password.db.result
  sensitive = true
}
output "key" {
  value     = tls_private_key.host.private_key_pem
  sensitive = true
}
"""
GIVEN = """
variable "token" {
  sensitive = true
  default   = "a-token-nobody-may-see"
}
"""
REFUSAL = "New secrets would be stored in plaintext"


def spellings(secret):
    """The secret as it is, and in base64 at each of the three alignments."""
    raw = secret.encode()
    return [raw, *(base64.b64encode(raw[start:])[: (len(raw) - start) // 3 * 4] for start in range(3))]


def files(directory):
    return {
        str(path): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and ".terraform" not in path.parts
    }


def leaks(secrets, contents):
    return [name for name, data in contents.items() for secret in secrets for each in spellings(secret) if each in data]


def generated_secrets(outputs):
    return [outputs["password"], outputs["key"].splitlines()[1][-30:]]


def at_terminal(command, *arguments, typing):
    ours, theirs = pty.openpty()
    os.write(ours, typing.encode())
    with command.start(*arguments, stdin=theirs, stderr=subprocess.STDOUT) as process:
        output = process.communicate(timeout=120)[0]
    os.close(ours)
    os.close(theirs)
    return process.returncode, output


def test_a_new_secret_stops_the_apply_before_any_change(berm):
    berm.write(GENERATED)
    berm.init()
    stderr = berm.apply(status=1).stderr
    for expected in (REFUSAL, "random_password.db.result", "berm state encrypt", "BERM_SECRETS=plaintext"):
        assert expected in stderr
    assert not (berm.directory / "marker").exists()
    assert not (berm.directory / ".berm" / "keys").exists()


def test_secrets_that_the_state_already_holds_are_shared_freely(berm, tofu):
    berm.write(GENERATED)
    tofu.init()
    tofu.apply()
    berm.write({"more.tf": 'resource "terraform_data" "copy" { input = random_password.db.result }'})
    assert "1 added" in berm.apply().stdout
    tofu.plan("-detailed-exitcode")


@pytest.mark.parametrize("value", ["null", '""', "[]"])
def test_an_empty_value_is_no_secret(berm, value):
    berm.write(f'resource "terraform_data" "a" {{ input = sensitive({value}) }}')
    assert "1 added" in berm.apply().stdout


def test_a_mark_that_shows_only_during_the_apply_still_stops_it(berm):
    berm.write(f"""{GIVEN}
    resource "terraform_data" "first" {{}}
    resource "terraform_data" "second" {{ input = try("${{var.token}}-${{terraform_data.first.id}}") }}
    """)
    assert REFUSAL in berm.apply(status=1).stderr
    assert leaks(["a-token-nobody-may-see"], files(berm.directory)) == [str(berm.directory / "main.tf")]


def test_a_saved_plan_does_not_hold_a_sensitive_variable_in_plaintext(berm):
    berm.write('variable "token" { sensitive = true }\nresource "terraform_data" "a" {}')
    given = {"TF_VAR_token": "a-token-nobody-may-see"}
    assert "var.token" in berm.plan("-out=saved", env=given, status=1).stderr
    assert not (berm.directory / "saved").exists()
    berm.plan("-out=saved", env=given | PASSPHRASE)
    berm.apply("saved", env=PASSPHRASE)
    assert leaks(given.values(), files(berm.directory)) == []


def test_an_import_does_not_bring_in_a_secret_unasked(berm):
    berm.write('resource "random_password" "db" { length = 12 }')
    berm.init()
    assert REFUSAL in berm("import", "random_password.db", "hunter2hunter2", status=1).stderr
    assert leaks(["hunter2hunter2"], files(berm.directory)) == []


def test_choosing_plaintext_at_a_terminal_is_recorded(berm):
    berm.write({"main.tf": GENERATED, "berm.toml": "[types.local_file]\nretries = 1\n"})
    berm.init()
    status, output = at_terminal(berm, "apply", typing="yes\nplaintext\n")
    assert status == 0, output
    assert (berm.directory / "berm.toml").read_text() == 'secrets = "plaintext"\n[types.local_file]\nretries = 1\n'
    berm.apply("-replace=random_password.db")


def test_a_key_made_at_a_terminal_protects_everything_and_opens_the_state_in_opentofu(berm, tofu):
    berm.write('resource "terraform_data" "earlier" {}')
    berm.apply()
    berm.write({"more.tf": GENERATED})
    berm.init()
    status, output = at_terminal(berm, "apply", typing="yes\nkey\n")
    assert status == 0, output
    outputs = berm.outputs()
    assert leaks(generated_secrets(outputs), files(berm.directory)) == []
    key = re.search(r'key_provider "pbkdf2".*?^plan \{.*?^\}', output, re.DOTALL | re.MULTILINE)[0]
    tofu.init(env={"TF_ENCRYPTION": key})
    assert tofu("output", "-raw", "password", env={"TF_ENCRYPTION": key}).stdout == outputs["password"]


def test_no_file_object_or_log_holds_a_generated_secret(berm, moto):
    s3 = moto.client("s3")
    s3.create_bucket(Bucket="state")
    s3.put_bucket_versioning(Bucket="state", VersioningConfiguration={"Status": "Enabled"})
    backend = 'terraform {\n backend "s3" {\n bucket = "state"\n key = "app"\n use_path_style = true\n }\n}'
    berm.write({"main.tf": GENERATED, "backend.tf": backend})
    berm.env |= PASSPHRASE | {"TF_LOG": "trace", "TF_LOG_PATH": str(berm.directory / "log")}
    berm.init()
    said = [berm.apply("-json")]
    secrets = generated_secrets(berm.outputs())
    failing = """
    resource "terraform_data" "check" {
      input = random_password.db.result
      provisioner "local-exec" { command = "echo ${random_password.db.result}; exit 1" }
    }"""
    berm.write({"failing.tf": failing})
    said.append(berm.plan("-out=saved", "-replace=random_password.db"))
    said += [berm.apply("saved", status=1), berm("history", "-json"), berm("show")]
    assert "restored random_password.db" in said[2].stdout

    versions = s3.list_object_versions(Bucket="state")["Versions"]
    stored = {
        f"{each['Key']}@{each['VersionId']}": s3.get_object(
            Bucket="state", Key=each["Key"], VersionId=each["VersionId"]
        )["Body"].read()
        for each in versions
    }
    assert any(".berm/" in name for name in stored)
    printed = {str(number): (each.stdout + each.stderr).encode() for number, each in enumerate(said)}
    assert leaks(secrets, files(berm.directory) | stored | printed) == []


def test_a_providers_error_does_not_quote_a_secret(berm):
    berm.write(f"""{GIVEN}
    resource "tls_private_key" "host" {{ algorithm = var.token }}
    """)
    berm.init()
    result = berm.plan(status=1)
    assert "(sensitive value)" in result.stderr
    assert "a-token-nobody-may-see" not in result.stdout + result.stderr


def test_a_wrong_key_or_a_tampered_state_changes_nothing(berm):
    berm.write(GENERATED)
    berm.init()
    berm.apply(env=PASSPHRASE)
    before = files(berm.directory)
    for environment in ({}, {"BERM_PASSPHRASE": "another sixteen characters"}):
        assert "Traceback" not in berm.apply(env=environment, status=1).stderr
        assert files(berm.directory) == before
    state = berm.state()
    state["encrypted_data"] = state["encrypted_data"][::-1].lstrip("=").ljust(len(state["encrypted_data"]), "A")
    (berm.directory / "terraform.tfstate").write_text(json.dumps(state))
    before = files(berm.directory)
    assert "decrypt" in berm.apply(env=PASSPHRASE, status=1).stderr
    assert files(berm.directory) == before


def test_every_file_is_private(berm):
    berm.write(GENERATED)
    berm.init()
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.apply()
    berm.plan("-out=saved", "-replace=random_password.db")
    berm.apply("saved")
    holding = leaks(generated_secrets(berm.outputs())[1:], files(berm.directory))
    assert len(set(holding)) >= 4  # State, backup, saved plan and history.
    assert {os.stat(name).st_mode & 0o777 for name in holding} == {0o600}


def test_a_lookup_does_not_put_someone_elses_secret_in_the_history(berm, moto):
    moto.client("ssm").put_parameter(Name="theirs", Value="their secret", Type="SecureString")
    berm.write("""
        resource "terraform_data" "held" { input = "known" }
        resource "aws_ssm_parameter" "over" {
          name      = "theirs"
          type      = "String"
          value     = terraform_data.held.input
          overwrite = true
        }""")
    berm.init()
    berm.apply("-target=terraform_data.held")
    assert "aws_ssm_parameter.over.value exists already" in berm.apply(status=1).stderr
    assert moto.client("ssm").get_parameter(Name="theirs", WithDecryption=True)["Parameter"]["Value"] == "their secret"
