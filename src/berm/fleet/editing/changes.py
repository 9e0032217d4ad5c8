"""The changes that can be asked for, checked before any file is looked at, and what the editors share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Protocol, TypeAlias

from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, error
from berm.fleet.conditions import look_up, path_of
from berm.fleet.readers.scopes import HOST, pure_function
from berm.fleet.readers.terraform import plain
from berm.fleet.records import Plain, Resource, Steps, loose
from berm.hcl.ast import Block, Expression, NativeBody
from berm.hcl.parser import parse_expression, parse_file
from berm.install.files import read_source
from berm.lang.compiler import compile_expression
from berm.lang.frames import Frame
from berm.values.core import is_wholly_known

_PLACEHOLDER = r"@(name|address|(?:\.[\w-]+)+)@"


class Refusal(Exception):
    """Why one resource cannot be changed safely."""


class Splice(Struct, frozen=True, order=True):
    """Text with `\\n` line endings, to stand in place of a range."""

    start: int
    end: int
    text: str = ""


class Target(Struct, frozen=True, eq=False):
    """One declaration, as each of its callers sees it."""

    views: list[Resource]
    doubt: str = ""
    """Why it must not be changed, if it turns out to need a change."""

    @property
    def resource(self) -> Resource:
        return self.views[0]

    def values_at(self, path: Steps) -> list[Plain]:
        return [look_up(view, instance, path) for view in self.views for instance in view.instances]

    def filled(self, template: str, address: str) -> str:
        """With its placeholders replaced."""

        def replacement(found: re.Match[str]) -> str:
            if found[1] == "address":
                return address
            values = [self.resource.name] if found[1] == "name" else self.values_at(tuple(found[1].split(".")[1:]))
            text = values[0]
            if type(text) not in (str, int) or values.count(text) < len(values):
                raise Refusal(f"{found[0]} has no single known value here")
            if not re.fullmatch(r"[\w./:@+-]*", str(text)):
                raise Refusal(f"The value of {found[0]} would need quoting")
            return str(text)

        return re.sub(_PLACEHOLDER, replacement, template)


class Set(Struct, frozen=True):
    path: Steps
    expression: str
    replaces_expressions: bool = False

    def is_met(self, target: Target) -> bool:
        """By a variable or parameter that has the value, for one."""
        wanted = constant_of(expression_of(target.filled(self.expression, "a.b")))
        return wanted is not None and all(same(value, wanted[0]) for value in target.values_at(self.path))


class Remove(Struct, frozen=True):
    path: Steps


class AddBlock(Struct, frozen=True):
    text: str


class Companion(Struct, frozen=True):
    format: str
    text: str


Change: TypeAlias = Set | Remove | AddBlock | Companion


class Editor(Protocol):
    """Makes one change to any number of a file's resources."""

    def splices(self, target: Target, change: Change) -> list[Splice]:
        """Empty if there is nothing to do. Raises `Refusal`."""

    def check(self, edited: SourceFile) -> None:
        """Raises `Refusal` or `BermError` unless the text means what was asked for."""


def parse_set(argument: str, replaces_expressions: bool = False) -> Set:
    found = re.fullmatch(r'((?:[^="]|"[^"]*")+)=(.+)', argument, re.DOTALL)
    if not found:
        raise error("Invalid -set option", """Write NAME=EXPRESSION, as in -set 'ssl_policy="X"'.""")
    change = Set(_path(found[1]), found[2].strip().replace("\r\n", "\n"), replaces_expressions)
    node = expression_of(_sampled(change.expression))
    try:
        compile_expression(node)
    except BermError:
        raise error(
            "Invalid -set option", f"""The value is not an expression. Text takes quotes: -set '{found[1]}="..."'."""
        ) from None
    return change


def parse_remove(argument: str) -> Remove:
    return Remove(_path(argument))


def parse_block(argument: str) -> AddBlock:
    if len(blocks_of(_sampled(argument), "<-add-block>")) != 1:
        raise error("Invalid -add-block option", "Give one block, as in 'timeouts { create = \"5m\" }'.")
    return AddBlock(argument.strip().replace("\r\n", "\n"))


def read_companion(name: str) -> Companion:
    source = read_source(Path(name), name)
    if source is None:
        raise error("Failed to read file", f"{name} does not exist.")
    text = source.text.replace("\r\n", "\n").strip("\n")
    if name.lower().endswith((".tf", ".tofu")):
        blocks = blocks_of(_sampled(text), name)
        if blocks and all(block.type in ("resource", "data") and len(block.labels) == 2 for block in blocks):
            return Companion("terraform", text)
    else:
        from berm.fleet.editing.data import companion_format

        if found := companion_format(SourceFile(name, _sampled(text))):
            return Companion(found, text)
    raise error(
        "Invalid companion",
        f"{name} must hold resource and data blocks (.tf), CloudFormation resources by logical id, "
        "or one Kubernetes object.",
    )


def check_together(changes: list[Change]) -> None:
    if not changes:
        raise error("Nothing to change", "Give -set, -remove, -add-block or -companion.")
    paths = [[loose(str(step)) for step in each.path] for each in changes if isinstance(each, Set | Remove)]
    for index, path in enumerate(paths):
        if any(path[: len(other)] == other[: len(path)] for other in paths[:index]):
            raise error("Conflicting changes", "Two -set or -remove options name the same attribute. Keep one.")


def expression_of(text: str) -> Expression:
    return parse_expression(SourceFile("<-set>", text + "\n"))


def blocks_of(text: str, name: str = "<block>") -> list[Block]:
    """None at all if there are attributes beside them."""
    body = parse_file(SourceFile(name, text + "\n"))
    assert type(body) is NativeBody
    return [] if body.attributes else body.blocks


def constant_of(node: Expression) -> tuple[Plain] | None:
    """None if it refers to anything."""
    try:
        compiled = compile_expression(node, pure_function)
        value = None if compiled.references else compiled.evaluate(Frame({}, HOST, {}, {}))
    except BermError:
        return None
    return (plain(value, node),) if value is not None and is_wholly_known(value) else None


def same(left: Plain, right: Plain) -> bool:
    """Python's own equality takes `True` for 1."""
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(same, left, right))
    return left == right and (type(left) is bool) == (type(right) is bool)


def dotted(path: Steps) -> str:
    return ".".join(map(str, path))


def computed(path: Steps) -> Refusal:
    return Refusal(f"{dotted(path)} is set by an expression. Change what it is made from, or pass -replace-expressions")


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def indent_at(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def starts_line(text: str, offset: int) -> bool:
    return not text[line_start(text, offset) : offset].strip()


def _path(text: str) -> Steps:
    path = path_of(parse_expression(SourceFile("<name>", text)))
    if path is None:
        raise error("Invalid attribute name", f'"{text}" is not a name such as acl, tags.Owner or tags["a.b"].')
    return path


def _sampled(template: str) -> str:
    return re.sub(_PLACEHOLDER, lambda found: "sample.sample" if found[1] == "address" else "sample", template)
