import pytest

from berm.diagnostics import BermError
from berm.model.versions import parse_constraints, parse_version


def test_versions_sort_by_semantic_versioning():
    ordered = ["0.9.0", "1.0.0-2", "1.0.0-10", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-beta", "1.0.0", "1.2.0", "1.10.0"]
    assert [str(version) for version in sorted(map(parse_version, reversed(ordered)))] == ordered
    assert parse_version("v1.2") == parse_version("1.2.0")


@pytest.mark.parametrize(
    ("constraint", "allowed", "refused"),
    [
        ("", "0.1.0 9.0.0", "1.0.0-rc1"),
        ("1.2", "1.2.0 1.2.0+build", "1.2.1"),
        ("~> 1.2", "1.2.0 1.9.9", "1.1.9 2.0.0 1.3.0-rc1"),
        ("~> 1.2.3", "1.2.3 1.2.10", "1.2.2 1.3.0"),
        ("~> 1", "1.0.0 1.9.0", "0.9.0 2.0.0"),
        (">=1.0,<2, != 1.5.0", "1.0.0 1.5.1", "0.9.9 1.5.0 2.0.0 2.0.0-rc1"),
        ("> 1, <= 2", "1.0.1 2.0.0", "1.0.0 2.0.1"),
        ("= 2.0.0-rc1", "2.0.0-rc1", "2.0.0 2.0.0-rc2"),
        (">= 2.0.0-rc1", "2.0.0", "2.0.0-rc2"),
    ],
)
def test_allows(constraint, allowed, refused):
    versions = [*allowed.split(), *refused.split()]
    assert [text for text in versions if parse_constraints(constraint).allows(parse_version(text))] == allowed.split()


def test_open_major():
    assert parse_constraints("~> 1").allows(parse_version("2.0.0"), open_major=True)
    assert not parse_constraints("~> 1.0").allows(parse_version("2.0.0"), open_major=True)


def test_canonical_text():
    written = "<4, ~>3.1, >= 3.1, = 3.2.4, ~> 3, >=3.1.0, ~> 3.1.0"
    assert str(parse_constraints(written)) == "~> 3.0, >= 3.1.0, ~> 3.1.0, ~> 3.1, 3.2.4, < 4.0.0"


@pytest.mark.parametrize("text", ["latest", "=> 1", "1.0,", ">", "1.x", "~ 1.0", ">= 1 < 2", "9" * 5000])
def test_invalid_constraints(text):
    with pytest.raises(BermError, match="Invalid version constraint"):
        parse_constraints(text)
