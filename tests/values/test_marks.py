from berm.values.core import EPHEMERAL, SENSITIVE, UNKNOWN, Marked, traits
from berm.values.equality import same
from berm.values.marks import bare, mark, mark_paths, marked_paths
from berm.values.paths import at, show_path
from tests.lang.outcomes import describe, evaluate

VALUE = evaluate('{ a = tolist([1, sensitive(2)]), b = sensitive({ c = sensitive("x") }), d = local.map }')


def test_marks_combine_and_come_off_separately():
    both = mark(mark("a", SENSITIVE), EPHEMERAL)
    assert both == Marked("a", SENSITIVE | EPHEMERAL)
    assert bare(both, SENSITIVE) == Marked("a", EPHEMERAL)


def test_paths_restore_the_marks():
    paths = list(marked_paths(VALUE))
    assert paths == [("a", 1), ("b",), ("b", "c")]
    assert (traits(VALUE), traits(bare(VALUE))) == (SENSITIVE | UNKNOWN, UNKNOWN)
    assert same(mark_paths(bare(VALUE), [*paths, ("missing", 0)]), VALUE)


def test_a_path_into_a_set_marks_the_set():
    assert describe(mark_paths(evaluate("toset([1])"), [(0,)])) == "sensitive(set(number)[1])"


def test_following_a_path():
    assert at(VALUE, ("a", 0)) == 1
    assert at(VALUE, ("a", 2)) is None
    assert at(VALUE, ("d", "key")) is VALUE["d"]
    assert show_path(("rule", 0, "a b", "name")) == 'rule[0]["a b"].name'
