from berm.lang.display import show_value
from tests.lang.outcomes import evaluate

VALUES = [
    '"quote \\" tab \\t $${x} é \\u0007"',
    '{ "a b" = ["two\\n EOT", 1.5, true], c = {}, d = [] }',
    "tomap({ a = tolist([toset([2, 1])]), b = [] })",
    "[null, tostring(null), tonumber(null), tobool(null), tolist(null), true ? null : [1], true ? null : { a = 1 }]",
    'true ? null : tomap({ a = ["x"] })',
    '[sensitive("a"), { b = sensitive([]) }, 1 / 3, 1e30]',
]


def test_values_print_as_in_opentofus_console(tofu):
    for text in (f"[{', '.join(VALUES)}]", '"top\\nlevel\\n"'):
        assert show_value(evaluate(text)) + "\n" == tofu("console", input=text + "\n").stdout


def test_unknown():
    assert show_value(evaluate("[local.string]")) == "[\n  (known after apply),\n]"
