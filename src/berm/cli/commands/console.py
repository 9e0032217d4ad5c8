"""Evaluates expressions against the configuration and the state, and changes neither.

type(EXPRESSION) shows a value's type. An expression goes on over several lines while a bracket is open. End with
"exit" or Ctrl-D. Ctrl-C drops what has been typed. From a pipe, the first error ends it.
"""

import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from berm.cli.call import Call
from berm.cli.flags import refused
from berm.cli.shared_flags import READING_STATE
from berm.diagnostics import BermError, SourceFile
from berm.hcl import ast
from berm.hcl.parser import parse_expression
from berm.lang.display import show_value
from berm.values.core import Value, type_of
from berm.values.types import COLLECTION_KINDS, Type

OPERANDS = ""
FLAGS = (refused("-plan", "The console evaluates against the state only."), *READING_STATE)


def run(call: Call) -> int:
    evaluate = call.workspace().evaluator()
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` line editing and history)
    for text in _entries(is_interactive):
        if text == "exit":
            break
        try:
            call.terminal.line((__doc__ or "").strip() if text == "help" else _answer(text, evaluate))
        except BermError as failure:
            call.view.diagnostics(failure.diagnostics)
            if not is_interactive:
                return 1
    return 0


def _entries(is_interactive: bool) -> Iterator[str]:
    text = ""
    while True:
        try:
            text += input(("  " if text else "> ") if is_interactive else "") + "\n"
        except EOFError:
            break
        except KeyboardInterrupt as interrupt:
            if not is_interactive or {signal.SIGTERM, signal.SIGHUP} & {*interrupt.args}:
                raise
            print('\nTo leave, type "exit" or press Ctrl-D.')
            text = ""
        if not _is_unfinished(text):
            if text.strip():
                yield text.strip()
            text = ""
    if text.strip():
        yield text.strip()


def _is_unfinished(text: str) -> bool:
    with suppress(BermError):
        parse_expression(SourceFile("", text))
        return False
    code = re.sub(r'"(?:[^"\\\n]|\\.)*"|(?:#|//).*', "", text)
    heredoc = re.search(r"<<-?(\w+)\n", code)
    if heredoc and not re.search(rf"^\s*{heredoc[1]}$", code[heredoc.end() :], re.MULTILINE):
        return True
    return sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))


def _answer(text: str, evaluate: Callable[[ast.Expression], Value]) -> str:
    expression = parse_expression(SourceFile("<console-input>", text + "\n"))
    if isinstance(expression, ast.Call) and expression.name == "type" and len(expression.arguments) == 1:
        return _show_type(type_of(evaluate(expression.arguments[0])))
    return show_value(evaluate(expression))


def _show_type(of: Type, indent: str = "") -> str:
    inner = indent + "    "
    if of.kind in COLLECTION_KINDS:
        return f"{of.kind}({_show_type(of.element, indent)})"
    if of.kind == "tuple":
        rows = "".join(f"\n{inner}{_show_type(part, inner)}," for part in of.elements)
        return f"tuple([{rows}\n{indent}])" if rows else "tuple([])"
    if of.kind == "object":
        rows = "".join(f"\n{inner}{name}: {_show_type(part, inner)}," for name, part in of.attributes.items())
        return f"object({{{rows}\n{indent}}})" if rows else "object({})"
    return of.kind
