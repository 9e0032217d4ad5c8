"""Values as MessagePack: exact bytes, round trips, and damaged input."""

import random
from decimal import Decimal

import pytest
from msgspec.msgpack import Ext
from msgspec.msgpack import encode as pack

from berm.values.core import ANY_UNKNOWN, NULL, SENSITIVE, BadValue, List, Map, Marked, Object, Set, Tuple, type_of
from berm.values.equality import same
from berm.values.msgpack_codec import decode, encode
from berm.values.numbers import Float64
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Unknown, list_of, map_of, object_of, set_of, tuple_of

UNREFINED = Ext(0, b"\0")
NAMED = object_of({"name": STRING})


def refined(known):
    return Ext(12, pack(known))


CASES = [
    ("Infinity", STRING, "Infinity"),
    (True, BOOL, True),
    (STRING.null, STRING, None),
    (2**64 - 1, NUMBER, 2**64 - 1),
    (-(2**63) - 1, NUMBER, "-9223372036854775809"),
    (Decimal("0.1"), NUMBER, "0.1"),
    (Float64("0.1"), NUMBER, 0.1),
    (List([Decimal("-Infinity"), Float64("0.5")], NUMBER), list_of(NUMBER), [float("-inf"), 0.5]),
    (List([10**30, NUMBER.null], NUMBER), list_of(NUMBER), [str(10**30), None]),
    (STRING.unknown, STRING, UNREFINED),
    (Unknown(STRING, True, "a"), STRING, refined({1: False, 2: "a"})),
    (Unknown(NUMBER, False, "", 0, Decimal("2.5")), NUMBER, refined({3: [0, True], 4: ["2.5", True]})),
    (Unknown(set_of(BOOL), True, "", 1, 2), set_of(BOOL), refined({1: False, 5: 1, 6: 2})),
    (Map({"b": "x", "a": STRING.unknown}, STRING), map_of(STRING), {"a": UNREFINED, "b": "x"}),
    (Object(b=1, a=BOOL.null), object_of({"a": BOOL, "b": NUMBER}), {"a": None, "b": 1}),
    (Tuple(["a", 1]), tuple_of([STRING, NUMBER]), ["a", 1]),
    (NULL, DYNAMIC, None),
    (ANY_UNKNOWN, DYNAMIC, UNREFINED),
    (STRING.null, DYNAMIC, [b'"string"', None]),
    (Object(a=BOOL.unknown), object_of({"a": DYNAMIC}), {"a": [b'"bool"', UNREFINED]}),
    (Tuple([NULL, 1]), DYNAMIC, [b'["tuple",["dynamic","number"]]', [None, 1]]),
    (List(["a"], STRING), list_of(DYNAMIC), [[b'"string"', "a"]]),
    (Map({"k": 1}, NUMBER), map_of(DYNAMIC), {"k": [b'"number"', 1]}),
    (Set((), DYNAMIC), set_of(DYNAMIC), []),
]


@pytest.mark.parametrize(("value", "declared", "plain"), CASES)
def test_round_trip(value, declared, plain):
    assert encode(value, declared) == pack(plain)
    for as_type in (declared, DYNAMIC, type_of(value)):
        decoded = decode(encode(value, as_type), as_type)
        assert same(decoded, value)
        assert type(decoded) is type(value)


@pytest.mark.parametrize(
    ("plain", "declared", "value"),
    [
        (3.0, NUMBER, 3),
        ("1e2", NUMBER, 100),
        ({"e\u0301": "e\u0301"}, map_of(STRING), Map({"é": "é"}, STRING)),
        (["b", None, "a", "b"], set_of(STRING), Set(["a", "b", STRING.null], STRING)),
        (Ext(7, b"anything"), BOOL, BOOL.unknown),
        (refined({1: True}), BOOL, BOOL.null),
        (refined({3: [1, False], 99: "later"}), NUMBER, Unknown(NUMBER, lower=1)),
    ],
)
def test_decoding_normalises(plain, declared, value):
    assert same(decode(pack(plain), declared), value)


def test_an_oversized_refinement_is_dropped():
    assert decode(encode(Unknown(STRING, True, "x" * 2000), STRING), STRING) == Unknown(STRING, True)


def test_an_object_remembers_its_bytes():
    value = Object(name="é")
    data = encode(value, NAMED)
    assert encode(value, NAMED) is data
    assert decode(data, NAMED, value) is value
    assert encode(decode(data, NAMED), NAMED) is data
    assert decode(pack({"name": "other"}), NAMED, value) == {"name": "other"}
    assert encode(decode(pack({"name": "e\u0301"}), NAMED), NAMED) == data
    assert encode(value, DYNAMIC) != data


def test_marks_are_refused():
    with pytest.raises(TypeError):
        encode(Object(name=Marked("secret", SENSITIVE)), NAMED)


@pytest.mark.parametrize(
    ("data", "declared", "message"),
    [
        (pack({"name": 1}), NAMED, '"name": string required'),
        (pack({}), NAMED, 'attribute "name" is required'),
        (pack({"name": None, "x": 1}), NAMED, 'attribute "x" is not expected'),
        (pack(True), NUMBER, "number required"),
        (pack(float("nan")), NUMBER, "not a number"),
        (pack("a"), DYNAMIC, "a value with its type required"),
        (pack([b'"what"', 1]), DYNAMIC, "not a well-formed"),
        (b"", STRING, "not a well-formed"),
        pytest.param(b"\x91" * 100_000, STRING, "nested too deeply", id="deep"),
    ],
)
def test_what_does_not_fit_is_refused(data, declared, message):
    with pytest.raises(BadValue, match=message):
        decode(data, declared)


def test_damaged_bytes_raise_nothing_but_bad_value():
    chance = random.Random(1)
    whole = Object({f"a{index}": case[0] for index, case in enumerate(CASES)})
    declared = object_of({f"a{index}": case[1] for index, case in enumerate(CASES)})
    refused = 0
    for _ in range(3000):
        data = bytearray(encode(whole, declared))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            decode(bytes(data), declared)
        except BadValue:
            refused += 1
    assert refused > 1000
