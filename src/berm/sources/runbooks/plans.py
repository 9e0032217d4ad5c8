"""Tasks and plans, which a package and a plans file write alike."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from berm.diagnostics import did_you_mean, error
from berm.model.runbooks import Dependency, Dummy, Group, Parameter, Pipe, PipedFile, Program, Resources, Task, Text
from berm.sources.runbooks.entries import Entry

_LEVELS = (("plan", "phases"), ("phase", "steps"), ("step", "tasks"))
_SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "zsh"})
_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"


def read_plans(
    tasks_entry: Entry, plans_entry: Entry, parameters: Mapping[str, Parameter], *, in_package: bool
) -> tuple[dict[str, Task], dict[str, Group]]:
    problems = tasks_entry.problems
    tasks: dict[str, Task | None] = {}
    for name, item in tasks_entry.named_items("task"):
        tasks[name] = None
        with problems.collecting():
            tasks[name] = _task(name, item, parameters, in_package)
    plans = {}
    for name, entry in plans_entry.mapping().items():
        with problems.collecting():
            plans[name] = _group(name, entry, 0, tasks, in_package)
    declared = plans_entry.mapping()
    for each in parameters.values():
        if each.trigger and each.trigger not in declared:
            plans_entry.remark("Unknown trigger", no_such("plan", each.trigger, declared), each.span)
    return {name: task for name, task in tasks.items() if task}, plans


def no_such(noun: str, name: str, known: Mapping[str, object]) -> str:
    hint = did_you_mean(name, known) or (f" There are: {', '.join(known)}." if 0 < len(known) <= 12 else "")
    return f'There is no {noun} "{name}".{hint}'


def _group(name: str, entry: Entry, level: int, tasks: Mapping[str, Task | None], in_package: bool) -> Group:
    noun, inner = _LEVELS[level]
    is_step = inner == "tasks"
    fields = entry.fields(f"{'name' if level else ''} {'' if is_step else 'strategy'} {inner} description timeout")
    members: list[Group | Task | None] = []
    for item in fields[inner].items() if is_step else ():
        if item.text() not in tasks:
            entry.problems.error("Unknown task", no_such("task", item.text(), tasks), item.span)
        members.append(tasks.get(item.text()))
    for member, item in () if is_step else fields[inner].named_items(_LEVELS[level + 1][0]):
        with entry.problems.collecting():
            members.append(_group(member, item, level + 1, tasks, in_package))
    if not fields[inner].items():
        entry.remark(f"Empty {noun}", f'The {noun} "{name}" has no {inner}.', entry.span)
    strategy = "parallel" if is_step else fields["strategy"].text() or ("parallel" if in_package else "serial")
    if strategy not in ("serial", "parallel"):
        entry.remark("Unknown strategy", f'"{strategy}" is neither serial nor parallel.', fields["strategy"].span)
    return Group(
        name=name,
        span=entry.span,
        parallel=strategy != "serial",
        members=tuple(filter(None, members)),
        description=fields["description"].text(),
        timeout=fields["timeout"].seconds(),
    )


def _task(name: str, item: Entry, parameters: Mapping[str, Parameter], in_package: bool) -> Task:
    fields = item.fields("name kind spec timeout")
    readers: dict[str, Callable[..., Task]] = {
        **{verb: partial(_resources, verb, parameters, in_package) for verb in ("Apply", "Delete", "Toggle")},
        "Dummy": _dummy,
        "Command": partial(_program, False),
        "Job": partial(_program, True),
        **({"Pipe": _pipe, "KudoOperator": _dependency} if in_package else {}),
    }
    reader = readers[fields["kind"].choice(readers)]
    return reader(fields["spec"], name=name, span=item.span, timeout=fields["timeout"].seconds())


def _resources(verb: Any, parameters: Mapping[str, Parameter], in_package: bool, spec: Entry, **common: Any) -> Task:
    fields = spec.fields(f"resources {'parameter' if verb == 'Toggle' else ''} {'' if in_package else 'variables'}")
    names = tuple(each.required() for each in fields["resources"].items())
    if not names and not in_package and verb != "Apply":
        raise fields["resources"].invalid(f"list the addresses that this {verb} task may delete")
    parameter = fields["parameter"].required() if verb == "Toggle" else ""
    if parameter and parameter not in parameters:
        raise error("Unknown parameter", no_such("parameter", parameter, parameters), fields["parameter"].span)
    variables = {} if in_package else _texts(fields["variables"])
    return Resources(verb=verb, names=names, parameter=parameter, variables=variables, **common)


def _dummy(spec: Entry, **common: Any) -> Task:
    fields = spec.fields("done wantErr fatal")
    return Dummy(done=fields["done"].flag(), fails=fields["wantErr"].flag(), **common)


def _pipe(spec: Entry, **common: Any) -> Task:
    fields, files = spec.fields("pod pipe"), []
    for item in fields["pipe"].items():
        file = item.fields("file envFile kind key")
        if bool(file["file"]) == bool(file["envFile"]):
            raise item.invalid('have either "file" or "envFile"')
        path = (file["file"] or file["envFile"]).required()
        kind = file["kind"].choice(("Secret", "ConfigMap"))
        files.append(PipedFile(path, bool(file["envFile"]), kind, file["key"].required()))
    if not files:
        raise fields["pipe"].invalid("list at least one file")
    return Pipe(pod=fields["pod"].required(), files=tuple(files), **common)


def _dependency(spec: Entry, **common: Any) -> Task:
    fields = spec.fields("package operatorVersion appVersion instanceName parameterFile digest")
    return Dependency(
        package=fields["package"].required(),
        version=fields["operatorVersion"].text(),
        app_version=fields["appVersion"].text(),
        digest=fields["digest"].text(),
        instance=fields["instanceName"].text(),
        parameter_file=fields["parameterFile"].text(),
        **common,
    )


def _program(is_job: bool, spec: Entry, **common: Any) -> Task:
    fields = spec.fields(f"command script env {'image serviceAccount' if is_job else 'pipe sensitive'}")
    arguments = tuple(Text(each.text(), each.span) for each in fields["command"].items())
    script = fields["script"].text()
    if bool(arguments) == bool(script):
        raise spec.invalid('have either "command", a list of arguments, or "script"')
    _refuse_splicing(arguments, Text(script, fields["script"].span))
    environment = _texts(fields["env"])
    for name, text in environment.items():
        if not re.fullmatch(_IDENTIFIER, name):
            raise error("Invalid value", f'"{name}" cannot name an environment variable.', text.span)
    common |= {"arguments": arguments, "script": script, "environment": environment}
    if is_job:
        image = Text(fields["image"].required(), fields["image"].span)
        return Program(image=image, service_account=fields["serviceAccount"].text(), **common)
    if fields["pipe"] and not re.fullmatch(_IDENTIFIER, fields["pipe"].text()):
        raise fields["pipe"].invalid("be a name of letters, digits and underscores")
    return Program(pipe=fields["pipe"].text(), sensitive=fields["sensitive"].flag(), **common)


def _refuse_splicing(arguments: tuple[Text, ...], script: Text) -> None:
    """A value that became part of a shell's program would be run as code."""
    spliced = [script] if re.search(r"\{\{[^}]*\.(Params|Pipes|Outputs)\b", script.template) else []
    in_shell = has_option = False
    for each in arguments:
        word = each.template
        if in_shell and word.startswith("-"):
            has_option |= re.fullmatch(r"-[a-z]*c[a-z]*", word) is not None
        elif has_option:
            spliced += [each] if "{{" in word else []
            break
        in_shell |= posixpath.basename(word) in _SHELLS
    if spliced:
        detail = 'A script is not a template, so that no value can become code. Pass the value in "env" instead.'
        raise error("Template in a shell script", detail, spliced[0].span)


def _texts(entry: Entry) -> dict[str, Text]:
    return {name: Text(each.text(), each.span) for name, each in entry.mapping().items()}
