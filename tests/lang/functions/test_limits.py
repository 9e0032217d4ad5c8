"""Input that would exhaust memory or time, or that the peers turn into nonsense, is refused with a reason."""

import sys
from functools import partial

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
        (f"flatten([for a in [1] : {'[for a in [[a, a]] : ' * 30}jsonencode(a){']' * 31})", "25,000,000 parts"),
        (f"jsonencode({'setproduct([' * 4}1{'], range(100))' * 4})", "25,000,000 parts"),
        ('jsondecode("1e4467440737095516199")', "exponent"),
        ('jsondecode("\\ufeff{}")', "byte order mark"),
        ('csvdecode("\\ufeffname\\na")[0].name', r'Did you mean "\\ufeffname"'),
        ('join("", [for _ in range(200) : format("%999999s", "")])', "longer than"),
        ('formatlist("%999999d", range(1000))', "25,000,000 parts"),
        ('[for n in range(1000) : format("%999999d", n)]', "25,000,000 parts"),
        ('split("", format("%999999s%999999s", "", ""))', "1,000,000 elements"),
        ('parseint(format("1%09999d", 0), 10)', "digits"),
        ('fileset(".", replace(format("%30s", ""), " ", "{a,b}"))', "alternatives"),
        ('fileset(".", replace(format("%99999s", ""), " ", "["))', "pattern is longer"),
        ('file("a\\u0000")', "null character"),
        ('cidrsubnet("10.0.0.0/16", 2, -1)', "does not accommodate"),
        ('cidrsubnet("10.0.0.0/16", -1, 0)', "insufficient address space"),
    ],
    ids=lambda value: value[:30],
)
def test_refused(text, message):
    with pytest.raises(BermError, match=message):
        evaluate(text)


@pytest.mark.parametrize(
    "text",
    [
        "try(HUGE, [])",
        "can(HUGE)",
        "try([1 + true, HUGE], [])",
        'try(templatestring("$${HUGE}", {}), [])',
        'try(templatestring("$${HUGE}", { a = sensitive(1) }), [])',
    ],
)
def test_try_does_not_turn_a_limit_into_its_fallback(text):
    with pytest.raises(BermError, match=r"Limit exceeded.*1,000,000 elements"):
        evaluate(text.replace("HUGE", "setproduct(range(1001), range(1000))"))


def test_a_limit_in_a_branch_not_taken_does_not_count():
    assert evaluate("true ? 1 : length(setproduct(range(1001), range(1000)))") == 1
    assert evaluate("can(range(1025))") is False  # That limit is the peers' too.


def test_loops_inside_loops_share_one_allowance(monkeypatch):
    monkeypatch.setattr("berm.lang.frames.MAX_ROUNDS", 110)
    assert evaluate("[for a in range(10) : [for b in range(10) : 1 if a == -b]][0]") == [1]
    with pytest.raises(BermError, match="rounds"):
        evaluate("[for a in range(11) : [for b in range(10) : 1 if a == -b]]")


def test_a_template_that_renders_itself_twice_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("berm.lang.compiler.MAX_INNER_TEMPLATES", 200)
    (tmp_path / "a").write_text('${templatefile("a", {})}' * 2)
    with pytest.raises(BermError, match="64 levels"):
        evaluate('templatefile("a", {})', tmp_path)


def test_a_template_cannot_double_its_variables_without_end(tmp_path):
    (tmp_path / "a").write_text('${templatefile("a", { a = [a, a] })}')
    with pytest.raises(BermError, match="25,000,000 parts"):
        evaluate('templatefile("a", { a = 1 })', tmp_path)


def test_a_chain_past_the_recursion_limit_of_a_host_program_has_a_place(request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)
    with pytest.raises(BermError, match="case:1: Expression too long"):
        evaluate("1 + " * 1400 + "1")


def test_fileset_does_not_backtrack(tmp_path):
    (tmp_path / ("a" * 200)).touch()
    assert evaluate(f'fileset(".", "{"**/" * 30}{"*a" * 40}b")', tmp_path) == []
    assert evaluate(f'fileset(".", "{"*a" * 40}")', tmp_path) == ["a" * 200]


def test_fileset_follows_links_but_not_round_a_loop(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.txt").touch()
    (tmp_path / "real/loop").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to("real")
    assert evaluate('fileset(".", "**/*.txt")', tmp_path) == ["link/a.txt", "real/a.txt"]
