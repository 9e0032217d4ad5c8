"""What a user's Python file may do with a string that holds a reference, and the ways in which it can end."""

import pytest

from berm.authoring.expressions import expression
from berm.authoring.running import executed
from berm.diagnostics import BermError, SourceFile

START = "import json, os, re, sys, textwrap, yaml, berm.authoring\nname = f\"logs-{berm.authoring.Ref('var.a')}\"\n"


def run(folder, text, **modules):
    for name, content in {"stack": text, **modules}.items():
        (folder / f"{name}.py").write_text(content)
    with executed(SourceFile("stack.py", text), folder) as names:
        return expression(names.get("result"))


@pytest.mark.parametrize(
    "misuse",
    [
        "name[:5]",
        "name[:63]",
        "name[-1]",
        "name.lower()",
        "name.replace('_', '-')",
        "name.split('.')[0]",
        "name.startswith('logs-prod')",
        "name.encode()",
        "len(name)",
        "name == 'logs-prod'",
        "'prod' in name",
        "name in ('a', 'b')",
        "{'logs-prod': 3}.get(name, 1)",
        "f'{name:.4}'",
        "[each for each in name]",
        "re.sub('_', '', name)",
        "os.path.basename(name)",
        "json.dumps([name])[:4]",
    ],
)
@pytest.mark.parametrize("file", ["stack", "parts"])
def test_looking_inside_is_an_error_at_its_line(tmp_path, misuse, file):
    text = f"{START}result = {misuse}"
    with pytest.raises(BermError, match=rf"{file}\.py:3: .* holds var\.a, which is not known"):
        run(tmp_path, text if file == "stack" else "import parts", parts=text)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("name + '!'", '"logs-${var.a}!"'),
        ("'/'.join([name, 'b'.upper()])", '"logs-${var.a}/B"'),
        ("os.path.join('a', name)", '"a/logs-${var.a}"'),
        ("'<{}>'.format(name) if name is not None else ''", '"<logs-${var.a}>"'),
        ("'a=X'.replace('X', name)", '"a=logs-${var.a}"'),
        ("yaml.safe_dump({'a': name})", '"a: logs-${var.a}\\n"'),
        ("textwrap.dedent(f'  {name}')", '"logs-${var.a}"'),
        ("[name, 'b'][:len([1])]", '["logs-${var.a}"]'),
    ],
)
def test_passing_it_on_is_fine(tmp_path, use, expected):
    assert run(tmp_path, f"{START}result = {use}") == expected


@pytest.mark.parametrize(
    "damage",
    [
        "textwrap.wrap(name, 12, break_on_hyphens=False)[0]",
        "str.lower(name)",
        "str.replace(name, '_', '-')",
        "str.split(name, '.')[0]",
    ],
)
def test_what_a_library_damaged_is_noticed(tmp_path, damage):
    with pytest.raises(BermError, match="changed in Python"):
        run(tmp_path, f"{START}result = {damage}")


def test_a_pattern_may_have_the_name_of_a_method(tmp_path):
    assert run(tmp_path, "class Kind:\n  title = 1\nmatch 1:\n  case Kind.title:\n    result = 2") == "2"


def test_annotations_and_dataclasses_work(tmp_path):
    text = (
        "from __future__ import annotations\nimport dataclasses, typing\n"
        "@dataclasses.dataclass\nclass A:\n  kind: typing.ClassVar[int] = 1\n  size: int\n"
        "sizes = {}\nsizes['a'] = A(2).size\nsizes['a'] += 1\nresult = sizes['a']"
    )
    assert run(tmp_path, text) == "3"


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("raise BaseException('no')", "BaseException: no"),
        ("raise GeneratorExit", "GeneratorExit"),
        ("sys.exit()", "without calling exit"),
        ("sys.exit('why')", "SystemExit: why"),
        ("raise type('Odd', (Exception,), {'__str__': lambda self: 1})", "Odd"),
        ("raise BaseExceptionGroup('all', [SystemExit()])", "all"),
    ],
)
def test_any_ending_is_a_diagnostic(tmp_path, ending, said):
    with pytest.raises(BermError, match=rf"stack\.py:3: .*{said}"):
        run(tmp_path, START + ending)
