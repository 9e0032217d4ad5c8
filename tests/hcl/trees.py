"""Compact text forms of syntax trees and errors, so that a test can state a whole result on one line."""

import pytest

from berm.diagnostics import BermError, SourceFile
from berm.hcl import ast


def source(text):
    return SourceFile("main.tf", text)


def show(node):
    match node:
        case ast.Literal():
            return repr(node.value)
        case ast.Variable():
            return node.name
        case ast.SplatItem():
            return "*"
        case ast.Node():
            fields = [getattr(node, name) for name in node.__struct_fields__[3:]]
            shown = [show(field) for field in fields if field is not None and field is not False]
            return f"{type(node).__name__}({' '.join(shown)})"
        case list() | tuple():
            return f"[{' '.join(map(show, node))}]"
    return str(node)


def outline(body, block_types=None):
    content = body.content(block_types or {})
    attributes = [f"{name}={show(attribute.expression)}" for name, attribute in content.attributes.items()]
    blocks = [f"{'/'.join([b.type, *b.labels])}{{{outline(b.body, block_types)}}}" for b in content.blocks]
    return " ".join(attributes + blocks)


def walk(node):
    if isinstance(node, ast.Node):
        yield node
        for name in node.__struct_fields__[3:]:
            yield from walk(getattr(node, name))
    elif isinstance(node, list | tuple | dict):
        for item in node.values() if isinstance(node, dict) else node:
            yield from walk(item)


def blamed(diagnostics):
    return [(problem.summary, problem.span.line, problem.span.text) for problem in diagnostics]


def errors(parse, text):
    with pytest.raises(BermError) as caught:
        parse(source(text))
    return blamed(caught.value.diagnostics)
