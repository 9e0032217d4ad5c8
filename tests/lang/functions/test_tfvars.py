import pytest

from berm.lang.display import show_value
from berm.lang.functions.tfvars import decode_tfvars, encode_expr, encode_tfvars
from berm.values.core import BadValue, Tuple
from berm.values.equality import same
from berm.values.types import STRING
from tests.lang.outcomes import evaluate

VALUE = '{ a = 1, long_name = "x\\n$${y}", m = { "a b" = [1.5, { x = true, yy = 2 }, []], c = {} }, z = null }'


def test_the_text_is_that_of_terraform(terraform):
    terraform.write(
        'terraform {\n required_providers {\n terraform = { source = "terraform.io/builtin/terraform" }\n }\n}\n'
    )
    terraform.init()
    calls = f"provider::terraform::encode_tfvars({VALUE}), provider::terraform::encode_expr({VALUE})"
    printed = terraform("console", input=f"[{calls}]\n").stdout
    assert printed == show_value(Tuple([encode_tfvars(evaluate(VALUE)), encode_expr(evaluate(VALUE))])) + "\n"


def test_round_trip():
    assert same(decode_tfvars(encode_tfvars(evaluate(VALUE))), evaluate(VALUE))


def test_unknown():
    assert encode_expr(evaluate("[local.string]")) == encode_tfvars(evaluate("{ a = local.any }")) == STRING.unknown


@pytest.mark.parametrize("text", ["a = b", "a = upper(1)", "a {}", "a ="])
def test_only_constants_are_decoded(text):
    with pytest.raises(BadValue):
        decode_tfvars(text)


@pytest.mark.parametrize("text", ["[]", "null", '{ "a b" = 1 }'])
def test_only_variables_are_encoded(text):
    with pytest.raises(BadValue):
        encode_tfvars(evaluate(text))
