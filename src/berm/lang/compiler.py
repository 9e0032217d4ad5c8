"""Turns syntax into closures, once, however many instances evaluate it.

Compiling also finds what each expression refers to, and what it varies with. A costly part that is the same for every
instance or loop iteration, such as the splat in `element(aws_subnet.a[*].id, count.index)`, is evaluated once per
module instance, which is what keeps instances that index each other linear.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

from berm.diagnostics import BermError, SourceFile, Span, did_you_mean, error
from berm.hcl import ast
from berm.hcl.literals import normalized
from berm.lang import access, calls, constructors, operators
from berm.lang.constraints import parse_constraint
from berm.lang.explain import Mention, explained, involved
from berm.lang.frames import Failure, Frame, Run, bounded
from berm.lang.functions import library
from berm.lang.functions.signature import Function, Host
from berm.lang.references import INSTANCE_KEYS, Reference, literal_steps, split
from berm.values.core import NULL, BadValue, Object, Value
from berm.values.limits import LimitExceeded, checked_size

COSTLY = 1
SHARED = 2
"""Depends on the module instance."""
PER_INSTANCE = 4
VARYING = ~(COSTLY | SHARED)
"""`PER_INSTANCE`, or any loop variable: each level of nesting has its own higher bit."""

Code: TypeAlias = tuple[Run, int]
"""A closure and the flags above."""
FindFunction: TypeAlias = Callable[[str], Function | None]

MAX_TEMPLATE_DEPTH = 64
MAX_INNER_TEMPLATES = 100_000
_TEMPLATE_FUNCTIONS = ("templatefile", "templatestring")


class Compiled:
    __slots__ = ("_mentions", "_run", "references")

    def __init__(self, run: Run, references: list[Reference], mentions: list[Mention]) -> None:
        self._run = run
        self._mentions = mentions
        self.references = references

    def evaluate(self, frame: Frame) -> Value:
        """Raises `BermError`."""
        frame.rounds = 0
        try:
            return self._run(frame)
        except Failure as failed:
            raise BermError(*explained(failed.problems, self._mentions, frame)) from None

    def involved(self, node: ast.Node, frame: Frame) -> tuple[tuple[str, str], ...]:
        """The values that a part of this code mentions, for a diagnostic."""
        return involved(node, self._mentions, frame)


class Compiler:
    """Compiles the expressions of one unit, such as a local value or a resource's body."""

    def __init__(
        self, find_function: FindFunction | None = library.find, *, plain_names: bool = False, plain_json: bool = False
    ) -> None:
        """`plain_names` makes each root name a whole reference, as in a template. `plain_json` keeps JSON as text."""
        self._find_function = find_function
        self._plain_names = plain_names
        self._plain_json = plain_json
        self._references: list[Reference] = []
        self._mentions: list[Mention] = []
        self._loop_variables: dict[str, tuple[object, int]] = {}
        self._depth = 0

    def finish(self, code: Code) -> Compiled:
        return Compiled(code[0], self._references, self._mentions)

    def compile(self, node: ast.Expression) -> Code:
        """A whole expression."""
        try:
            run, flags = self._code(node)
        except RecursionError:
            # The command line allows for the longest chain that parses, but a program that imports Berm may not.
            detail = "This expression needs more than Python's recursion limit. Raise that, or split the expression."
            raise error("Expression too long", detail, node.span) from None
        return bounded(run, node) if flags & COSTLY else run, flags

    def together(self, codes: Sequence[Code], flags: int = COSTLY) -> tuple[list[Run], int]:
        """The parts of one larger expression, and its flags. If it varies, the parts that do not are remembered."""
        for _, own in codes:
            flags |= own
        if flags & VARYING:
            return [_remembered(run) if own & COSTLY and not own & VARYING else run for run, own in codes], flags
        return [run for run, _ in codes], flags

    @contextmanager
    def loop(self, *names: str | None) -> Iterator[tuple[list[object], int]]:
        """Declare loop variables. Gives their slots in `Frame.bound`, and the flag of code that uses them."""
        outer = self._loop_variables
        self._depth += 1
        flag = PER_INSTANCE << self._depth
        slots = [object() for _ in names]
        self._loop_variables = outer | {name: (slot, flag) for name, slot in zip(names, slots, strict=True) if name}
        try:
            yield slots, flag
        finally:
            self._loop_variables = outer
            self._depth -= 1

    def _code(self, node: ast.Expression) -> Code:
        return _RULES[type(node)](self, node)

    def _parts(self, nodes: Sequence[ast.Expression]) -> tuple[list[Run], int]:
        return self.together([self._code(node) for node in nodes])

    def _literal(self, node: ast.Literal) -> Code:
        return fixed(NULL if node.value is None else node.value)

    def _json_string(self, node: ast.JsonString) -> Code:
        from berm.hcl.json_syntax import template_of

        return fixed(normalized(node.value)) if self._plain_json else self._code(template_of(node))

    def _inner(self, node: ast.Parenthesized | ast.Interpolation) -> Code:
        return self._code(node.inner)

    def _traversal(self, node: ast.Expression) -> Code:
        steps: list[ast.GetAttr | ast.Index] = []
        root = node
        while type(root) is ast.GetAttr or type(root) is ast.Index:
            steps.append(root)
            root = root.target
        steps.reverse()
        if type(root) is not ast.Variable:
            return self._steps(self._code(root), steps)
        code, used = self._name(root, steps)
        mention: Mention = [(steps[used - 1] if used else root, code[0])]
        self._mentions.append(mention)
        if used == len(steps):
            return code
        literal = len(literal_steps(steps))
        for step in steps[used:literal]:
            code = self._steps(code, (step,))
            mention.append((step, code[0]))
        return self._steps(code, steps[literal:])

    def _name(self, root: ast.Variable, steps: Sequence[ast.GetAttr | ast.Index]) -> tuple[Code, int]:
        if root.name in self._loop_variables:
            return _bound(*self._loop_variables[root.name]), 0
        reference, used = (Reference(root.name, (), root), 0) if self._plain_names else split(root, steps)
        self._references.append(reference)
        key = reference.key
        if key in INSTANCE_KEYS and not self._plain_names:
            return _bound(key, PER_INSTANCE), used
        return (lambda frame: frame.values[key], SHARED), used

    def _steps(self, code: Code, steps: Sequence[ast.GetAttr | ast.Index]) -> Code:
        for step in steps:
            if isinstance(step, ast.GetAttr):
                code = access.attribute_step(code[0], step), code[1]
            else:
                (target, key), flags = self.together([code, self._code(step.key)], 0)
                code = access.index_step(target, key, step), flags
        return code

    def _splat(self, node: ast.Splat) -> Code:
        target = self._code(node.target)
        with self.loop("*") as (slots, own):
            (source, each), flags = self.with_loop(target, [self._code(node.each)], own)
        return access.splat(source, each, slots[0], node), flags

    def _splat_item(self, node: ast.SplatItem) -> Code:
        return _bound(*self._loop_variables["*"])

    def _for(self, node: ast.For) -> Code:
        collection = self._code(node.collection)
        with self.loop(node.key_name, node.value_name) as (slots, own):
            inner = [self._code(part) if part else fixed(None) for part in (node.key, node.value, node.condition)]
        (source, key, value, condition), flags = self.with_loop(collection, inner, own)
        parts = key if node.key else None, value, condition if node.condition else None
        return constructors.for_expression(node, (slots[0], slots[1]), source, *parts), flags

    def with_loop(self, collection: Code, inner: Sequence[Code], own: int) -> tuple[list[Run], int]:
        runs, flags = self.together([collection, *inner], COSTLY | own)
        flags &= ~own
        return (runs if flags & VARYING else [collection[0], *runs[1:]]), flags

    def _call(self, node: ast.Call) -> Code:
        name = node.name.removeprefix("core::")
        if self._find_function is None:
            return calls.refused(node, "Function calls not allowed", "Functions may not be called here."), SHARED
        if name == "convert" and len(node.arguments) == 2:
            (argument,), flags = self._parts(node.arguments[:1])
            return calls.convert_call(node, argument, parse_constraint(node.arguments[1])), flags | SHARED
        arguments, flags = self._parts(node.arguments)
        flags |= SHARED
        if name == "try" and arguments and not node.expand_final:
            return calls.try_call(node, arguments), flags
        if name == "can" and len(arguments) == 1 and not node.expand_final:
            return calls.can_call(arguments[0]), flags
        if name in ("try", "can", "convert"):
            return calls.refused(node, "Wrong number of arguments", f"These arguments do not fit {name}."), flags
        function = self._find_function(name)
        if function is None:
            return calls.unknown_function(node), flags
        # A template can call an impure function, so it too is rendered afresh for each instance.
        fresh = function.impure or name in _TEMPLATE_FUNCTIONS
        return calls.call(node, function, arguments), flags | PER_INSTANCE if fresh else flags

    def _computed(self, node: ast.Computed) -> Code:
        arguments, flags = self._parts(node.arguments)
        return (lambda frame: node.function(*[argument(frame) for argument in arguments])), flags | SHARED

    def _unary(self, node: ast.Unary) -> Code:
        (operand,), flags = self._parts([node.operand])
        return operators.unary(node, operand), flags

    def _binary(self, node: ast.Binary) -> Code:
        parts, flags = self._parts([node.left, node.right])
        return operators.binary(node, *parts), flags

    def _conditional(self, node: ast.Conditional) -> Code:
        parts, flags = self._parts([node.condition, node.if_true, node.if_false])
        return operators.conditional(node, *parts), flags

    def _tuple(self, node: ast.TupleConstructor) -> Code:
        items, flags = self._parts(node.items)
        return _folded(constructors.tuple_constructor(items), flags)

    def _object(self, node: ast.ObjectConstructor) -> Code:
        computed = [key for key, _ in node.items if not _is_text(key)]
        runs, flags = self._parts([value for _, value in node.items] + computed)
        key_runs = iter(runs[len(node.items) :])
        keys = [(key, key.value if _is_text(key) else next(key_runs)) for key, _ in node.items]  # type: ignore[attr-defined]
        return _folded(constructors.object_constructor(keys, runs[: len(node.items)]), flags)

    def _template(self, node: ast.Template) -> Code:
        parts, flags = self._parts(node.parts)
        return constructors.template(node.parts, parts), flags

    def _template_for(self, node: ast.TemplateFor) -> Code:
        loop, flags = self._code(node.loop)
        return constructors.template_for(node, loop), flags


