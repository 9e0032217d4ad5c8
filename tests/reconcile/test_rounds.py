"""Single rounds, each in a new process, so that everything remembered has survived a restart."""

import json

import pytest

from berm.reconcile.gate import Policy
from berm.reconcile.rounds import Reconciler
from berm.reconcile.sources import LocalSource
from berm.workspace.options import Interface, Options

PET = "[types.terraform_data]\npet = true\n"


def value(text, more=""):
    output = 'output "a" { value = terraform_data.a.output }'
    return f'resource "terraform_data" "a" {{ input = "{text}" }}\n{output}\n{more}'


def failing(log):
    return f"""
resource "terraform_data" "b" {{
  input = terraform_data.a.output
  provisioner "local-exec" {{ command = "echo tried >> {log}; test -e {log}.fixed" }}
}}"""


def stored(berm):
    return berm.state()["outputs"]["a"]["value"]


def test_a_bad_push_rolls_back_and_is_retried_only_when_approved(berm, once, repository, tmp_path):
    git, log = (f"-git={repository.url}", "-ref=main", "-path=prod"), tmp_path / "log"
    first = repository.push({"prod/main.tf": value("one")})
    assert once(*git)["revision"] == first
    repository.push({"prod/main.tf": value("two", failing(log))})
    assert once(*git, status=1)["result"] == "rolled back"
    assert stored(berm) == "one"

    repository.push({"README.md": "Another folder."})
    pending = once(*git, status=2)["pending"]
    assert pending["reason"] == "rolled back"
    assert log.read_text() == "tried\n"
    status = berm.json("reconcile", "status", "-json")
    assert (status["applied_revision"], status["pending"]) == (first, pending)

    assert "No such plan" in berm("reconcile", "approve", "0123", status=1).stderr
    berm("reconcile", "approve", pending["id"])
    once(*git, status=1)
    again = once(*git, status=2)["pending"]
    assert log.read_text() == "tried\n" * 2

    (tmp_path / "log.fixed").touch()
    berm("reconcile", "approve", again["id"])
    assert once(*git)["result"] == "applied"
    assert stored(berm) == "two"


def test_a_rollback_by_hand_stays(berm, once):
    for text in ("one", "two"):
        berm.write(value(text))
        once()
    berm("rollback", "-auto-approve")
    assert once(status=2)["pending"]["reason"] == "rolled back"
    berm.write(value("three"))
    assert once()["result"] == "applied"


def test_a_pet_is_replaced_only_by_the_plan_that_was_approved(berm, once):
    def write(trigger):
        berm.write(f'resource "terraform_data" "a" {{ triggers_replace = {trigger} }}')

    berm.write({"berm.toml": f"allow_data_loss = true\n{PET}"})
    write(1)
    once()
    before = berm.state()
    write(2)
    pending = once(status=2)["pending"]
    assert pending["steps"] == [
        {"address": "terraform_data.a", "action": "delete-create", "attributes": ["triggers_replace"], "pet": True}
    ]
    berm("reconcile", "approve", pending["id"])
    write(3)
    assert once(status=2)["pending"]["reason"] == "data loss"
    assert berm.state() == before
    write(2)
    assert once()["message"].endswith("1 added, 0 changed, 1 destroyed.")


def test_an_empty_or_failed_checkout_destroys_nothing(berm, once, repository):
    git = (f"-git={repository.path}", "-path=prod")
    repository.push({"prod/main.tf": value("one"), "prod/notes.txt": ""})
    once(*git)
    before = berm.state()
    repository.push({"prod/main.tf": ""})
    assert once(*git, status=2)["pending"]["reason"] == "deletes everything"
    repository.push({"prod/main.tf": None})
    assert "No configuration files" in once(*git, status=1)["message"]
    repository.push({"prod/notes.txt": None})
    assert 'has no folder "prod"' in once(*git, status=1)["diagnostics"][0]["detail"]
    assert 'named "gone"' in once(*git, "-ref=gone", status=1)["diagnostics"][0]["detail"]
    assert berm.state() == before


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("-ref=--help", "is not the name of a branch"),
        ("-ref=a b&depth=x", 'named "a b&depth=x"'),
        ("-git=--version", "Write a host after one of the schemes"),
        ("-path=../elsewhere", "must be a folder inside the repository"),
    ],
)
def test_options_stay_text(berm, repository, option, complaint):
    repository.push({"main.tf": value("one")})
    result = berm("reconcile", "-once", f"-git={repository.url}", option, status=1)
    assert complaint in " ".join((result.stdout + result.stderr).replace("│", "").split())


