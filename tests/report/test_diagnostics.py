import json
from textwrap import dedent

from berm.diagnostics import Diagnostic, SourceFile, Span, warning
from berm.report.diagnostics import diagnostic_json, render_diagnostics, validate_json

SOURCE = SourceFile("main.tf", '# é\r\nresource "a" "b" {\r\n  input = var.x + 1\r\n}\r\n')


def span_of(text, source=SOURCE):
    start = source.text.index(text)
    return Span(source, start, start + len(text))


def invalid(address):
    values, calls = (("var.x", 'is "t"'),), (("module.m", span_of("#")),)
    return Diagnostic("Invalid operand", "Needs a number.", span_of("var.x"), "error", address, values, calls)


def test_identical_errors_are_grouped():
    assert render_diagnostics([invalid(f"a.b[{n}]") for n in range(5)], color=False) == dedent("""
        Error: Invalid operand

          with 5 instances: a.b[0], a.b[1], a.b[2] and 2 more,
          in module.m, called at main.tf:1,
          on main.tf line 3, in resource "a" "b":
           3:   input = var.x + 1
                        ^^^^^
            ├────────────────
            │ var.x is "t"

        Needs a number.
        """)


def test_colour_underlines_the_span():
    assert "input = \x1b[4mvar.x\x1b[0m + 1" in render_diagnostics([invalid("a.b")], color=True)


def test_warnings_are_consolidated():
    warnings = [warning("Deprecated", text, span_of(text)) for text in ("input", "var", "1")]
    rendered = render_diagnostics(warnings, color=False)
    assert rendered.count("Warning:") == 1
    assert "(and 2 more similar warnings elsewhere)" in rendered
    compact = render_diagnostics(warnings, color=False, compact_warnings=True)
    assert "- Deprecated\n  on main.tf line 3 (and 2 more)\n" in compact
    assert "Needs a number." in render_diagnostics([*warnings, invalid("")], color=False, compact_warnings=True)


def test_long_lines_and_spans_are_clipped():
    wide = SourceFile("wide.tf", "a" * 9000 + "HERE" + "b" * 9000)
    tall = SourceFile("tall.tf", "x\n" * 100)
    items = [Diagnostic("Wide", "", span_of("HERE", wide)), Diagnostic("Tall", "", Span(tall, 0, 200))]
    rendered = render_diagnostics(items, color=False)
    assert f"   1: ...{'a' * 40}HERE{'b' * 40}...\n{' ' * 49}^^^^\n" in rendered
    assert rendered.endswith("   6: x\n      ... (94 more lines)\n")


def test_span_at_the_end_of_a_file():
    source = SourceFile("cut.tf", "a = [\n")
    assert "   2: \n      ^" in render_diagnostics([Diagnostic("Cut", "", Span(source, 6, 6))], color=False)


def test_control_characters_are_escaped():
    rendered = render_diagnostics([Diagnostic("a\x1b[0m", "b\x07\nc\u202e")], color=False)
    assert rendered == "\nError: a\\x1b[0m\n\nb\\x07\nc\\u202e\n"


def test_validate_json():
    document = json.loads(validate_json([invalid("a.b"), warning("Old")]))
    assert (document["valid"], document["error_count"], document["warning_count"]) == (False, 1, 1)
    first = document["diagnostics"][0]
    assert first["range"]["start"] == {"line": 3, "column": 11, "byte": 36}
    assert first["snippet"] == {
        "context": 'resource "a" "b"',
        "code": "  input = var.x + 1",
        "start_line": 3,
        "highlight_start_offset": 10,
        "highlight_end_offset": 15,
        "values": [{"traversal": "var.x", "statement": 'is "t"'}],
    }


def test_a_minified_file_is_quoted_only_around_the_place():
    text = "é" * 5000 + "HERE" + "x" * 5000
    data = diagnostic_json(Diagnostic("Bad", "", Span(SourceFile("a.tf.json", text), 5000, 5004)))
    snippet = data["snippet"]
    assert (data["range"]["start"]["byte"], len(snippet["code"])) == (10_000, 2004)
    assert snippet["code"].encode()[snippet["highlight_start_offset"] : snippet["highlight_end_offset"]] == b"HERE"
