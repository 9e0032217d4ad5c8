"""What the YAML of packages and plans files means, and what is refused."""

import pytest

from berm.diagnostics import BermError, Diagnostics, SourceFile, Span
from berm.sources.runbooks.entries import plain_data, read_entries
from berm.sources.runbooks.templates import render


def entries(text):
    return read_entries(SourceFile("params.yaml", text), Diagnostics()).mapping()


@pytest.mark.parametrize(
    ("written", "in_package", "in_plans_file"),
    [
        ("on", "true", "true"),
        ("n", "false", "n"),
        ("012", "10", "012"),
        ("0x1F", "31", "0x1F"),
        ("1e3", "1000", "1e3"),
        ("5.70", "5.7", "5.70"),
        ("1.0", "1", "1.0"),
        ("1000000", "1000000", "1000000"),
        ("'5.70'", "5.70", "5.70"),
        ("!!str 012", "012", "012"),
        ("1.2.3", "1.2.3", "1.2.3"),
        ("-Xmx1G", "-Xmx1G", "-Xmx1G"),
        ("2020-01-02", "2020-01-02", "2020-01-02"),
        ("1:30", "1:30", "1:30"),
    ],
)
def test_a_bare_value(written, in_package, in_plans_file):
    entry = entries(f"é: {written}")["é"]
    assert (entry.value_text(True), entry.value_text(False)) == (in_package, in_plans_file)


def test_a_list_is_read_as_kubernetes_reads_it():
    assert plain_data(entries("a: [2020-01-02, on, 012, '012']")["a"].value_text(True)) == [
        "2020-01-02",
        True,
        10,
        "012",
    ]


@pytest.mark.parametrize(
    "text", ["---\n---\na: 1\n---\n# end\n", "a: 1", "a: 1\r\n...\r\n", "<<: [{a: 1}, {a: 2}]", "%YAML 1.1\n---\na: 1"]
)
def test_ordinary_forms(text):
    assert entries(text)["a"].text() == "1"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: 1\n---\nb: 2", "params.yaml:3: .* one document"),
        ("[" * 100_000, "nest"),
        ("a: &a [*a]", "alias"),
        ("a: &a 1\nb: &a 2", "duplicate anchor"),
        ("? [a]\n: b", "key"),
        ("a: \0", "character"),
        ("a: " + "x" * (5 << 20), "over 4 MB"),
    ],
    ids=range(7),
)
def test_refusals(text, said):
    with pytest.raises(BermError, match=said):
        entries(text)


@pytest.mark.parametrize("call", ['repeat 9000000000 "a"', 'repeat 900000 (repeat 900000 "a")', "until 900000000"])
def test_a_function_cannot_fill_the_memory(call):
    source = SourceFile("a.yaml", f"{{{{ {call} | len }}}}")
    with pytest.raises(BermError, match="too large"):
        render(source.text, Span(source, 0, 0), {}, ())
