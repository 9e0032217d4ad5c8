import pytest

from berm.values.core import BadValue, type_of
from berm.values.equality import same
from berm.values.json_codec import from_json, to_json
from berm.values.types import DYNAMIC, NUMBER, STRING, list_of, object_of, type_from_json, type_to_json
from tests.lang.outcomes import evaluate


@pytest.mark.parametrize(
    "text",
    [
        "1 / 3",
        "[1 / 0, -1 / 0]",
        "1e40",
        "tostring(null)",
        '{ b = toset([2, 1]), a = ["é", true, null], c = tomap({ k = [] }) }',
    ],
)
def test_round_trip(text):
    value = evaluate(text)
    for declared in (type_of(value), DYNAMIC):
        assert same(from_json(to_json(value, declared), declared), value)
    assert type_from_json(type_to_json(type_of(value))) is type_of(value)


def test_a_dynamic_attribute_is_written_with_its_type():
    declared = object_of({"b": DYNAMIC, "a": STRING})
    written = to_json(evaluate('{ b = [1], a = sensitive("x") }'), declared)
    assert written == b'{"a":"x","b":{"value":[1],"type":["tuple",["number"]]}}'


@pytest.mark.parametrize(
    ("text", "declared"),
    [("[", STRING), ("{}", list_of(STRING)), ('{"b":1}', object_of({"a": NUMBER})), ("1", DYNAMIC)],
)
def test_what_does_not_fit_is_refused(text, declared):
    with pytest.raises(BadValue):
        from_json(text, declared)
