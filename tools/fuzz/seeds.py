"""Starting inputs, all from this repository: its examples, its tests' cases, and the strings in its tests' code."""

import ast
import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LONGEST = 4096


def files(*patterns):
    paths = [path for folder in ("examples", "tests") for each in patterns for path in (ROOT / folder).rglob(each)]
    return [path.read_bytes()[:LONGEST] for path in sorted(paths)]


def strings(folder, containing=""):
    """The string literals in a folder of tests in which a regular expression is found."""
    return [text.encode(errors="replace") for text in _literals(folder) if re.search(containing, text)]


def cases(pattern, separator):
    """The parts of the tests' data files."""
    paths = sorted((ROOT / "tests").glob(pattern))
    return [part[:LONGEST] for path in paths for part in re.split(separator, path.read_bytes()) if part]


@cache
def _literals(folder):
    trees = [ast.parse(path.read_bytes()) for path in sorted((ROOT / "tests" / folder).rglob("*.py"))]
    values = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    return sorted({value for value in values if isinstance(value, str) and 0 < len(value) <= LONGEST})
