"""Traces a planned change back through references to what brought it about.

Changes, drift and data sources leave evidence in the plan. Variables and edits leave none, so they are only suspects.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import Span, did_you_mean, error
from berm.engine.bodies import written_parts
from berm.engine.data_sources import awaited_resources
from berm.engine.differences import difference, differs, is_secret, item_at, narrowed, part_at, references_within
from berm.engine.instances import stored_value
from berm.engine.linking import bound_by
from berm.engine.nodes import CallNode, LocalNode, ModuleEndNode, Node, OutputNode, ResourceNode, VariableNode
from berm.engine.program import Program
from berm.hcl import ast
from berm.lang.compiler import make_host
from berm.lang.explain import describe
from berm.lang.frames import Frame
from berm.lang.references import Reference
from berm.model.addresses import Address, ModuleInstance, Target, module_path
from berm.model.causes import Cause, CauseKind
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.values.core import MARKS, Path, is_unknown, traits
from berm.values.equality import same
from berm.values.marks import bare
from berm.values.paths import show_path

_MAX_DEPTH = 60
_MAX_INSTANCES = 3
_EMPTY_FRAME = Frame({}, make_host("."), {}, {})
_VERBS = {
    "create": "will be created",
    "read": "will be read during apply",
    "update": "will be updated in place",
    "delete-create": "will be replaced",
    "create-delete": "will be replaced",
    "delete": "will be destroyed",
    "forget": "will be forgotten, not destroyed",
    "no-op": "has no planned change",
}


class _Trail(Struct, frozen=True):
    """Where the search has got to."""

    module: ModuleInstance
    """A key is None where it cannot be told."""
    key: int | str | None = None
    secret: bool = False
    """What is being traced ends up in a secret, or in a data source's arguments, any of which may be one."""
    depth: int = 0


def explain(program: Program, plan: Plan, target: Target) -> list[Cause]:
    """One for each object that the target names; of a whole resource or module, only for those that change."""
    tracer = _Tracer(program, plan)
    named = [change for change in plan.changes if target.contains(change.address)]
    found = [tracer.whole(change) for change in [each for each in named if each.action != "no-op"] or named]
    unkeyed = replace(target, module=tuple((name, None) for name, _ in target.module), key=None)
    for deferral in plan.deferred:
        if f"{unkeyed}.".startswith(f"{deferral.address}.") or deferral.address.startswith(f"{unkeyed}."):
            found.append(Cause("change", deferral.address, f"is deferred: {deferral.reason}", deferral.span))
    if found:
        return found
    if any(map(target.contains, plan.prior.objects)):
        return [Cause("change", str(target), _VERBS["no-op"])]
    hint = did_you_mean(str(target), [str(change.address) for change in plan.changes[:1000]])
    raise error("No such object", f"Neither the plan nor the state has {target}.{hint}")