_RULES: dict[type, Callable[[Compiler, Any], Code]] = {
    ast.Literal: Compiler._literal,
    ast.JsonString: Compiler._json_string,
    ast.Parenthesized: Compiler._inner,
    ast.Interpolation: Compiler._inner,
    ast.Variable: Compiler._traversal,
    ast.GetAttr: Compiler._traversal,
    ast.Index: Compiler._traversal,
    ast.Splat: Compiler._splat,
    ast.SplatItem: Compiler._splat_item,
    ast.For: Compiler._for,
    ast.Call: Compiler._call,
    ast.Computed: Compiler._computed,
    ast.Unary: Compiler._unary,
    ast.Binary: Compiler._binary,
    ast.Conditional: Compiler._conditional,
    ast.TupleConstructor: Compiler._tuple,
    ast.ObjectConstructor: Compiler._object,
    ast.Template: Compiler._template,
    ast.TemplateFor: Compiler._template_for,
}


def _is_text(node: ast.Expression) -> bool:
    return type(node) is ast.Literal and type(node.value) is str


def fixed(value: Value) -> Code:
    return (lambda frame: value), 0


def _bound(slot: object, flag: int) -> Code:
    return (lambda frame: frame.bound[slot]), flag


def _remembered(run: Run) -> Run:
    def recall(frame: Frame) -> Value:
        found = frame.memo.get(run)
        if found is None:
            found = frame.memo[run] = run(frame)
        return found

    return recall


