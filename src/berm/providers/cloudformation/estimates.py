"""Works out a change's parts from the templates alone, for when the service cannot be asked or says too little.

That is so for a delete, which has no change set; while a parameter is unknown; and while the stack refuses change sets.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from berm.aws.documents import resources, section
from berm.aws.parameters import as_text
from berm.model.plans import REPLACEMENTS, Part
from berm.providers.cloudformation.deployed import MASK, Deployed
from berm.providers.cloudformation.intrinsics import Evaluator, as_value, has_unknown, is_read_again, is_symbolic
from berm.providers.cloudformation.resource_types import NESTED_STACK, PETS, has_macros, is_custom, replacing_paths
from berm.providers.cloudformation.schema import Stack
from berm.providers.cloudformation.uploads import stored_template
from berm.values.core import ANY_UNKNOWN, Path

ATTRIBUTES = ("DeletionPolicy", "UpdateReplacePolicy", "CreationPolicy", "UpdatePolicy", "Metadata")
_RETAINING = ("Retain", "RetainExceptOnCreate")


def flattened(resource: Any) -> dict[str, Any]:
    """A resource's properties beside its policies, as a part shows them."""
    attributes = {name: resource[name] for name in ATTRIBUTES if name in section(resource)}
    properties = section(resource).get("Properties") or {}
    return attributes | (properties if isinstance(properties, dict) else {"Properties": properties})


def policy_remarks(policy: Any) -> tuple[str, ...]:
    if policy in _RETAINING:
        return ("the old resource is retained, outside the stack",)
    return ("a snapshot is taken first",) if policy == "Snapshot" else ()


def removals(deployed: Deployed, prefix: str = "") -> Iterator[Part]:
    """What deleting the stack does."""
    old = _Side(deployed.template, _known(deployed, {}), deployed)
    for name in deployed.resources:
        yield from _removal(name, old, prefix)


def _removal(name: str, old: _Side, prefix: str) -> Iterator[Part]:
    assert old.deployed
    kind, before = old.deployed.resources[name]["ResourceType"], old.definition(name)
    policy = before.get("DeletionPolicy")
    yield Part(
        name=prefix + name,
        type=kind,
        action="forget" if policy in _RETAINING else "delete",
        before=as_value(before),
        pet=kind in PETS,
        remarks=() if policy in _RETAINING else policy_remarks(policy),
    )
    if policy not in _RETAINING and name in old.deployed.children:
        yield from removals(old.deployed.children[name], f"{prefix}{name}/")


