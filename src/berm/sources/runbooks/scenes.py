"""What a template can see: one instance with its parameters, at one place in a plan."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import Span, did_you_mean, error
from berm.model.runbooks import Group, Package, Pipe, Resources, Runbook, Text
from berm.sources.runbooks.parameters import TRUTHS, for_templates, missing_detail, secrets_among
from berm.sources.runbooks.templates import HIDDEN, LATER, MissingKey, render

_USE = r"\.(Params|Pipes|Outputs)\b(?:\.(\w+))?"


class Scene(Struct, frozen=True, kw_only=True):
    runbook: Runbook
    name: str
    namespace: str
    values: Mapping[str, str]
    place: tuple[str, ...] = ()
    """The names of the plan, the phase and the step."""
    pipes: Mapping[str, str] = {}
    outputs: Mapping[str, str] = {}
    other_secrets: tuple[str, ...] = ()
    is_masked: bool = False

    @property
    def package(self) -> Package:
        assert self.runbook.package
        return self.runbook.package

    @property
    def secrets(self) -> list[str]:
        return [*secrets_among(self.runbook, self.values), *self.other_secrets]

    def inside(self, group: Group) -> Scene:
        pipes = self.pipes if self.place else self._artifacts(group)
        return replace(self, place=(*self.place, group.name), pipes=pipes)

    def masked(self) -> Scene:
        """For showing. Hiding a secret in what was rendered would miss one that a function has encoded."""
        declared = self.runbook.parameters
        masks = {"array": f'["{HIDDEN}"]', "map": "{}"}
        values = {
            name: masks.get(declared[name].type, HIDDEN) if declared[name].sensitive else value
            for name, value in self.values.items()
        }
        pipes, outputs = (
            {name: HIDDEN if value in self.other_secrets else value for name, value in each.items()}
            for each in (self.pipes, self.outputs)
        )
        return replace(self, values=values, pipes=pipes, outputs=outputs, other_secrets=(), is_masked=True)

    def applies(self, task: Resources) -> bool:
        """As opposed to deleting."""
        if task.verb != "Toggle":
            return task.verb == "Apply"
        if self.values.get(task.parameter) not in TRUTHS:
            detail = f'"{task.parameter}" is a toggle, so it must be true or false.'
            raise error("Invalid value for parameter", detail, task.span)
        return TRUTHS[self.values[task.parameter]]

    def object_name(self, *parts: str) -> str:
        """Of something that a task makes for itself."""
        return ".".join(re.sub(r"[^a-z0-9]", "", part.lower()) for part in (self.name, *self.place, *parts))

    def render_file(self, name: str) -> str:
        source = self.package.templates[name]
        return self._render(Text(source.text.replace("\r\n", "\n"), Span(source, 0, 0)))

    def render(self, text: Text) -> str:
        """What is computed from a stand-in, as by `fromJson` or `b64enc`, is that stand-in."""
        stand_in = self._stand_in(text.template)
        rendered = self._render(text, stand_in)
        return rendered if stand_in in rendered else stand_in

    def _stand_in(self, template: str) -> str:
        """Empty if the template uses none, or also uses a name that means nothing, which has to be reported."""
        groups, found = {"Params": self.values, "Pipes": self.pipes, "Outputs": self.outputs}, set[str]()
        for group, name in re.findall(_USE, " ".join(re.findall(r"(?s)\{\{.*?(?:\}\}|\Z)", template))):
            if name and name not in groups[group]:
                return ""
            for each in [name] if name else groups[group]:
                is_hidden = self.is_masked and group == "Params" and self.runbook.parameters[each].sensitive
                found.add(HIDDEN if is_hidden else groups[group][each])
        return next((each for each in (LATER, HIDDEN) if each in found), "")

    def _render(self, text: Text, otherwise: str = "") -> str:
        if "{{" not in text.template:
            return text.template
        context = self._context()
        try:
            return render(text.template, text.span, context, self.secrets, otherwise)
        except MissingKey as missing:
            name, span = missing.name, missing.span
        if name in self.runbook.parameters and name not in self.values:
            raise error("No value for required parameter", missing_detail(self.runbook.parameters[name]), span)
        hint = did_you_mean(name, {*context, *self.values, *self.pipes, *self.outputs} - {name})
        advice = hint or " Declare it as a parameter, pipe it in an earlier step, or apply what sets that output."
        raise error("Invalid template", f'Nothing here is named "{name}".{advice}', span)

    def _context(self) -> dict[str, Any]:
        context: dict[str, Any] = {"Name": self.name, "Namespace": self.namespace}
        context["Params"] = for_templates(self.runbook, self.values)
        if package := self.runbook.package:
            context |= {"OperatorName": package.name, "OperatorVersion": package.version}
            context["AppVersion"] = package.app_version
        else:
            context["Outputs"] = dict(self.outputs)
        if self.place:
            context |= dict(zip(("PlanName", "PhaseName", "StepName"), self.place, strict=False))
            context["Pipes"] = dict(self.pipes)
        return context

    def _artifacts(self, plan: Group) -> dict[str, str]:
        """The objects that Pipe tasks fill have their names from the start."""
        found = {}
        for phase in plan.members:
            for step in phase.members if isinstance(phase, Group) else ():
                scene = replace(self, place=(plan.name, phase.name, step.name))
                for task in step.members if isinstance(step, Group) else ():
                    for file in task.files if isinstance(task, Pipe) else ():
                        if file.key in found:
                            raise error("Duplicate pipe key", f'The plan pipes "{file.key}" twice.', task.span)
                        found[file.key] = scene.object_name(task.name, file.key)
        return found


def default_name(package: Package) -> str:
    return f"{package.name}-instance"
