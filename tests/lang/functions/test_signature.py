import pytest

from berm.diagnostics import BermError
from berm.lang.compiler import make_host
from berm.lang.functions.library import find
from berm.lang.functions.signature import ArgumentError, Parameter, external
from berm.values.core import EPHEMERAL, NULL, SENSITIVE, BadValue, List, Marked, Object, Tuple
from berm.values.types import NUMBER, STRING, list_of
from tests.lang.outcomes import evaluate

HOST = make_host(".")


def test_an_argument_error_names_the_parameter():
    with pytest.raises(ArgumentError) as raised:
        find("join").call(HOST, [",", Tuple(["a"]), Tuple(["b", Tuple()])])
    assert (raised.value.index, raised.value.parameter) == (2, "lists")
    assert str(raised.value) == "element 1: string required, but have tuple"


@pytest.mark.parametrize(("arguments", "message"), [([], '"str" is missing'), (["a", "b"], "too many arguments")])
def test_arity(arguments, message):
    with pytest.raises(BadValue, match=message):
        find("upper").call(HOST, arguments)


@pytest.mark.parametrize(
    "text",
    [
        "tonumber(SECRET)",
        "file(SECRET)",
        "cidrhost(SECRET, 1)",
        "lookup({}, SECRET)",
        "parseint(SECRET, 2)",
        'timeadd("2020-01-01T00:00:00Z", SECRET)',
        'regex("(${SECRET}", "")',
        'yamldecode("*${SECRET}")',
        'templatestring("$${tonumber(a)}", { a = SECRET })',
        "transpose({ (SECRET) = 1 })",
    ],
)
def test_errors_do_not_quote_secrets(text):
    with pytest.raises(BermError, match="hunter"):
        evaluate(text.replace("SECRET", 'lower("HUNTER")'))
    with pytest.raises(BermError, match="hidden") as raised:
        evaluate(text.replace("SECRET", 'sensitive(lower("HUNTER"))'))
    assert "hunter" not in repr([(each.detail, each.values) for each in raised.value.diagnostics])


def test_ephemeral_marks_spread_and_can_be_nulled():
    secret = Marked("a", EPHEMERAL)
    assert find("upper").call(HOST, [secret]) == Marked("A", EPHEMERAL)
    assert find("nonsensitive").call(HOST, [Marked("a", EPHEMERAL | SENSITIVE)]) == secret
    assert find("ephemeralasnull").call(HOST, [Object(a=Tuple([secret, 1]))]) == {"a": [STRING.null, 1]}


def test_a_providers_function_gets_converted_unmarked_arguments():
    calls = []
    function = external(
        [Parameter("names", list_of(STRING))],
        Parameter("sizes", NUMBER, allow_null=True),
        STRING,
        lambda arguments: calls.append(arguments) or "done",
    )
    assert function.call(HOST, [Tuple([Marked(1, SENSITIVE)]), "2", NULL]) == Marked("done", SENSITIVE)
    assert function.call(HOST, [Tuple(), NUMBER.unknown]) == STRING.unknown
    with pytest.raises(ArgumentError, match="must not be null"):
        function.call(HOST, [NULL])
    assert calls == [[["1"], 2, NUMBER.null]]
    assert type(calls[0][0]) is List