def _known(deployed: Deployed, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The service masks some values, which the state may know."""
    values = {name: stored.get(name, value) if value == MASK else value for name, value in deployed.parameters.items()}
    names = {"AWS::StackName": deployed.name, "AWS::StackId": deployed.id}
    return deployed.service.account.pseudo_parameters | names | values


class _Side:
    """A template with its parameters. References to the resources in `renewed` are unknown."""

    def __init__(self, template: Any, parameters: Mapping[str, Any], deployed: Deployed | None) -> None:
        self.deployed = deployed
        self._template = template
        self.renewed: set[str] = set()
        self.touched: set[str] = set()
        self.declared = resources(template)
        self.evaluator = Evaluator(template, parameters, self._attribute)

    def _attribute(self, name: str, attribute: str) -> Any:
        if self.deployed is None or name in self.renewed or name not in self.deployed.resources:
            return ANY_UNKNOWN
        live = self.deployed.resources[name]
        if not attribute:
            return live.get("PhysicalResourceId") or f"${{{name}}}"
        is_stable = name not in self.touched or (attribute == "Arn" and not is_custom(live["ResourceType"]))
        return f"${{{name}.{attribute}}}" if is_stable else ANY_UNKNOWN

    def definition(self, name: str) -> dict[str, Any]:
        return flattened(self.evaluator.value(self.declared.get(name)))

    def output(self, name: str) -> Any:
        return self.evaluator.value(section(self._template, "Outputs", name).get("Value"))

    def note(self, name: str, part: Part) -> None:
        self.touched.add(name)
        if part.action == "create" or part.action in REPLACEMENTS:
            self.renewed.add(name)


class Estimate:
    def __init__(
        self,
        stack: Stack,
        template: Any,
        parameters: Mapping[str, Any],
        old: _Side | None,
        prefix: str = "",
        wary: bool = False,
    ) -> None:
        """A `wary` one is for a deployment that is going to happen, and that no change set will look into.

        The service then updates every nested stack, even one whose declaration is as it was.
        """
        self._stack = stack
        self._template = template
        self._parameters = parameters
        self._old = old
        self._new = _Side(template, parameters, old.deployed if old else None)
        self._prefix = prefix
        self._wary = wary
        self._inner: dict[tuple[str, str], list[Part]] = {}

    @classmethod
    def of(cls, stack: Stack, pseudo: Mapping[str, Any], deployed: Deployed | None, prior: Stack | None) -> Estimate:
        names = {"AWS::StackName": stack.text("name"), "AWS::StackId": deployed.id if deployed else ANY_UNKNOWN}
        stored = prior.parameters if prior else {}
        old = _Side(deployed.template, _known(deployed, stored), deployed) if deployed else None
        return cls(stack, stack.template, {**pseudo, **names, **stack.parameters}, old)

    def parts(self) -> list[Part]:
        found: dict[str, list[Part]] = {}
        present = self._new.evaluator.present()
        while True:  # A replacement changes whatever refers to it.
            seen = len(self._new.touched), len(self._new.renewed)
            for name in present:
                if parts := self._with_nested(name):
                    found[name] = parts
                    self._new.note(name, parts[0])
            if seen == (len(self._new.touched), len(self._new.renewed)):
                break
        parts = [part for name in present for part in found.get(name, ())]
        old = self._old
        for name in old.deployed.resources if old and old.deployed else ():
            if old and name not in present and "Transform" not in self._template:
                parts += _removal(name, old, self._prefix)
            elif self._wary and name not in present:
                parts += self._doubts(name, "a macro declares its stack")
        return parts

    def without_nested_change_sets(self, confirmed: Sequence[Part]) -> Estimate:
        """`confirmed` is what the change set of the outermost stack says."""
        estimate = Estimate(self._stack, self._template, self._parameters, self._old, wary=True)
        for part in confirmed:
            if part.type != NESTED_STACK:
                estimate._new.note(part.name, part)
        return estimate

    def within(self, nested_stack: str) -> list[Part]:
        return [part for part in self._all if part.name.startswith(f"{nested_stack}/")]

    @cached_property
    def _all(self) -> list[Part]:
        """Working them out marks what they touch, which would spoil the outputs that only a plain one gives."""
        return (self if self._wary else Estimate(self._stack, self._template, self._parameters, self._old)).parts()

    def _with_nested(self, name: str) -> list[Part]:
        part, kind = self._part(name), self._new.declared[name]["Type"]
        if part and part.action == "delete":
            return [part, *self._doubts(name, "its stack depends on a condition")]
        if not part and not (self._wary and kind == NESTED_STACK):
            return []
        if (key := (name, repr(self._new.definition(name)))) not in self._inner:
            self._inner[key] = self._nested(name, is_changed=bool(part))
        if not part and self._inner[key]:
            part = Part(name=self._prefix + name, type=kind, action="update", certain=False)
        return [part, *self._inner[key]] if part else []

    def _part(self, name: str) -> Part | None:
        old, declared = self._old, self._new.declared[name]
        kind, after = declared["Type"], self._new.definition(name)
        part = Part(name=self._prefix + name, type=kind, action="create", after=as_value(after), pet=kind in PETS)
        undecided = self._new.evaluator.holds(declared.get("Condition")) is None
        if undecided:
            part = replace(part, certain=False, remarks=(f"depending on the condition {declared['Condition']}",))
        if not (old and old.deployed and name in old.deployed.resources):
            return part
        before = old.definition(name)
        part = replace(part, action="update", before=as_value(before))
        if undecided:
            return replace(part, action="forget" if after.get("DeletionPolicy") in _RETAINING else "delete")
        if not (changed := list(_differences(before, after, (), self._wary and bool(self._prefix)))):
            return None
        changed = [path for path in changed if path[0] not in ATTRIBUTES]
        always, maybe = replacing_paths(kind, old.deployed.service.account.region) if changed else ([], [])
        forcing = [path for path in changed if _overlaps(path, always)]
        possibly = [path for path in changed if _overlaps(path, maybe)]
        if not forcing and not possibly:
            return part
        return replace(
            part,
            action="create-delete",
            certain=bool(forcing),
            replace_paths=tuple(forcing or possibly),
            remarks=policy_remarks(after.get("UpdateReplacePolicy")),
        )

    def _child(self, name: str) -> Deployed | None:
        return self._old.deployed.children.get(name) if self._old and self._old.deployed else None

    def _doubts(self, name: str, reason: str) -> list[Part]:
        """Each pet of a nested stack, as one that may be destroyed."""
        held = removals(child, f"{self._prefix}{name}/") if (child := self._child(name)) else ()
        remarks = (f"{reason}, so Berm cannot tell",)
        return [replace(part, certain=False, remarks=remarks) for part in held if part.loses_data]

    def _nested(self, name: str, is_changed: bool) -> list[Part]:
        declared, deployed = self._new.declared[name], self._child(name)
        if declared["Type"] != NESTED_STACK:
            return self._doubts(name, "a macro declares its stack")
        template = self._stack.nested_template(section(declared, "Properties").get("TemplateURL"))
        if template is None and deployed:
            template = stored_template(deployed.service.account, self._new.definition(name).get("TemplateURL"))
        if template is None:
            return self._doubts(name, "its template cannot be read")
        old, passed = None, _passed(self._new, name)
        if self._old and deployed:
            is_same = deployed.has_template(template)
            if has_macros(template):
                return [] if is_same and not is_changed else self._doubts(name, "its template has a macro")
            earlier = _passed(self._old, name)
            live = _known(deployed, earlier)
            old = _Side(template if is_same else deployed.template, live, deployed)
            # The nested stack has the real value of what is only a stand-in here, such as another stack's output.
            for key in [key for key, value in passed.items() if is_symbolic(value)]:
                stays = passed[key] == earlier.get(key) and not (self._wary and is_read_again(passed[key]))
                passed[key] = live.get(key, passed[key]) if stays else ANY_UNKNOWN
        pseudo = {key: value for key, value in self._parameters.items() if key.startswith("AWS::")}
        names = {"AWS::StackName": deployed.name, "AWS::StackId": deployed.id} if deployed else {}
        unknown = dict.fromkeys(("AWS::StackName", "AWS::StackId"), ANY_UNKNOWN)
        parameters = pseudo | unknown | names | passed
        return Estimate(self._stack, template, parameters, old, f"{self._prefix}{name}/", self._wary).parts()

    def outputs(self, parts: list[Part], earlier: Mapping[str, Any]) -> dict[str, Any]:
        """An output keeps its value if nothing that it is made from changes. One ruled out by a condition is None."""
        for part in parts:
            self._new.note(part.name, part)
        outputs = {}
        for name, declared in section(self._template, "Outputs").items():
            holds = self._new.evaluator.holds(section(declared).get("Condition"))
            value = self._new.output(name)
            is_settled = holds and not has_unknown(value) and not (parts and "{{resolve:" in str(value))
            kept = is_settled and name in earlier and self._old and value == self._old.output(name)
            outputs[name] = None if holds is False else earlier[name] if kept else ANY_UNKNOWN
        return outputs


def _passed(side: _Side, name: str) -> dict[str, Any]:
    given = section(side.definition(name), "Parameters").items()
    return {key: ANY_UNKNOWN if has_unknown(value) else as_text(value) for key, value in given}


def _differences(before: Any, after: Any, path: Path, with_lookups: bool) -> Iterator[Path]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), (*path, key), with_lookups)
        return
    differs = before != after and (None in (before, after) or as_text(before) != as_text(after))
    if differs or has_unknown(after) or (with_lookups and is_read_again(after)):
        yield path


def _overlaps(path: Path, listed: list[Path]) -> bool:
    return any(path[: len(each)] == each[: len(path)] for each in listed)


def section_parts(before: Any, after: Any) -> Iterator[Part]:
    """Changes to the rest of the template, of which a change set says nothing."""
    for name in section(before) | section(after):
        old, new = section(before).get(name), section(after).get(name)
        if name != "Resources" and old != new:
            sides = [as_value(each if isinstance(each, dict) else {name: each} if each else {}) for each in (old, new)]
            yield Part(name=f"({name})", type="section", action="update", before=sides[0], after=sides[1])
