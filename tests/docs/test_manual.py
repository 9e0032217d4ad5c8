"""What holds for every page: its blocks are run, its commands exist, its links lead somewhere."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from berm.cli import table
from berm.cli.shared_flags import EVERYWHERE
from tests.docs.excuses import BLOCKS, COMMANDS, is_excused
from tests.docs.manual import PAGES, ROOT, blocks_under, read_page

BEFORE_COMMANDS = {"chdir", "help", "version", "install-autocomplete", "uninstall-autocomplete"}
EXAMPLES = sorted(path.name for path in (ROOT / "examples").iterdir() if path.is_dir())


def test_every_block_belongs_to_a_test():
    modules = [import_module(f"tests.docs.{path.stem}") for path in Path(__file__).parent.glob("test_*.py")]
    tests = [each for module in modules for name, each in vars(module).items() if name.startswith("test_")]
    marks = [mark for test in tests for mark in getattr(test, "pytestmark", ()) if mark.name == "page"]
    claimed = {block for mark in marks for block in blocks_under(*mark.args)}
    assert [
        block for page in PAGES for block in blocks_under(page) if not (block in claimed or is_excused(block))
    ] == []


def test_every_excuse_is_needed():
    commands = [step.command for page in PAGES for block in blocks_under(page) for step in block.steps]
    assert [start for start in COMMANDS if not any(command.startswith(start) for command in commands)] == []
    assert [key for key in BLOCKS if sum(key[1] in block.text for block in blocks_under(key[0])) != 1] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page):
    texts = [step.command for block in blocks_under(page) for step in block.steps] + read_page(page).spans
    calls = [
        call for text in texts for call in re.findall(r"(?m)(?:^|&& |\| |exec )berm ((?:'[^']*'|[^|&>;#\n])+)", text)
    ]
    assert [(call, mistake) for call in calls if (mistake := mistake_in(call))] == []


def test_mistakes_are_noticed():
    assert mistake_in("-chdir=a state mv -dry-run a b") is None
    assert mistake_in("state shift a b") == "no such command"
    assert mistake_in("plan -output=a") == "no flag output"


def mistake_in(call):
    words = shlex.split(call)
    while words and words[0].lstrip("-").partition("=")[0] in BEFORE_COMMANDS:
        del words[0]
    # Some spans are no command line: `berm COMMAND -help`, and what a lock says of its holder.
    if not words or words[0].isupper() or "=" in words[0]:
        return None
    name = next((each for each in (" ".join(words[:2]), words[0]) if each in table.COMMANDS), None)
    if name is None:
        return None if len(words) == 1 and table.subcommands(words[0]) else "no such command"
    known = {flag.name for flag in (*import_module(table.module_name(name)).FLAGS, *EVERYWHERE)} | {"help"}
    flags = [match[1] for word in words if (match := re.match(r"\[?--?([a-z][\w-]*)", word))]
    return next((f"no flag {flag}" for flag in flags if flag not in known), None)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def is_broken(link):
        name, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / name if name else ROOT / page).resolve()
        return not target.exists() or (anchor and anchor not in read_page(target).anchors)

    assert [link for link in read_page(page).links if "://" not in link and is_broken(link)] == []


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} - set(read_page("README.md").links) == set()


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_is_taken_by_a_test(name):
    taken = re.compile(rf'"examples/{name}["/]|example\("{name}"\)|"examples" / "{name}"')
    assert any(taken.search(path.read_text()) for path in (ROOT / "tests").rglob("test_*.py"))


def test_nothing_installs_berm_by_its_name():
    """It is not on PyPI, where the name could fetch a stranger's package."""
    files = [*(ROOT / page for page in PAGES), *(ROOT / "src").rglob("*.py")]
    assert [path.name for path in files if re.search(r"berm\[|pip install \W?berm", path.read_text())] == []
