"""Compiles a stack's own files so that they cannot look inside a string that holds a reference.

An f-string always gives a plain `str`, in which a reference is a placeholder. Slicing, measuring or comparing that
would give a wrong value and no error. A subclass of `str` cannot prevent it, and libraries such as PyYAML refuse one,
so each such use in the user's code gets a check instead.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from berm.authoring.expressions import require_known

_CHECK = "__berm_known__"
_LOOKING_METHODS = {name for name in dir(str) if name[0] != "_"} - {"format", "format_map", "join"}
_LOOKING_FUNCTIONS = frozenset({"len", "hash", "bytes", "list", "set", "sorted", "reversed"})
_LOOKING_MODULES = frozenset({"re", "fnmatch", "shlex", "uuid", "os.path", "posixpath", "urllib.parse"})
_LEFT_ALONE = ("annotation", "returns", "pattern")
"""Libraries read annotations as text, and a pattern cannot hold a call."""


def run_guarded(text: str | bytes, path: str, module: ModuleType) -> None:
    module.__dict__[_CHECK] = require_known
    exec(_compiled(text, path), module.__dict__)


@contextmanager
def guarding_imports(is_users: Callable[[str], bool]) -> Iterator[None]:
    class Finder:
        @staticmethod
        def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path, target)
            if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_users(spec.origin):
                spec.loader = _Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder)
    try:
        yield
    finally:
        sys.meta_path.remove(Finder)


class _Loader(SourceFileLoader):
    """It neither reads nor writes cached bytecode, which has no checks and can hide an edit made in the same second."""

    def exec_module(self, module: ModuleType) -> None:
        run_guarded(self.get_data(self.path), self.path, module)


def _compiled(text: str | bytes, path: str) -> CodeType:
    tree = ast.parse(text, path)
    pending: list[ast.AST] = [tree]
    for node in pending:
        for name in node._fields:
            child = getattr(node, name, None)
            if name in _LEFT_ALONE:
                continue
            if type(child) is list:
                pending += [each for each in child if isinstance(each, ast.AST)]
            elif isinstance(child, ast.AST) and child._fields:
                pending.append(child)
        _guard(node)
    return compile(tree, path, "exec", dont_inherit=True)


def _guard(node: Any) -> None:
    kind = type(node)
    if kind is ast.Subscript:
        node.value = _checked(node.value, "sliced")
    elif kind is ast.Compare and not any(isinstance(each, ast.Is | ast.IsNot) for each in node.ops):
        node.left, *node.comparators = (_checked(each, "compared") for each in (node.left, *node.comparators))
    elif kind is ast.Match:
        node.subject = _checked(node.subject, "compared")
    elif kind is ast.For or kind is ast.comprehension:
        node.iter = _checked(node.iter, "looped over")
    elif kind is ast.FormattedValue and node.format_spec:
        node.value = _checked(node.value, "formatted with a specification")
    elif kind is ast.Attribute and node.attr in _LOOKING_METHODS:
        node.value = _checked(node.value, f"given to {node.attr}()")
    elif kind is ast.Call:
        owner, _, name = _dotted(node.func).rpartition(".")
        if owner in _LOOKING_MODULES or (not owner and name in _LOOKING_FUNCTIONS):
            if name != "join" or not owner.endswith("path"):
                node.args = [_checked(each, f"given to {name}()") for each in node.args]
        elif name == "get" and node.args:
            node.args[0] = _checked(node.args[0], "looked up")


def _dotted(node: ast.expr) -> str:
    if type(node) is ast.Attribute:
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if type(node) is ast.Name else "?"


def _checked(node: ast.expr, use: str) -> ast.expr:
    if isinstance(node, ast.Constant | ast.Starred):
        return node
    name, reason = ast.Name(_CHECK, ast.Load()), ast.Constant(use)
    call = ast.Call(name, [node, reason], [])
    for each in (name, reason, call):
        ast.copy_location(each, node)
    return call
