"""Patches are what `git apply` takes, and stay small in a long file of like lines."""

import difflib
import random
import subprocess

import pytest

from berm.report.patches import patch


@pytest.mark.parametrize("name", ["a.tf", "with space/é.tf", 'odd"\n\\.tf'])
def test_git_applies_it(tmp_path, name):
    chance = random.Random(name)
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    for _ in range(5):
        before, after = ("".join(chance.choices(["a\n", "b\r\n", "}\n", "c"], k=30)) for _ in range(2))
        path.write_bytes(before.encode())
        subprocess.run(["git", "apply", "-"], input=patch(name, before, after).encode(), cwd=tmp_path, check=True)
        assert path.read_bytes() == after.encode()


def test_the_layout_is_the_usual_one():
    old = [f"{number}\n" for number in range(30)]
    new = ["first\n", *old[:9], *old[10:25], "other\n", *old[26:]]
    assert patch("f", "".join(old), "".join(new)) == "".join(difflib.unified_diff(old, new, "a/f", "b/f"))


def test_a_long_file_shows_only_what_was_added():
    blocks = [f"bucket {number} {{\n  a = 1\n}}\n\n" for number in range(3000)]
    lines = patch("f", "".join(blocks), "policy {\n  a = 1\n}\n\n".join(blocks)).splitlines()[2:]
    assert (sum(line[0] == "+" for line in lines), sum(line[0] == "-" for line in lines)) == (2999 * 4, 0)
