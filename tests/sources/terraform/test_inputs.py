import pytest

from berm.diagnostics import BermError, Diagnostics
from berm.sources.terraform.inputs import collect_variables, parse_variable

DECLARATIONS = """
variable "plain" { default = "unused" }
variable "anything" { type = any }
variable "port" { type = number }
variable "secret" {
  type      = map(number)
  sensitive = true
}
"""


@pytest.fixture
def collect(load, tmp_path):
    def run(files={}, environment={}, arguments=()):  # noqa: B006
        module, problems = load({"main.tf": DECLARATIONS, **files}).module, Diagnostics()
        options = {"environment": environment, "arguments": arguments, "problems": problems}
        return collect_variables(module, root=tmp_path, **options), problems

    return run


FILES = ["terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars.json", "b.auto.tfvars"]


@pytest.mark.parametrize("count", range(len(FILES) + 1))
def test_precedence_of_automatic_sources(count, collect):
    files = {name: {"plain": name} if name.endswith("json") else f'plain = "{name}"' for name in FILES[:count]}
    assert collect(files, {"TF_VAR_plain": "environment"}) == ({"plain": ["environment", *FILES][count]}, [])


def test_options_win_in_their_order_and_only_the_winner_is_checked(collect):
    files = {"z.auto.tfvars": "port = []", "given.tfvars": "\ufeffport = 1\r\nplain = 1\r\n"}
    arguments = [("var", "port=x"), ("var-file", "given.tfvars"), ("var", "plain=a=b")]
    assert collect(files, arguments=arguments) == ({"port": 1, "plain": "a=b"}, [])


def test_text_in_json_is_normalised_like_any_other(collect):
    files = {"terraform.tfvars.json": '\ufeff{"anything": {"e\u0301": "e\\u0301"}}'}
    assert collect(files) == ({"anything": {"\u00e9": "\u00e9"}}, [])


def test_text_is_parsed_by_type_and_returned_as_given(collect):
    environment = {"TF_VAR_plain": "[1]", "TF_VAR_anything": "[1]", "TF_VAR_port": "80", "TF_VAR_secret": '{a="1"}'}
    assert collect({}, environment) == ({"plain": "[1]", "anything": [1], "port": "80", "secret": {"a": "1"}}, [])


def test_json_strings_are_not_templates(collect):
    assert collect({"terraform.tfvars.json": {"plain": "${x}"}}) == ({"plain": "${x}"}, [])


def test_undeclared_variables(collect):
    files = {"terraform.tfvars": "prot = 1\nb = 1\nc = 1\nd = 1"}
    values, problems = collect(files, {"TF_VAR_e": "1"}, [("var", "f=1")])
    assert values == {}
    assert [each.severity for each in problems] == ["error", "warning", "warning", "warning"]
    assert 'terraform.tfvars:1 sets "prot"' in problems[1].detail
    assert problems[3].detail.endswith("c, d.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": {"terraform.tfvars": '\nport = "x"'}}, "terraform.tfvars:2: Invalid value for input variable"),
        ({"files": {"terraform.tfvars": "port = var.x"}}, "terraform.tfvars:1: Variables not allowed"),
        ({"environment": {"TF_VAR_port": "x"}}, "from TF_VAR_port does not fit var.port"),
        ({"environment": {"TF_VAR_plain": "\udcff"}}, "not valid UTF-8"),
        ({"arguments": [("var", "port")]}, "Invalid -var option"),
        ({"arguments": [("var-file", "absent.tfvars")]}, "absent.tfvars cannot be read"),
    ],
)
def test_errors(options, message, collect):
    values, [problem] = collect(**options)
    assert values == {}
    assert message in str(problem)


@pytest.mark.parametrize(
    "options",
    [
        {"files": {"terraform.tfvars": '\nsecret = { hunter2 = "hunter2" }'}},
        {"files": {"terraform.tfvars": "\nsecret = hunter2"}},
        {"files": {"terraform.tfvars": '\nsecret = "hunter2'}},
        {"files": {"terraform.tfvars.json": '\n{"secret": {"hunter2": 1}, "port": "x"}'}},
        {"arguments": [("var", "secret=\n{hunter2 hunter2}")]},
    ],
)
def test_errors_keep_the_line_number_but_never_show_a_secret(options, collect):
    _, problems = collect(**options)
    assert problems[0].span.line == 2
    assert not any("hunter2" in f"{each}{each.values}{each.span.source.text}" for each in problems)


def test_prompt(load):
    variables = load({"main.tf": DECLARATIONS}).module.variables
    assert parse_variable(variables["anything"], "{ a = true }") == {"a": True}
    with pytest.raises(BermError, match="a number is required"):
        parse_variable(variables["port"], "eighty")
