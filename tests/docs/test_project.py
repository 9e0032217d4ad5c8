"""The README, and the pages for contributors."""

import re
import sys

import pytest

from tests.docs.manual import ROOT
from tests.lab.install import lab_home


@pytest.mark.page("README.md")
def test_readme(reader, moto):
    reader.copy("scripts", "scripts")
    reader.copy("examples/quickstart", "examples/quickstart")
    reader.berm.env["BERM_VENV"] = sys.prefix
    assert 'api = "10.0.0.10:8080"' in reader.run("scripts/quickstart")[0].replace('"api"', "api")

    reader.copy("examples/rollback")
    reader.berm.init()
    reader.berm.apply()
    reader.run("Rollback:", exits={"berm apply": 1})
    reader.berm.plan("-detailed-exitcode")


@pytest.mark.page("CONTRIBUTING.md")
def test_adding_a_provider_and_a_format(reader, tmp_path):
    reader.copy("src", "src")
    reader.save("class FolderProvider", "src/berm/providers/folder.py")
    reader.save("def load(", "src/berm/sources/folders.py")
    for table, part in (("providers/builtin/table.py", "BUILTINS"), ("sources/table.py", "FORMATS")):
        context, added = (line[1:] for line in reader.text(part).splitlines(keepends=True))
        path = tmp_path / "src/berm" / table
        path.write_text(path.read_text().replace(context, context + added))

    reader.shell("export PYTHONPATH=$PWD/src && mkdir site && cd site")
    reader.run("Rollback:", exits={"berm apply": [0, 1]})
    assert (tmp_path / "site/uploads").is_dir()
    reader.berm.write({"folders.txt": "logs\nuploads\n"})
    reader.berm.plan("-detailed-exitcode")
    assert reader.berm("synth").stdout == "logs\nuploads\n"
    (tmp_path / "site/logs").rmdir()
    assert 'folder.all["logs"] was deleted' in reader.berm("drift", status=2).stdout
    reader.shell("berm plan -out=../saved && berm apply ../saved && test -d logs")


@pytest.mark.page("docs/testing.md")
def test_testing(reader, berm, tofu):
    for part in ("def test_opentofu_takes_over", "def test_same_as_opentofu"):
        names = {}
        exec(reader.text(part), names)
        directory = berm.at(part.removeprefix("def "))
        names[part.removeprefix("def ")](directory, tofu.at(directory.directory))

    reader.berm = berm.at(ROOT)
    reader.berm.env |= {"BERM_VENV": sys.prefix, "BERM_LAB": str(lab_home())}
    reader.run("$ scripts/compare")


def test_the_readme_quotes_the_measurements():
    measured = (ROOT / "docs/performance.md").read_text().splitlines()
    quoted = re.findall(r"(?m)\| ([\d.]+) s \| ([\d.]+) s \|$", (ROOT / "README.md").read_text())

    def is_measured(*times):
        rows = [[float(cell) for cell in re.findall(r"\| ([\d.]+) (?=\|)", row)] for row in measured]
        return any(
            all(any(abs(cell - each) <= each / 100 for cell in row) for each in map(float, times)) for row in rows
        )

    assert quoted
    assert [times for times in quoted if not is_measured(*times)] == []
