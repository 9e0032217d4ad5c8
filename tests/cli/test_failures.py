"""Each thing that commonly goes wrong gives a clear error, and leaves the state whole."""

import os
import shutil
from contextlib import contextmanager

import pytest

DATA = 'resource "terraform_data" "a" { input = "one" }\n'


@pytest.fixture
def applied(berm):
    berm.write(DATA)
    berm.apply()
    return berm


def refused(command, *words):
    """The error, having checked that it changed neither the state nor its backup."""
    paths = sorted(command.directory.glob("terraform.tfstate*"))
    before = [path.read_bytes() for path in paths if path.is_file()]
    result = command(*words or ("apply", "-input=false", "-auto-approve", "-no-color"), status=1)
    assert [path.read_bytes() for path in paths if path.is_file()] == before
    assert "Traceback" not in result.stderr and "crashed" not in result.stderr
    return result.stderr


@contextmanager
def holding_the_lock(command):
    """An apply that waits at its prompt."""
    reading, writing = os.pipe()
    with command.start("apply", "-no-color", stdin=reading) as process:
        try:
            assert any("Only 'yes'" in line for line in process.stdout)
            yield
        finally:
            os.write(writing, b"no\n")
            os.close(reading), os.close(writing)
            process.communicate(timeout=60)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('resource "terraform_data" "b" {\n  input = \n}', ["more.tf line 2"]),
        ("locals {\n  a = local.b\n  b = local.a\n}", ["Cycle", "local.a", "local.b"]),
        ('variable "a" {}\nvariable "b" {}', ["No value for required variable", '"a"', '"b"']),
        ('resource "random_id" "r" { byte_length = 1 }', ["hashicorp/random", "berm init"]),
        ('module "m" { source = "a/b/c" }', ["Module not installed", "berm init"]),
        ('terraform {\n  backend "local" { path = "other" }\n}', ["Backend initialization required"]),
        ("terraform {\n  cloud {}\n}", ["cloud block"]),
    ],
)
def test_faults_in_the_configuration(applied, text, expected):
    applied.write({"more.tf": text})
    message = refused(applied)
    assert [part for part in expected if part not in message] == []


def test_a_corrupt_state(applied):
    path = applied.directory / "terraform.tfstate"
    path.write_bytes(path.read_bytes()[:100])
    assert "terraform.tfstate" in refused(applied)
    assert "terraform.tfstate" in refused(applied, "state", "list")


def test_an_empty_state_beside_a_good_backup(applied):
    applied.write(DATA.replace("one", "two"))
    applied.apply()
    applied.write({"terraform.tfstate": ""})
    assert "terraform.tfstate.backup" in refused(applied)
    applied("state", "push", "-force", "terraform.tfstate.backup")
    assert applied("state", "list").stdout == "terraform_data.a\n"


def test_a_provider_that_was_removed(berm):
    berm.write('resource "random_id" "r" { byte_length = 1 }')
    berm.init()
    berm.apply()
    shutil.rmtree(berm.directory / ".terraform")
    assert "berm init" in refused(berm)


@pytest.mark.parametrize(("holder", "other"), [("berm", "berm"), ("tofu", "berm"), ("berm", "tofu")])
def test_a_held_lock(applied, request, holder, other):
    applied.write(DATA.replace("one", "two"))
    other = request.getfixturevalue(other)
    with holding_the_lock(request.getfixturevalue(holder)):
        message = refused(other)
        assert "Error acquiring the state lock" in message and "OperationTypeApply" in message
        if other.name == "berm":
            assert "Waiting for the state lock" in other.plan("-lock-timeout=300ms", status=1).stdout
            other.plan("-lock=false")
    other.apply()


def test_a_stale_saved_plan(applied):
    applied.write(DATA.replace("one", "two"))
    applied.plan("-out=plan")
    applied("taint", "terraform_data.a")
    assert "Saved plan is stale" in refused(applied, "apply", "plan")


def test_a_plan_is_not_saved_over_a_state(applied):
    assert "terraform.tfstate is a state file" in refused(applied, "plan", "-no-color", "-out=terraform.tfstate")


def test_a_value_nested_by_a_chain_of_locals(berm):
    chain = "".join(f"l{index + 1} = [local.l{index}]\n" for index in range(4000))
    berm.write(f'locals {{\nl0 = 0\n{chain}}}\noutput "deep" {{ value = local.l4000 }}')
    assert "nested more than 256 levels" in refused(berm)


def test_names_and_arguments_are_utf_8_in_any_locale(berm):
    berm = berm.at("é")
    berm.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    berm.write({"ü.tf": 'variable "v" {}\noutput "o" { value = var.v }'})
    berm.apply("-var=v=ñ")
    assert berm.outputs() == {"o": "ñ"}
    assert "ü.tf:2" in berm("search", "output").stdout


@pytest.mark.parametrize(("folder", "argument"), [("\udcff", "-var=v=a"), ("a", "-var-file=\udcff")])
def test_bytes_that_are_not_text_are_refused(berm, folder, argument):
    berm.at(folder).write('variable "v" {}')
    assert "is not valid UTF-8" in berm.at(folder).apply("-json", argument, status=1).stderr


def test_a_json_stream_that_cannot_be_written_is_an_error(berm):
    berm.write('output "o" { value = 1 }')
    with open("/dev/full", "w") as full, berm.start("plan", "-json", stdout=full) as process:
        assert process.wait(60) == 1
