"""configuration.md names every setting, variable and extra that there is, and no other."""

import json
import re
import tomllib
from typing import get_args, get_type_hints

import msgspec
import pytest

from berm.model.settings import Settings, TypeSettings
from tests.docs.manual import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()


def rows(heading):
    """The cells of the table under `heading`, by each name in the first column."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\| `.*", section)]
    return {name: rest for first, *rest in lines for name in re.findall("`(.+?)`", first)}


@pytest.mark.parametrize(("heading", "shape"), [("berm.toml", Settings), ("`[types.NAME]`", TypeSettings)])
def test_keys_and_defaults(heading, shape):
    listed, defaults = rows(heading), json.loads(msgspec.json.encode(shape()))
    assert set(listed) == set(defaults)
    for name, (shown, _) in listed.items():
        assert json.loads(shown.strip("`")) == defaults[name] if shown else not defaults[name], name


def test_selections():
    names = get_args(get_args(get_type_hints(Settings)["select"])[0])
    assert set(re.findall("`(.+?)`", rows("berm.toml")["select"][1])) == set(names)


def test_variables():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    assert set(rows("Variables")) == set(re.findall(r'"(BERM_[A-Z_]+)"', source))


def test_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(rows("Extras")) == set(extras) - {"dev", "fuzz"}
    assert set(re.findall(r"\w+", extras["all"][0])) == {"berm", *rows("Extras")} - {"all"}


@pytest.mark.page("docs/configuration.md")
def test_the_example(reader):
    reader.save("history", "berm.toml")
    reader.berm.write({"main.tf": 'resource "terraform_data" "a" {}', "rules.py": "def policy_a(plan): yield 'Never.'"})
    assert "Never." in reader.berm.plan(status=1).stderr
