from berm.values.sets import has_known_length, make_set
from berm.values.types import STRING
from tests.lang.outcomes import berm_outcome, peer_outcomes

SETS = [
    'toset(["b", "B", "é", "", "10", "9", null])',
    "toset([10, 9, -1.5, 9.0])",
    "toset([true, false])",
    'toset([{ port = 443, name = "a b" }, { port = 80, name = "a b" }, { port = 1, name = null }])',
    'toset([["a", "b"], ["a"], [], ["a\\n"], ["é"]])',
    "toset([{ a = 1 }, { b = 1 }, { a = 1, b = 2 }, {}])",
    "toset([[10, true], [9, false], [1e10, true], [0.00001, true]])",
]


def test_the_order_is_that_of_opentofu(tofu):
    lists = [f"tolist({text})" for text in SETS]
    assert list(map(berm_outcome, lists)) == peer_outcomes(tofu, lists)


def test_unknown_elements_are_never_merged():
    elements = make_set([STRING.unknown, "a", STRING.unknown, "a"], STRING)
    assert elements == ["a", STRING.unknown, STRING.unknown]
    assert not has_known_length(elements)
    assert has_known_length(make_set([STRING.unknown], STRING))
