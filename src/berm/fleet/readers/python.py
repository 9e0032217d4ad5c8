"""Lists the resources that Python text constructs, for Berm, the CDK and Pulumi. It parses, and never imports or runs.

A name is followed only if its function, class or module assigns it exactly once.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator

from berm.diagnostics import SourceFile
from berm.fleet.readers.allowance import Allowance
from berm.fleet.records import SECRET, Fact, Gap, Plain, Reading, Resource, Use, unresolved

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_CDK_METHODS = {"add_listener": "aws_cdk.aws_elasticloadbalancingv2.ApplicationListener"}
_CDK_SERVICES = {"elasticloadbalancingv2": "ElasticLoadBalancingV2", "lambda": "Lambda", "dynamodb": "DynamoDB"}


def read_python(source: SourceFile, reading: Reading) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.text)
    except (SyntaxError, ValueError, MemoryError) as cause:
        reading.gaps.append(Gap(source.name, getattr(cause, "lineno", 1) or 1, "unreadable", "Invalid Python syntax"))
        return
    program = _Program(tree)
    for call, (kind, name) in program.constructs.items():
        keywords = [each for each in call.keywords if each.arg]
        uses = [
            Use(each.value.lineno, str(each.arg), program.address(target), program.constructs[target][0])
            for each in keywords
            for target in program.targets(each.value, set())
        ]
        resource = Resource(
            format="python",
            type=kind,
            name=name,
            address=program.address(call),
            file=source.name,
            line=call.lineno,
            scope=source.name,
            fixed="Python is not edited",
            is_partial=len(keywords) < len(call.keywords),
        )
        values = {str(each.arg): program.value(each.value) for each in keywords}
        reading.resources.append(resource.holding([values], uses))
    if source.name.endswith("/stack.py") and program.imports_berm:
        reading.facts.append(Fact("tool", "Berm Python", "", source.name))
        reason = "The program was not run: loops, scope-wide rules and what constructs make are not seen"
        reading.gaps.append(Gap(source.name, 1, "unrendered", reason))


class _Scope:
    def __init__(self, outer: _Scope | None, fields: dict[str, list[ast.expr | None]]) -> None:
        self.outer = outer
        self.names: dict[str, list[ast.expr | None]] = defaultdict(list)
        """What each is assigned. None stands for an argument, a loop variable and their like."""
        self.fields = fields
        """The same for `self.name`, throughout a class."""


class _Program:
    def __init__(self, tree: ast.Module) -> None:
        self._imports: dict[str, str] = {}
        self._scopes: dict[ast.AST, _Scope] = {}
        self._assigned: dict[ast.AST, ast.expr] = {}
        self._values: dict[ast.expr, Plain] = {}
        self._allowance = Allowance()
        self._visit(tree, _Scope(None, defaultdict(list)))
        self.imports_berm = any(each.startswith(("berm.", "berm_providers")) for each in self._imports.values())
        self.constructs: dict[ast.Call, tuple[str, str]] = {}
        """Each one's type and name."""
        for node in self._scopes:
            if isinstance(node, ast.Call) and (found := self._construct(node)):
                self.constructs[node] = found

    def address(self, call: ast.Call) -> str:
        kind, name = self.constructs[call]
        return f"{kind}.{name}" if kind.islower() else name

    def value(self, node: ast.expr) -> Plain:
        if node not in self._values:
            self._values[node] = unresolved("itself")
            found = self._evaluated(node)
            self._values[node] = found[0] if found else unresolved(ast.unparse(node))
        return self._values[node]

    def targets(self, node: ast.expr, seen: set[ast.expr]) -> Iterator[ast.Call]:
        if node in seen:
            return
        seen.add(node)
        if isinstance(node, ast.Call) and node in self.constructs:
            yield node
            return
        for inner in (*self._definitions(node), *ast.iter_child_nodes(node)):
            inner = inner.value if isinstance(inner, ast.keyword) else inner
            if isinstance(inner, ast.expr):
                yield from self.targets(inner, seen)

    def _evaluated(self, node: ast.expr) -> tuple[Plain] | None:
        match node:
            case ast.Constant(value=str() | int() | float() | None as constant):
                return (constant,)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return (-number,)
            case ast.List() | ast.Tuple() if not any(isinstance(item, ast.Starred) for item in node.elts):
                return ([self.value(item) for item in node.elts],)
            case ast.Dict():
                keys = [key and self.value(key) for key in node.keys]
                if all(type(key) is str for key in keys):
                    return (dict(zip(keys, map(self.value, node.values), strict=True)),)
            case ast.JoinedStr():
                parts = [self.value(part) for part in node.values]
                if all(type(part) in (str, int) for part in parts):
                    return ("".join(map(str, parts)),)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return (self.value(node.value),)
            case ast.Call(func=ast.Attribute(attr="variable")) if any(
                each.arg == "sensitive" and self.value(each.value) is not False for each in node.keywords
            ):
                return (SECRET,)
            case ast.Call(args=[]) if node.keywords and all(each.arg for each in node.keywords):
                # A class such as `VersioningProperty(status=...)` is a record of its arguments.
                if (name := ast.unparse(node.func).rpartition(".")[2])[:1].isupper() or name == "dict":
                    return ({each.arg: self.value(each.value) for each in node.keywords},)
        definitions = self._definitions(node)
        if len(definitions) == 1 and definitions[0] and definitions[0] not in self.constructs:
            return (self._allowance.spend(self.value(definitions[0])),)
        return None

    def _definitions(self, node: ast.expr) -> list[ast.expr | None]:
        scope = self._scopes.get(node)
        if scope and (field := _own_field(node)):
            return scope.fields.get(field, [])
        while scope and isinstance(node, ast.Name):
            if node.id in scope.names:
                return scope.names[node.id]
            scope = scope.outer
        return []

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        self._scopes[node] = scope
        match node:
            case ast.Import():
                for each in node.names:
                    first = each.name.partition(".")[0]
                    self._imports[each.asname or first] = each.name if each.asname else first
            case ast.ImportFrom(module="berm.authoring", names=[ast.alias(name="*")]):
                self._imports |= {name: f"berm.authoring.{name}" for name in ("Module", "Resource")}
            case ast.ImportFrom():
                self._imports |= {each.asname or each.name: f"{node.module or ''}.{each.name}" for each in node.names}
            case ast.Assign():
                self._assigned |= dict.fromkeys(node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assigned[node.target] = value
            case ast.arg():
                scope.names[node.arg].append(None)
            case ast.Name(ctx=ast.Store()):
                scope.names[node.id].append(self._assigned.get(node))
            case ast.Attribute(ctx=ast.Store()) if field := _own_field(node):
                scope.fields[field].append(self._assigned.get(node))
            case ast.Subscript(ctx=ast.Store(), value=ast.Name(id=name)):
                scope.names[name].append(None)
            case ast.Attribute(attr="append" | "extend" | "update" | "pop", value=ast.Name(id=name)):
                scope.names[name].append(None)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            scope = _Scope(scope, defaultdict(list) if isinstance(node, ast.ClassDef) else scope.fields)
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope)

    def _construct(self, call: ast.Call) -> tuple[str, str] | None:
        root, dot, rest = ast.unparse(call.func).partition(".")
        path = f"{self._imports.get(root, '')}{dot}{rest}".split(".")
        uses_cdk = any(each.startswith("aws_cdk") for each in self._imports.values())
        if uses_cdk and path[-1] in _CDK_METHODS and call.args:
            return _CDK_METHODS[path[-1]], self._name(call.args[0])
        if root not in self._imports or len(path) < 2 or not call.args:
            return None
        if path[0] == "aws_cdk":
            kind = _cdk_type(path) if len(call.args) > 1 else ""
            return (kind, self._name(call.args[1])) if kind else None
        if not path[-1][:1].isupper() or path[-1].endswith("Args"):
            return None
        if path[0].startswith("pulumi_"):
            return ".".join(path), self._name(call.args[0])
        if len(call.args) == 3 and path[:2] == ["berm", "authoring"] and path[-1] == "Resource":
            return self._name(call.args[1]), self._name(call.args[2])
        kind = _berm_type(path) if len(call.args) == 2 else ""
        return (kind, self._name(call.args[1])) if kind else None

    def _name(self, node: ast.expr) -> str:
        return name if type(name := self.value(node)) is str else ast.unparse(node)