class _Tracer:
    def __init__(self, program: Program, plan: Plan) -> None:
        self._program = program
        self._plan = plan
        self._changes = {change.address: change for change in plan.changes if change.action != "no-op"}
        self._drift = {change.address: change for change in plan.drift if change.action != "no-op"}
        self._instances: dict[str, list[Address]] = {}
        for address in dict.fromkeys([*self._changes, *self._drift, *plan.prior.objects]):
            self._instances.setdefault(address.declaration, []).append(address)
        self._told: dict[object, Cause | None] = {}

    def whole(self, change: Change) -> Cause:
        self._told.clear()
        return self._change(change, 0)

    def _change(self, change: Change, depth: int) -> Cause:
        address = change.address
        cause = Cause("change", str(address), _VERBS[change.action], change.span)
        if address in self._told:
            cause.text += " (see above)"
        elif depth > _MAX_DEPTH:
            cause.text += " (ask about it to go further back)"
        else:
            self._told[address] = cause
            cause.causes += self._reasons(change, _Trail(address.module, address.key, depth=depth + 1))
        return cause

    def _reasons(self, change: Change, trail: _Trail) -> Iterator[Cause]:
        node = self._program.resources.get(change.address.declaration)
        if change.previous_address:
            yield Cause("rule", "it", f"has moved from {change.previous_address}")
        if change.importing:
            yield Cause(
                "rule", "it", "is imported", node.imports[0].declaration.span if node and node.imports else None
            )
        if node is None or change.action in ("delete", "forget"):
            yield self._removal(change, node, trail)
        elif change.action == "create":
            yield self._creation(change, node, trail)
        elif change.action == "read":
            yield from self._postponement(change, node, trail)
        elif change.action != "no-op":
            yield from self._forcing(change, node, trail)
            yield from self._attributes(change, node, trail)

    def _creation(self, change: Change, node: ResourceNode, trail: _Trail) -> Cause:
        address = change.address
        if address in self._drift:
            return Cause("drift", "it", "was deleted outside Berm, and is still declared", node.span)
        others = [each for each in self._instances[node.name] if each in self._plan.prior.objects]
        sources = [] if any(each.module == address.module for each in others) else self._repeated_calls(address, trail)
        if node.repeat:
            sources.append(self._repetition(node, trail))
        if not others:
            sources = [replace(each, certain=False) for each in sources]
        return Cause(
            "instances" if others else "edit", "it", "is declared, and not in the state", node.span, True, sources
        )

    def _removal(self, change: Change, node: ResourceNode | None, trail: _Trail) -> Cause:
        if change.address.deposed:
            return Cause("rule", "it", "is the old object of a replacement that did not finish")
        if self._plan.options.mode == "destroy":
            return Cause("rule", "the plan", "is to destroy everything")
        if node is None:
            return Cause(
                "edit", "it", "is named by a removed block" if change.span else "is no longer declared", change.span
            )
        if change.reason == "delete_because_no_module":
            return Cause(
                "instances", "its module instance", "is gone", None, True, self._repeated_calls(change.address, trail)
            )
        if change.reason == "delete_because_wrong_repetition" or not node.repeat:
            return Cause("edit", "its block", "has gained or lost count or for_each", node.span)
        return replace(self._repetition(node, trail), text="no longer includes this instance")

    def _repeated_calls(self, address: Address, trail: _Trail) -> list[Cause]:
        paths = [address.module[: depth + 1] for depth in range(len(address.module))]
        calls = [(self._program.calls[module_path(path)], path[:-1]) for path in paths]
        return [self._repetition(call, replace(trail, module=module)) for call, module in calls if call.repeat]

    def _repetition(self, node: ResourceNode | CallNode, trail: _Trail) -> Cause:
        assert node.repeat
        span, subject = node.repeat.expression.span, f"{node.repeat.kind} of {node.name}"
        origins = self._origins(node, node.repeat.code.references, span, trail)
        return Cause("instances", subject, "decides which instances there are", span, True, origins)

    def _postponement(self, change: Change, node: ResourceNode, trail: _Trail) -> Iterator[Cause]:
        if change.reason == "read_because_check_nested":
            yield Cause("rule", "it", "belongs to a check block, which runs last")
        elif change.reason == "read_because_config_unknown":
            inputs = self._inputs(node, node.code.references, replace(trail, secret=True))
            yield from (each for each in inputs if each.certain)
        else:
            for awaited in dict.fromkeys(awaited_resources(self._program, node, self._instances)):
                changes = [
                    self._changes[each] for each in self._instances.get(awaited.name, ()) if each in self._changes
                ]
                yield from (self._change(each, trail.depth) for each in changes[:_MAX_INSTANCES])

    def _forcing(self, change: Change, node: ResourceNode, trail: _Trail) -> Iterator[Cause]:
        if change.reason == "replace_because_tainted":
            yield Cause("rule", "it", "is tainted: by berm taint, or because its create or a provisioner failed")
        elif change.reason == "replace_by_request":
            yield Cause("rule", "-replace", "asks for it")
        for pointer in node.replace_triggers if change.reason == "replace_by_triggers" else ():
            attribute = next((step for step in pointer.steps if isinstance(step, str)), "")
            keys = [step for step in pointer.steps[:1] if not isinstance(step, str)]
            key = None if not keys else trail.key if keys[0].references else keys[0].evaluate(_EMPTY_FRAME)
            changes = [self._changes.get(each) for each in self._near(pointer.node, trail, key)]
            triggers = [
                self._change(each, trail.depth)
                for each in changes
                if each and each.action != "create" and differs(each, (attribute,) if attribute else ())
            ]
            if triggers:
                text = f"names {pointer.node.key}"
                yield Cause("rule", "replace_triggered_by", text, pointer.span, True, triggers[:_MAX_INSTANCES])

    def _attributes(self, change: Change, node: ResourceNode, trail: _Trail) -> Iterator[Cause]:
        block = node.schema.block
        forcing = {path[0] for path in change.replace_paths if path}
        for name in sorted(block.type.attributes, key=lambda name: name not in forcing):
            before, after = part_at(change.before, (name,)), part_at(change.after, (name,))
            parts = written_parts(node.declaration.body, block, name)
            follows = is_unknown(after) or (change.action in REPLACEMENTS and name in block.computed)
            if same(before, after) or (follows and not parts and name not in forcing):
                continue
            if same(bare(before), bare(after)):
                now = "sensitive" if traits(after) & MARKS else "no longer sensitive"
                yield Cause("attribute", name, f"keeps its value, but is {now}", parts[0].span if parts else None)
                continue
            for path, written in narrowed(change, (name,), parts):
                yield self._attribute(change, node, path, written, trail)

    def _attribute(
        self, change: Change, node: ResourceNode, path: Path, written: Sequence[ast.Node], trail: _Trail
    ) -> Cause:
        trail = replace(trail, secret=is_secret(change, path))
        forces = any(path[: len(each)] == each[: len(path)] for each in change.replace_paths)
        text = difference(change, path, trail.secret) + (", which forces replacement" if forces else "")
        span = written[0].span if written else None
        cause = Cause("attribute", show_path(path), text, span)
        if (drift := self._drift.get(change.address)) and differs(drift, path):
            outside = f"was changed outside Berm: it {difference(drift, path, trail.secret)}"
            cause.causes.append(Cause("drift", show_path(path), outside))
            if same(bare(part_at(drift.before, path)), bare(part_at(change.after, path))):
                return cause  # The plan only puts back what the last apply set.
        if span:
            cause.causes += self._origins(node, references_within(node.code.references, written), span, trail)
        else:
            text = "is not set: it was removed, or the provider, its default or its configuration decides it"
            cause.causes.append(Cause("edit", show_path(path), text, node.span, False))
        return cause

    def _origins(self, node: Node, references: Iterable[Reference], span: Span, trail: _Trail) -> list[Cause]:
        """Of an expression whose value is known to have changed."""
        found = self._inputs(node, references, trail)
        if not any(each.certain for each in found):
            text = "was edited, or a function in it gives another result" if "(" in span.text else "was edited"
            found.append(Cause("edit", "the expression", text, span, not found))
        return found

    def _inputs(self, node: Node, references: Iterable[Reference], trail: _Trail) -> list[Cause]:
        found: list[Cause] = []
        deeper = replace(trail, depth=trail.depth + 1)
        config = self._program.configuration.find(module_path(trail.module))
        assert config
        for reference in {(each.key, each.path, each.attribute): each for each in references}.values():
            sources = [used for used, mention in node.uses if mention is reference and used is not node]
            for source in sources:
                found += self._source(source, reference, deeper)
            if reference.key == "each.value":
                owner = self._program.calls[node.config.path] if isinstance(node, VariableNode) else node
                if isinstance(owner, ResourceNode | CallNode) and owner.repeat:
                    origins = self._inputs(owner, owner.repeat.code.references, deeper)
                    found.append(
                        _link("instances", "each.value", "comes from for_each", owner.repeat.expression, origins)
                    )
            elif not sources and (variable := config.module.variables.get(reference.key.removeprefix("var."))):
                found.append(Cause("variable", reference.key, "has a new default", variable.span, False))
        return sorted(found, key=lambda each: not each.certain)

    def _source(self, source: Node, reference: Reference, trail: _Trail) -> list[Cause]:
        if isinstance(source, ResourceNode):
            return self._resource(source, reference, trail)
        if isinstance(source, ModuleEndNode):
            outputs = [each for each in source.needs if isinstance(each, OutputNode)]
            wanted = [each for each in outputs if each.declaration.name == reference.attribute] or outputs
            return [cause for each in wanted for cause in self._source(each, reference, trail)]
        path = () if isinstance(source, OutputNode) else reference.path
        place = (source, path, trail.module, trail.secret)
        if told := self._told.get(place):
            return [replace(told, text=f"{told.text} (see above)", causes=[])] if told.causes else [told]
        if trail.depth > _MAX_DEPTH:
            return [Cause("local", source.name, "is as far back as Berm looks", source.span, False)]
        cause = self._told[place] = self._named_value(source, reference, trail)
        return [cause] if cause else []

    def _named_value(self, source: Node, reference: Reference, trail: _Trail) -> Cause | None:
        if isinstance(source, LocalNode):
            expression = item_at(
                source.config.module.locals[source.key.removeprefix("local.")].expression, reference.path
            )
            origins = self._inputs(source, references_within(source.code.references, [expression]), trail)
            return _link("local", source.name, "flows into it", expression, origins)
        if isinstance(source, OutputNode):
            key = reference.path[0] if "[]" in reference.key else None
            inside = replace(trail, module=(*trail.module, (source.config.path[-1], key)))
            origins = self._inputs(source, source.code.references, inside)
            return _link("output", source.name, "flows into it", source.declaration.expression, origins)
        if not isinstance(source, VariableNode):
            return None
        if source.argument and source.expression:
            expression = item_at(source.expression, reference.path)
            outside = replace(trail, module=trail.module[:-1], key=trail.module[-1][1])
            origins = self._inputs(source, references_within(source.argument.references, [expression]), outside)
            return _link("argument", source.name, "is set by the module call", expression, origins)
        variable = source.declaration
        value = variable.default if source.config.path else self._plan.variables.get(variable.name)
        now = ""
        if value is not None and not (variable.sensitive or trail.secret):
            now = f" (it now {describe(part_at(variable.constraint.apply(value), reference.path))})".replace(
                "it now is", "it is now"
            )
        return Cause(
            "variable", source.name + show_path(("_", *reference.path))[1:], f"changed{now}", source.span, False
        )

    def _resource(self, source: ResourceNode, reference: Reference, trail: _Trail) -> list[Cause]:
        keyed, path, key = bool(bound_by(source.repeat)), reference.path, None
        if keyed and path:
            key, path = path[0], path[1:]
        elif keyed and reference.attribute:
            key, path = trail.key, (reference.attribute,)  # A computed key is most often the instance's own.
        found: list[Cause] = []
        for address in self._near(source, trail, key):
            if cause := self._upstream(source, address, path, trail):
                found.append(cause)
                if len(found) == _MAX_INSTANCES:
                    break
        return found

    def _upstream(self, source: ResourceNode, address: Address, path: Path, trail: _Trail) -> Cause | None:
        subject = f"{address}.{show_path(path)}" if path else str(address)
        change, drift = self._changes.get(address), self._drift.get(address)
        if change and differs(change, path):
            text = difference(change, path, trail.secret)
            return Cause("attribute", subject, text, source.span, True, [self._change(change, trail.depth)])
        if drift and differs(drift, path):
            return Cause(
                "drift", subject, f"was changed outside Berm: it {difference(drift, path, trail.secret)}", source.span
            )
        if address.mode != "data" or address not in self._plan.base.objects:
            return None
        before, after = (
            stored_value(source.schema, each.objects.get(address)) for each in (self._plan.base, self._plan.prior)
        )
        read = Change(address=address, provider=source.binding.address, action="read", before=before, after=after)
        if not differs(read, path):
            return None
        cause = Cause("data", subject, f"now reads otherwise: it {difference(read, path, trail.secret)}", source.span)
        if address not in self._told:
            self._told[address] = cause
            cause.causes += self._inputs(
                source, source.code.references, replace(trail, module=address.module, secret=True)
            )
        return cause

    def _near(self, node: ResourceNode, trail: _Trail, key: int | str | None) -> list[Address]:
        """The instances in this module instance; of those, the one with this key, if there is one."""
        scope = Target(trail.module)
        found = [each for each in self._instances.get(node.name, ()) if scope.covers_module(each.module)]
        return [each for each in found if each.key == key] or found


def _link(kind: CauseKind, subject: str, text: str, expression: ast.Node, origins: list[Cause]) -> Cause:
    certain = any(each.certain for each in origins)
    return Cause(
        kind,
        subject,
        text if certain else "was edited, or takes in a change" if origins else "was edited",
        expression.span,
        certain,
        origins,
    )
