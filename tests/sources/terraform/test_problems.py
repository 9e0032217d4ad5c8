"""Runs problems.txt: `===` starts a case, `---` another file, and a comment is the error expected on its line."""

from pathlib import Path

import pytest

from berm.diagnostics import BermError

CASES = dict(case.split("\n", 1) for case in Path(__file__).with_name("problems.txt").read_text().split("=== ")[1:])


@pytest.mark.parametrize("name", CASES)
def test_every_error_is_reported_in_one_run(name, load):
    files = dict(part.split("\n", 1) for part in f"main.tf\n{CASES[name]}".split("--- "))
    expected = [
        (f"{file}:{number}", line.split(" # ")[1])
        for file, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if " # " in line
    ]
    with pytest.raises(BermError) as raised:
        load(files, variables=dict)
    found = [(str(each.span), each.summary) for each in raised.value.diagnostics if each.severity == "error"]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tf": '\nvariable "x" {}', "b.tf": 'variable "x" {}'}, "b.tf:1: .* already declared at a.tf:2"),
        ({"main.tf": b"# \xff"}, "main.tf is not valid UTF-8"),
        ({"main.tf.json": {"resource": {"a_b": 1}}}, "main.tf.json:1: Incorrect JSON value type"),
    ],
)
def test_messages(files, message, load):
    with pytest.raises(BermError, match=message):
        load(files)


def test_file_size_limit(load, monkeypatch):
    monkeypatch.setattr("berm.sources.terraform.files.MAX_FILE_BYTES", 10)
    with pytest.raises(BermError, match="File too large"):
        load({"main.tf": "#" * 11})