def _own_field(node: ast.expr) -> str:
    match node:
        case ast.Attribute(value=ast.Name(id="self")):
            return node.attr
    return ""


def _cdk_type(path: list[str]) -> str:
    """A low-level class is its CloudFormation type, and `Key.from_key_arn` only looks something up."""
    if len(path) < 3 or not path[1].startswith("aws_") or not path[2][:1].isupper():
        return ""
    if len(path) > 3:
        return f"data.{'.'.join(path[:3])}" if path[3].startswith("from_") else ""
    service = path[1].removeprefix("aws_")
    if path[2].startswith("Cfn"):
        return f"AWS::{_CDK_SERVICES.get(service, service.upper())}::{path[2].removeprefix('Cfn')}"
    return ".".join(path)


def _berm_type(path: list[str]) -> str:
    """`aws.S3Bucket` is `aws_s3_bucket`, and `aws.DataAmi` is `data.aws_ami`."""
    match path:
        case ["berm_providers", provider, name] if name != "Provider":
            words = "_".join(re.findall(r"[A-Z][^A-Z_]*", name)).lower()
            prefix = provider.partition("_")[0]
            return f"data.{prefix}_{words[5:]}" if words.startswith("data_") else f"{prefix}_{words}"
        case ["berm", "authoring", "aws", _]:
            return ".".join(path)
        case ["berm", "authoring", *_, "Module"]:
            return "module"
    return ""
