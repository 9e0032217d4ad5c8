"""The command line itself: flags, help, version, environment variables and what is imported when."""

import json
import re
import subprocess
import sys
from importlib import import_module

import pytest

from berm.cli import table
from berm.cli.failures import crash_report
from berm.cli.flags import Arguments, Flag, duration
from berm.diagnostics import BermError
from berm.version import VERSION

FLAGS = (Flag("-lock=false", ""), Flag("-json", ""), Flag("-out=FILE", ""), Flag("-var=NAME", "", repeats=True))


@pytest.mark.parametrize(
    ("words", "lock", "as_json", "out", "variables", "operands"),
    [
        ("", True, False, "", [], []),
        ("-lock=false --json", False, True, "", [], []),
        ("-lock=0 -lock -json=F", True, False, "", [], []),
        ("-out a --out=b=c", True, False, "b=c", [], []),
        ("-json false", True, True, "", [], ["false"]),
        ("-var a=1 x --var=b=2 -var -json", True, False, "", ["a=1", "b=2", "-json"], ["x"]),
        ("- -- -json", True, False, "", [], ["-", "-json"]),
    ],
)
def test_flags_are_read_as_go_reads_them(words, lock, as_json, out, variables, operands):
    flags = Arguments(FLAGS, words.split(), "plan")
    assert [flags[name] for name in ("lock", "json", "out", "var")] == [lock, as_json, out, variables]
    assert flags.operands == operands


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("0s", 0), ("1m30s", 90), ("1.5h", 5400), ("250ms", 0.25)])
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("words", ["-out", "-lock=maybe", "---json"])
def test_bad_flags(words):
    with pytest.raises(BermError):
        Arguments(FLAGS, words.split(), "plan")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("aply", 'Did you mean "apply"?'),
        ("state lst", 'Did you mean "list"?'),
        ("apply -auto-aprove", 'Did you mean "-auto-approve"?'),
        ("plan -chdir=x", "goes before the command"),
        ("-json plan", "go before the command"),
        ("-chdir=absent plan", 'Cannot work in "absent"'),
        ("plan dir", "Too many command line arguments"),
        ("state mv a.b", "DESTINATION is required"),
        ("plan -parallelism=0", "a whole number above zero"),
        ("plan -lock-timeout=10", "a duration such as 30s"),
        ("plan -destroy -refresh-only", "cannot be used together"),
        ("plan -target=a.b -exclude=a.c", "cannot be used together"),
        ("plan -target=nonsense", "Invalid address"),
        ("plan", "No configuration files"),
        ("", "Usage: berm"),
    ],
)
def test_mistakes_are_named(berm, words, message):
    result = berm(*words.split(), status=1)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("name", table.COMMANDS)
def test_every_command_is_complete_and_documented(name, pytestconfig):
    command = import_module(table.module_name(name))
    manual = (pytestconfig.rootpath / "docs/commands.md").read_text()
    assert command.__doc__ and callable(command.run) and isinstance(command.OPERANDS, str)
    assert len({flag.name for flag in command.FLAGS}) == len(command.FLAGS)
    assert f"`{name}" in manual


def test_help(berm):
    assert "Create or update infrastructure" in berm("--help").stdout
    assert "replace-provider" in berm("state", "-h").stdout
    assert "-detailed-exitcode" in berm("-help", "plan").stdout
    assert berm("help", "state", "mv").stdout == berm("state", "mv", "--help").stdout


def test_version(berm):
    assert berm("version").stdout.startswith(f"Berm v{VERSION}\n")
    assert re.match(r"OpenTofu v1\.\d+\.\d+ compatible: Berm", berm("--version").stdout)
    assert berm.json("-version", "-json")["berm_version"] == VERSION


@pytest.mark.parametrize("words", ["version", "--help"])
def test_light_commands_import_nothing_heavy(berm, words):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "berm", words], cwd=berm.directory, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "berm.cli.main" in imported
    assert not imported & {"asyncio", "msgspec", "grpc", "rich"}


def test_arguments_from_the_environment_come_first(berm):
    berm.write('variable "a" {}\nvariable "b" {}\noutput "o" { value = "${var.a}/${var.b}" }')
    env = {"TF_CLI_ARGS": "-no-color", "TF_CLI_ARGS_apply": "-var 'a=x y' -var b=lost -auto-approve"}
    berm("apply", "-var=b=won", env=env)
    assert berm.outputs() == {"o": "x y/won"}
    assert "Invalid TF_CLI_ARGS" in berm("plan", env={"TF_CLI_ARGS": "'"}, status=1).stderr


def test_chdir_keeps_path_cwd(berm):
    berm.write({"stack/main.tf": 'output "cwd" { value = path.cwd }'})
    berm("-chdir=stack", "apply", "-auto-approve")
    assert berm.at("stack").outputs() == {"cwd": str(berm.directory)}


def test_log_goes_to_a_private_file(berm):
    berm("workspace", "show", env={"TF_LOG": "debug", "TF_LOG_PATH": "berm.log"})
    log = berm.directory / "berm.log"
    assert "runs 'workspace show'" in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("line", "choices"),
    [("berm pl", ["plan"]), ("berm state p", ["pull", "push"]), ("berm apply -auto", ["-auto-approve"])],
)
def test_completion(berm, line, choices):
    assert berm(env={"COMP_LINE": line}).stdout.split() == choices


def test_installing_completion_can_be_undone(berm):
    berm.write({".bashrc": "alias x=y\n"})
    env = {"HOME": str(berm.directory)}
    for _ in range(2):
        berm("-install-autocomplete", env=env)
    assert (berm.directory / ".bashrc").read_text().count("complete ") == 1
    berm("-uninstall-autocomplete", env=env)
    assert (berm.directory / ".bashrc").read_text() == "alias x=y\n"


def test_a_closed_pipe_is_quiet(berm):
    with berm.start("metadata", "functions", "-json") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 0


def test_a_full_disk_is_not(berm):
    with open("/dev/full", "w") as full, berm.start("version", stdout=full) as process:
        assert "Failed to write the output" in process.stderr.read()
    assert process.returncode == 1


def test_a_crash_report_holds_no_values():
    with pytest.raises(ValueError) as caught:
        json.loads("hunter2")
    report = crash_report(caught.value)
    assert "JSONDecodeError" in report and "in raw_decode" in report
    assert "hunter2" not in report and "Expecting" not in report


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("reconcile statu", 'Did you mean "status"?'),
        ("providers lok -help", 'Did you mean "lock"?'),
        ("list", '"berm state list" or "berm workspace list"'),
        ("search .", "A query goes before"),
        ("test -filter=absent.tftest.hcl", "There is no test file"),
        ("destroy -auto-approve", "No configuration files"),
        ("refresh", "No configuration files"),
    ],
)
def test_a_slip_or_the_wrong_directory_is_an_error(berm, line, said):
    assert said in berm(*line.split(), status=1).stderr
    assert not (berm.directory / "terraform.tfstate").exists()
