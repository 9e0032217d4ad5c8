"""Reading packages and plans files: what is accepted, and where each mistake is reported."""

import pytest

from berm.diagnostics import BermError, SourceFile, error
from berm.model.declarations import Module
from berm.runbook.packaging import verify
from berm.sources.runbooks.beside import add_plans
from berm.sources.runbooks.parameters import for_templates, resolve
from berm.sources.runbooks.reading import read_package

OPERATOR = """name: shop
operatorVersion: 1.0.0
appVersion: 5.70
tasks:
  - {name: app, kind: Apply, spec: {resources: [app.yaml]}}
plans:
  deploy:
    phases: [{name: main, steps: [{name: all, tasks: [app]}]}]
"""
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
BUDGET = "apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n"
PLANS = """apiVersion: berm.dev/v1
parameters:
  - {name: size, type: integer, default: 1, trigger: go}
tasks:
  - name: one
    kind: Command
    spec: {command: [echo, hello]}
plans:
  go:
    phases: [{name: main, steps: [{name: all, tasks: [one]}]}]
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


def read(operator=OPERATOR, parameters="[]", template=MAP, encode=str.encode):
    files = {"operator.yaml": operator, "params.yaml": f"parameters: {parameters}", "templates/app.yaml": template}

    def read_file(name):
        if name not in files:
            raise error("Missing", f"{name} does not exist.")
        return SourceFile.decode(name, encode(files[name]))

    return read_package(".", read_file)


def problems(action):
    with pytest.raises(BermError) as raised:
        action()
    return [f"{each.span} {each.summary}" for each in raised.value.diagnostics if each.severity == "error"]


def test_versions_are_text_and_the_default_strategy_depends_on_the_format():
    runbook, module = read(), Module(directory=".")
    add_plans(module, SourceFile("plans", PLANS))
    assert (runbook.package.app_version, runbook.plans["deploy"].parallel) == ("5.70", True)
    assert (module.runbook.plans["go"].parallel, list(module.variables)) == (False, ["size"])


def test_a_byte_order_mark_and_carriage_returns_change_nothing():
    windows = read(encode=lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert windows.package.digest == read().package.digest


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("berm.dev/v1", "berm.dev/v2", ["plans:1 Invalid value"]),
        ("default: 1", "default: many", ["plans:3 Invalid value"]),
        ("default: 1", "pattern: '('", ["plans:3 Invalid value"]),
        ("trigger: go", "trigger: stop", ["plans:3 Unknown trigger"]),
        ("trigger: go", "triger: go", ["plans:3 Unknown field"]),
        ("kind: Command", "kind: Pipe", ["plans:6 Invalid value"]),
        ("kind: Command", "kind: Command\n    timeout: 5", ["plans:7 Invalid value"]),
        ("kind: Command", "kind: Delete", ["plans:7 Unknown field", "plans:7 Invalid value"]),
        ("[echo, hello]", "echo hello", ["plans:7 Invalid value"]),
        ("[echo, hello]", "[echo, {{ .Params.size }}]", ["plans:7 Invalid YAML"]),
        ("[echo, hello]", "[env, /bin/bash, -ec, 'echo {{ .Params.size }}']", ["plans:7 Template in a shell script"]),
        ("[echo, hello]", "[bash, -o, pipefail, -c, '{{ .Params.size }}']", ["plans:7 Template in a shell script"]),
        ("command: [echo, hello]", "script: 'echo {{ .Params.size }}'", ["plans:7 Template in a shell script"]),
        ("[one]", "[two, three]", ["plans:10 Unknown task"] * 2),
        ("  go:\n", "  go:\n    strategy: Serial\n", ["plans:10 Unknown strategy"]),
        ("plans:\n", "  - {name: one, kind: Dummy}\nplans:\n", ["plans:8 Duplicate task"]),
        ("plans:\n", "? [a]\n: b\nplans:\n", ["plans:8 Invalid YAML"]),
        (PLANS, "", ["plans:1 Invalid value"]),
        (PLANS, "[" * 100_000, ["plans:1 Invalid YAML"]),
        (PLANS, BOMB, None),
    ],
    ids=lambda each: str(each)[:30],
)
def test_mistakes_in_a_plans_file(old, new, expected):
    found = problems(lambda: add_plans(Module(directory="."), SourceFile("plans", PLANS.replace(old, new))))
    assert found == expected if expected else found[0].endswith("Invalid YAML")


def test_a_value_may_follow_a_shell_script_as_an_argument():
    text = PLANS.replace("[echo, hello]", """[sh, -c, 'echo "$1"', sh, '{{ .Params.size }}']""")
    add_plans(Module(directory="."), SourceFile("plans", text))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"operator": OPERATOR.replace("deploy", "install")}, "operator.yaml:6 No deploy plan"),
        ({"operator": OPERATOR.replace("shop", "../shop")}, "operator.yaml:1 Invalid value"),
        ({"operator": OPERATOR.replace("1.0.0", "newest")}, "operator.yaml:2 Invalid value"),
        ({"operator": OPERATOR.replace("app.yaml", "../params.yaml")}, "operator.yaml:5 Invalid template name"),
        ({"operator": OPERATOR.replace("app.yaml", "other.yaml")}, "operator.yaml:5 Unreadable template"),
        ({"template": MAP + "a: {{ .Params.nothing }}"}, "templates/app.yaml:4 Invalid template"),
        ({"template": MAP + 'a: {{ env "HOME" }}'}, "templates/app.yaml:4 Invalid template"),
        ({"template": MAP + "a: {{ if }}"}, "templates/app.yaml:4 Invalid template"),
        (
            {"template": '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}'},
            "templates/app.yaml:1 Invalid template",
        ),
        ({"template": MAP + "a: ["}, "templates/app.yaml:1 Invalid YAML"),
        ({"template": "kind: ConfigMap"}, "templates/app.yaml:1 Invalid manifest"),
        (
            {"template": BUDGET + "spec: {selector: {}}"},
            "templates/app.yaml:1 Disruption budget cannot be converted",
        ),
    ],
)
def test_mistakes_in_a_package(changes, expected):
    assert problems(lambda: verify(read(**changes))[1].raise_errors()) == [expected]


@pytest.mark.parametrize(
    ("declared", "given", "seen"),
    [
        ("default: 010", None, "8"),
        ("default: '010'", None, "010"),
        ("default: yes", None, "true"),
        ("required: false", None, ""),
        ("type: integer, required: false", "", ""),
        ("type: number", "1e3", "1e3"),
        ("type: array", None, []),
        ("type: array, default: [1, a, 1.5]", None, [1, "a", 1.5]),
        ("type: map", "{a: [true]}", {"a": [True]}),
        ("enum: [1, 2], pattern: '[0-9]'", "2", "2"),
        ("type: string", None, BermError),
        ("type: integer", "1.5", BermError),
        ("type: integer", "", BermError),
        ("type: boolean", "yes", BermError),
        ("type: array", "a: b", BermError),
        ("enum: [a, b]", "c", BermError),
        ("pattern: '[a-z]+'", "abc\n", BermError),
    ],
)
def test_what_a_template_sees_of_a_parameter(declared, given, seen):
    runbook, values = read(parameters=f"[{{name: p, {declared}}}]"), {} if given is None else {"p": given}
    if seen is BermError:
        assert problems(lambda: resolve(runbook, values))[0].startswith("params.yaml:1")
    else:
        assert for_templates(runbook, resolve(runbook, values)) == {"p": seen}
