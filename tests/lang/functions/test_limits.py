"""Input that would exhaust memory or time, or that the peers turn into nonsense, is refused with a reason."""

import pytest

from berm.diagnostics import BermError
from tests.lang.outcomes import evaluate

ALIASES = "a0: &a0 [x, x]\\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("range(1e30)", "more than 1024 values"),
        ("setproduct(range(1000), range(1000), range(1000))", "more than 1,000,000 elements"),
        ('format("%999999999d", 1)', "must not be over 1,000,000"),
        ('format("%.999999999f", 1)', "must not be over 1,000,000"),
        ('indent(1e12, "a\\nb")', "longer than"),
        ('replace(format("%99999s", ""), " ", format("%99999s", ""))', "longer than"),
        (f'yamldecode("{ALIASES}")', "25,000,000 parts"),
        ('yamldecode(replace(format("%500s", ""), " ", "["))', "nested more than"),
        ('jsondecode(replace(format("%50000s", ""), " ", "["))', "nested too deeply"),
        ('jsondecode("${replace(format("%900s", ""), " ", "[")}${replace(format("%900s", ""), " ", "]")}")', "nested"),
        ('jsondecode("1e999999")', "digits"),
        ('parseint(format("1%09999d", 0), 10)', "digits"),
        ('fileset(".", replace(format("%30s", ""), " ", "{a,b}"))', "alternatives"),
        ('file("a\\u0000")', "null character"),
        ('cidrsubnet("10.0.0.0/16", 2, -1)', "does not accommodate"),
        ('cidrsubnet("10.0.0.0/16", -1, 0)', "insufficient address space"),
    ],
    ids=lambda value: value[:30],
)
def test_refused(text, message):
    with pytest.raises(BermError, match=message):
        evaluate(text)


def test_fileset_follows_links_but_not_round_a_loop(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.txt").touch()
    (tmp_path / "real/loop").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to("real")
    assert evaluate('fileset(".", "**/*.txt")', tmp_path) == ["link/a.txt", "real/a.txt"]