def _folded(run: Run, flags: int) -> Code:
    """A tuple or object that depends on nothing is built now."""
    if flags == COSTLY:
        try:
            return fixed(run(Frame({}, _NO_HOST, {}, {})))
        except Failure:
            pass  # It is an error only if it is evaluated.
    return run, flags


def compile_expression(node: ast.Expression, find_function: FindFunction | None = library.find) -> Compiled:
    compiler = Compiler(find_function)
    return compiler.finish(compiler.compile(node))


def constant(
    expression: ast.Expression, *, host: Host | None = None, resolve: Callable[[str, Span], Value] | None = None
) -> Value:
    """Evaluate once, outside the engine. Functions need a `host`, and references need `resolve`."""
    if type(expression) is ast.Literal:
        return NULL if expression.value is None else expression.value
    compiler = Compiler(library.find if host else None, plain_names=not resolve, plain_json=not resolve)
    compiled = compiler.finish(compiler.compile(expression))
    values = {}
    for reference in compiled.references:
        if resolve is None:
            raise error("Variables not allowed", "Variables may not be used here.", reference.node.span)
        values[reference.key] = resolve(reference.key, reference.node.span)
    return compiled.evaluate(Frame(values, host or _NO_HOST, {}, dict(values)))


def make_host(directory: str, applying: bool = False, plan_timestamp: str | None = None) -> Host:
    depth = inner_count = 0

    def render(source: SourceFile, variables: Mapping[str, Value]) -> Value:
        nonlocal depth, inner_count
        inner_count = inner_count + 1 if depth else 0
        if depth >= MAX_TEMPLATE_DEPTH:
            raise LimitExceeded(f"templates call each other more than {MAX_TEMPLATE_DEPTH} levels deep")
        if inner_count > MAX_INNER_TEMPLATES:
            raise LimitExceeded(f"one template renders more than {MAX_INNER_TEMPLATES:,} others")
        compiled = _compiled_template(source.name, source.text)
        for reference in compiled.references:
            if reference.key not in variables:
                missing = f'vars map does not contain key "{reference.key}", referenced at {reference.node.span}'
                raise BadValue(missing + did_you_mean(reference.key, variables).replace(" D", ". D"))
        checked_size(named := Object(variables))
        depth += 1
        try:
            return compiled.evaluate(Frame(named, host, {}, {}))
        finally:
            depth -= 1

    host = Host(directory=directory, applying=applying, plan_timestamp=plan_timestamp, render=render)
    return host


@lru_cache(maxsize=128)
def _compiled_template(name: str, text: str) -> Compiled:
    from berm.hcl.parser import parse_template

    compiler = Compiler(plain_names=True)
    return compiler.finish(compiler.compile(parse_template(SourceFile(name, text))))


_NO_HOST = make_host(".")
