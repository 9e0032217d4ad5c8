"""An apply under limits, interrupts and a provider's death. Files stand in for clocks, so nothing depends on timing."""

import os
import signal
from pathlib import Path

import pytest

SLEEPER = 'resource "time_sleep" "long" { create_duration = "10m" }'


def addresses(berm):
    return berm("state", "list").stdout.split()


def read_until(process, text):
    for line in process.stdout:
        if text in line:
            return
    raise AssertionError(f"it ended without printing {text!r}: {process.stderr.read()}")


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


@pytest.fixture
def applying(berm):
    started = []

    def start():
        berm.init()
        started.append(berm.start("apply", "-auto-approve", "-no-color"))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_a_type_keeps_to_its_concurrency(berm):
    berm.write("""
        resource "terraform_data" "alone" {
          count = 4
          provisioner "local-exec" { command = "mkdir busy && sleep 0.05 && rmdir busy" }
        }""")
    berm.write({"berm.toml": "[types.terraform_data]\nconcurrency = 1"})
    assert "4 added" in berm.apply().stdout


@pytest.mark.parametrize(("pattern", "retries"), [("not a directory", 2), ("throttled", 0)])
def test_only_matching_errors_are_retried(berm, pattern, retries):
    berm.write('resource "local_file" "f" {\n  filename = "main.tf/f"\n  content = ""\n}')
    berm.write({"berm.toml": f'[types.local_file]\nretries = 2\nretry_delay = 0\nretry_on = ["{pattern}"]'})
    berm.init()
    done = berm.apply(status=1)
    assert (done.stdout + done.stderr).count("failed; retry") == retries


def test_a_deadline_ends_the_call(berm):
    berm.write({"main.tf": SLEEPER, "berm.toml": "[types.time_sleep]\ndeadline = 0.2"})
    berm.init()
    assert "longer than the 0.2 seconds" in berm.apply(status=1).stderr


def test_an_interrupt_finishes_what_runs_and_starts_nothing(berm, applying):
    berm.write("""
        resource "terraform_data" "running" {
          provisioner "local-exec" { command = "echo begun; until test -f go; do sleep 0.02; done" }
        }
        resource "terraform_data" "next" { depends_on = [terraform_data.running] }""")
    process = applying()
    read_until(process, "): begun")
    process.send_signal(signal.SIGINT)
    assert "nterrupt" in process.stderr.readline() + process.stderr.readline()
    berm.write({"go": ""})
    assert "Operation cancelled" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "1 to add, 0 to change, 0 to destroy" in berm.plan().stdout


def test_a_crashed_provider_is_named_and_the_rest_is_recorded(berm, applying):
    berm.write("""
        resource "terraform_data" "before" { input = "10m" }
        resource "time_sleep" "long" { create_duration = terraform_data.before.output }""")
    process = applying()
    read_until(process, "time_sleep.long: Creating")
    for pid in descendants(process.pid):
        if Path(f"/proc/{pid}/exe").resolve().name.startswith("terraform-provider-time"):
            os.kill(pid, signal.SIGKILL)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert 'The provider "time" ended (signal 9)' in errors
    assert "time_sleep.long" in errors
    assert addresses(berm) == ["terraform_data.before"]


def test_an_interrupt_ends_the_wait_for_a_retry(berm, applying):
    berm.write('resource "local_file" "f" {\n  filename = "main.tf/f"\n  content = ""\n}')
    berm.write({"berm.toml": "[types.local_file]\nretries = 1\nretry_delay = 600"})
    process = applying()
    read_until(process, "failed; retry")
    process.send_signal(signal.SIGINT)
    assert "not a directory" in process.communicate(timeout=60)[1]


def test_a_second_interrupt_ends_what_runs_and_nothing_is_rolled_back(berm, applying):
    berm.write('resource "terraform_data" "before" { input = 1 }')
    berm.apply()
    berm.write("""
        resource "terraform_data" "before" { input = 2 }
        resource "terraform_data" "running" {
          depends_on = [terraform_data.before]
          provisioner "local-exec" { command = "echo begun; sleep 600" }
        }""")
    process = applying()
    read_until(process, "): begun")
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        next(line for line in process.stderr if "nterrupt received" in line)
    assert "Provisioner stopped" in process.communicate(timeout=60)[1]
    assert "1 to add, 0 to change, 1 to destroy" in berm.plan().stdout
