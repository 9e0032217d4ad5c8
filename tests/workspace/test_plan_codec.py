import msgspec
import pytest

from berm.diagnostics import SourceFile
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant, make_host
from berm.lang.display import show_value
from berm.values.core import EPHEMERAL, Object, Tuple, type_of
from berm.values.marks import mark, marked_paths
from berm.values.types import DYNAMIC, STRING, Unknown, list_of
from berm.workspace.plan_codec import Packer, Unpacker


def round_trip(item):
    packer = Packer()
    packed = msgspec.msgpack.encode(packer.pack(item))
    return Unpacker([], packer.types).unpack(msgspec.msgpack.decode(packed))


@pytest.mark.parametrize(
    "text",
    [
        "null",
        "0.1",
        "123456789012345678901234567890",
        '[null, tolist([]), toset(["b", "a"]), tomap({a = tostring(null)})]',
        '{a = sensitive("x"), b = [1, sensitive({c = 2})], d = sensitive(null)}',
        'sensitive(toset(["x"]))',
    ],
)
def test_values_keep_their_types_and_marks(text):
    value = constant(parse_expression(SourceFile("test", text)), host=make_host("."))
    back = round_trip(value)
    assert type_of(back) is type_of(value)
    assert show_value(back) == show_value(value)
    assert sorted(marked_paths(back), key=str) == sorted(marked_paths(value), key=str)


def test_unknowns_keep_what_is_known_of_them():
    value = Tuple([Unknown(STRING, not_null=True, prefix="vpc-"), DYNAMIC.unknown, list_of(STRING).unknown])
    assert round_trip(value) == value


def test_ephemeral_values_are_dropped():
    assert round_trip(Object(a=mark("secret", EPHEMERAL), b="kept")) == Object(a=STRING.null, b="kept")