def test_suspending_works_with_a_broken_configuration(berm, once):
    berm.write(value("one"))
    assert "No reconciler" in berm("reconcile", "suspend", status=1).stderr
    once()
    berm.write("resource {")
    berm("reconcile", "suspend", "Incident", "42")
    berm.write(value("two"))
    assert once(status=2)["message"].endswith("Incident 42")
    assert stored(berm) == "one"
    berm("reconcile", "resume")
    once()
    assert stored(berm) == "two"


def test_a_new_secret_stops_the_round(berm, once, tmp_path):
    berm.env.pop("BERM_SECRETS", None)
    berm.write('resource "terraform_data" "a" { input = sensitive("hunter2") }')
    outcome = once(status=1)
    assert outcome["diagnostics"][0]["summary"] == "New secrets would be stored in plaintext"
    assert "hunter2" not in json.dumps(outcome)
    assert not (tmp_path / "terraform.tfstate").exists()


def test_drift_can_be_only_reported(berm, once, tmp_path):
    file = tmp_path / "made.txt"
    berm.write('resource "local_file" "a" {\n filename = "made.txt"\n content = "one"\n}')
    berm.init()
    once("-drift=report")
    file.unlink()
    outcome = once("-drift=report", status=2)
    assert (outcome["drifted"], file.exists()) == (["local_file.a"], False)
    assert once()["drifted"] == ["local_file.a"]
    assert file.read_text() == "one"


def test_a_pet_inside_a_stack_waits_too(berm, once, scripted_moto):
    berm.env |= scripted_moto.env
    topic = "Resources:\n  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: news}}\n"
    berm.write({"template.yaml": topic + "  Data: {Type: AWS::S3::Bucket, Properties: {BucketName: data}}\n"})
    once("-stack=app")
    berm.write({"template.yaml": topic})
    pending = once("-stack=app", status=2)["pending"]
    assert pending["reason"] == "data loss"
    assert pending["steps"][0] == {"address": "Data in cloudformation_stack.this", "action": "delete", "pet": True}


def test_a_commit_cannot_allow_data_loss_for_the_steps_of_a_plan(tmp_path):
    (tmp_path / "berm.toml").write_text("allow_data_loss = true\n")
    source = LocalSource(tmp_path)
    with Reconciler(source, tmp_path, Options(), {}, Policy(), Interface()).open(source.fetch()) as workspace:
        assert not workspace.directory.settings.allow_data_loss


@pytest.mark.parametrize(
    "use",
    [
        'resource "terraform_data" "a" { input = var.secret }',
        'resource "terraform_data" "a" { input = sensitive(file("secret")) }',
        'output "a" {\n value = file("secret")\n sensitive = true\n}',
    ],
)
def test_an_approval_does_not_cover_another_secret(berm, once, use):
    def held(secret, status=2):
        berm.write({"secret": secret})
        given = secret if "var." in use else "unused"
        return once("-approval=manual", f"-var=secret={given}", status=status)

    berm.env["BERM_SECRETS"] = "plaintext"
    berm.write(f'variable "secret" {{ sensitive = true }}\n{use}')
    first = held("one")["pending"]["id"]
    berm("reconcile", "approve", first)
    assert held("two")["pending"]["id"] != first
    assert held("one", status=0)["result"] == "applied"


def test_an_id_cannot_be_worked_out_from_the_configuration(berm):
    def held(copy):
        copy.write(value("one"))
        return copy("reconcile", "-once", "-approval=manual", status=2).stdout.split()[-1]

    assert held(berm.at("a")) != held(berm.at("b"))


def test_a_plan_can_be_approved_after_the_key_was_replaced(berm, once):
    berm.write(value("one"))
    for passphrase in ("the first long passphrase", "the second long passphrase"):
        berm.env["BERM_PASSPHRASE"] = passphrase
        pending = once("-approval=manual", status=2)["pending"]
    berm("reconcile", "approve", pending["id"])
    assert once("-approval=manual")["result"] == "applied"
