"""The entry points for native syntax. Each raises `BermError` for invalid input."""

from __future__ import annotations

from berm.diagnostics import SourceFile
from berm.hcl.ast import Body, Expression
from berm.hcl.expressions import ExpressionParser
from berm.hcl.scanner import END
from berm.hcl.structure import StructureParser


def parse_file(source: SourceFile) -> Body:
    return StructureParser(source).file()


def parse_expression(source: SourceFile) -> Expression:
    """One expression, which may span lines."""
    parser = ExpressionParser(source)
    parser.open_bracket()
    expression = parser.expression()
    if parser.kind != END:
        raise parser.unexpected(
            "Extra characters after expression", "The expression ends before this. Remove the rest."
        )
    return expression


def parse_template(source: SourceFile) -> Expression:
    """A whole file as a template: no quotes around it, and no backslash escapes."""
    return ExpressionParser(source).whole_template()
