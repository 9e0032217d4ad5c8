"""Input past a limit is refused by the real command, with its place, within 2 GB and 30 s of CPU time."""

import os
import re
from pathlib import Path

import pytest

from tests.lab.commands import Command

MANY = 100_000


def output(expression):
    return f'output "a" {{\n  value = {expression}\n}}\n'


def chain(first, step, count):
    """Each local is `step`, in which `@` stands for the one before."""
    lines = [f"  a{index + 1} = {step.replace('@', f'local.a{index}')}\n" for index in range(count)]
    return f"locals {{\n  a0 = {first}\n{''.join(lines)}}}\n" + output(f"local.a{count}")


def resource_chain(first, step, count):
    inputs = [first, *(step.replace("@", f"terraform_data.r{index}.input") for index in range(count))]
    return "".join(f'resource "terraform_data" "r{index}" {{ input = {each} }}\n' for index, each in enumerate(inputs))


REFUSED = {
    "brackets": (output("[" * MANY + "]" * MANY), "main.tf line 2.*128 levels"),
    "blocks": ("a {\n" * MANY + "}\n" * MANY, "main.tf line 129.*128 levels"),
    "templates": (output('"${' * MANY + "1" + '}"' * MANY), "main.tf line 2.*128 levels"),
    "json": ({"main.tf.json": '{"locals":{"a":' + "[" * MANY + "]" * MANY + "}}"}, "main.tf.json line 1.*128 levels"),
    "operators": (output("1+" * MANY + "1"), "main.tf line 2.*1500 operators"),
    "conditionals": (output("true?1:" * MANY + "1"), "main.tf line 2.*1500 operators"),
    "splats": (output("[1]" + "[*]" * MANY), "main.tf line 2.*128 levels"),
    "wrapping locals": (chain("1", "[@]", 5000), "main.tf line 259.*256 levels"),
    "doubling tuples": (chain("1", "[@, @]", 40), "main.tf line 26.*25,000,000 parts"),
    "doubling strings": (chain('"ab"', '"${@}${@}"', 40), "main.tf line 28.*100,000,000 characters"),
    "doubling lists": (chain("[1]", "concat(@, @)", 40), "main.tf line 22.*1,000,000 elements"),
    "doubling sets": (chain("1", "toset([[@, 1], [@, 2]])", 40), "main.tf line 19.*set .* 250,000 elements"),
    "a set of a doubled tuple": (
        chain("1", "[@, @]", 22).replace("local.a22", "try(toset([[local.a22, 1], [local.a22, 2]]), [])"),
        "set .* 250,000 elements",
    ),
    "doubling resources": (resource_chain("1", "[@, @]", 40), "main.tf line 20.*1,000,000 elements"),
    "squaring": (chain("3", "@ * @", 40), "main.tf line 16.*4000 digits"),
    "adding": (chain("1e1000 * 1e1000 * 1e1000 * 1e990", "@ + @", 2000), "main.tf line 81.*4000 digits"),
    "a written number": (output("1e999999999"), "main.tf line 2.*1000 digits"),
    "backtracking": (output('regex("^(0+)+$", format("%099999d!", 0))'), "main.tf line 2.*did not match"),
    "instances": ('resource "terraform_data" "a" {\n  count = 1e9\n}\n', "main.tf line 2.*1,000,000 instances"),
    "a module that calls itself": ('module "a" {\n  source = "./"\n}\n', "main.tf line 2.*never end"),
    "a device": (output('filemd5("/dev/zero")'), "main.tf line 2.*not a regular file"),
}


@pytest.fixture
def capped(berm):
    shell = Command("/bin/sh", berm.directory, berm.env)

    def plan(status=1):
        script = 'ulimit -v 2097152 && ulimit -t 30 && exec "$0" plan -no-color -input=false'
        return shell("-c", script, berm.program, status=status)

    return plan


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name, berm, capped):
    files, message = REFUSED[name]
    berm.write(files)
    assert re.search(message, " ".join(capped().stderr.split()))


def test_long_chains_within_the_limits_are_evaluated(berm, capped):
    berm.write(chain("false ? 1 : " * 700 + "1 + " * 700 + "0", "@ + 1", 5000))
    assert "a = 5700" in capped(status=0).stdout


def test_a_module_that_calls_itself_through_a_link(berm, capped):
    berm.write('module "a" {\n  source = "./again"\n}\n')
    (berm.directory / "again").symlink_to(".")
    assert "main.tf line 2" in capped().stderr


def make_huge(path):
    path.touch()
    os.truncate(path, 3 << 30)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("other.tf", make_huge, "other.tf is larger than 64 MiB"),
        ("other.tf", lambda path: Path(path).symlink_to("/dev/zero"), "other.tf cannot be read: It is a pipe or a"),
        ("a.auto.tfvars", os.mkfifo, "a.auto.tfvars cannot be read: It is a pipe or a"),
        (".terraform.lock.hcl", os.mkfifo, "It is a pipe or a"),
        ("terraform.tfstate", lambda path: Path(path).symlink_to("/dev/zero"), "It is a pipe or a"),
        ("data", make_huge, "100,000,000 characters"),
        ("data", os.mkfifo, "It is a pipe or a"),
    ],
)
def test_something_else_in_the_place_of_a_file(name, make, message, berm, capped):
    berm.write(output('file("data")'))
    make(berm.directory / name)
    assert message in " ".join(capped().stderr.split())


def test_a_variable_file_that_is_named_may_be_a_pipe(berm):
    berm.write('variable "a" {}\n' + output('"${var.a}${file("/dev/null")}"'))
    assert 'a = "piped"' in berm.plan("-var-file=/dev/stdin", input='a = "piped"\n').stdout
