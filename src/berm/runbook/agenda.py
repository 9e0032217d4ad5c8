"""Expands a plan, and those of its dependencies, into an outline with the work of each task.

Every task is rehearsed on the way, so a mistake in any of them stops the plan before its first change.
"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import Diagnostics, Span, error
from berm.engine.instances import SHORTEST_MASKED, secret_texts
from berm.model.plans import Outline
from berm.model.runbooks import Dependency, Dummy, Group, Pipe, Program, Resources, Runbook, Task
from berm.model.state import State
from berm.runbook.choice import Choice, choose
from berm.runbook.inventory import Instance, Inventory
from berm.runbook.progress import Result
from berm.runbook.stage import Request, Stage
from berm.runbook.work import (
    ReadFile,
    Round,
    dummy_rounds,
    job_rounds,
    pipe_rounds,
    program_line,
    resource_rounds,
)
from berm.sources.runbooks.objects import Placed, namespace_object
from berm.sources.runbooks.parameters import as_text, read_values, secrets_among
from berm.sources.runbooks.scenes import Scene
from berm.sources.runbooks.templates import LATER

_KINDS = ("plan", "phase", "step")
_MAX_DEPENDENCY_DEPTH = 10
Rounds = Callable[[Scene, ReadFile | None], Iterator[Round]]


class Item(Struct, frozen=True):
    """A task at its place. A local command has no rounds."""

    scene: Scene
    task: Task | None
    rounds: Rounds | None

    def seeing(self, results: Mapping[str, Result], state: State) -> Scene:
        """Results are kept as `INSTANCE/KEY`."""
        prefix = f"{self.scene.name}/"
        piped = {key.removeprefix(prefix): each for key, each in results.items() if key.startswith(prefix)}
        outputs = {name: Result(as_text(each.value), each.sensitive) for name, each in state.outputs.items()}
        secrets = [each.text for each in (*piped.values(), *outputs.values()) if each.sensitive and each.text]
        for each in state.outputs.values():  # A command can take one field out of an object.
            secrets += [text for text in secret_texts(each.value, each.sensitive) if len(text) >= SHORTEST_MASKED]
        return replace(
            self.scene,
            pipes={**self.scene.pipes, **{key: each.text for key, each in piped.items()}},
            outputs={name: each.text for name, each in outputs.items()},
            other_secrets=(*self.scene.other_secrets, *secrets),
        )


class Agenda:
    def __init__(self, stage: Stage, state: State, inventory: Inventory, done: Collection[str]) -> None:
        self.items: dict[str, Item] = {}
        self.put: dict[str, Placed] = {}
        """What is left of the objects that the tasks apply."""
        self.dropped: set[str] = set()
        self.requests: list[Request] = []
        self.choices: dict[str, tuple[Runbook, Choice]] = {}
        """By instance."""
        self.secrets: list[str] = []
        """What will be stored that no preview shows."""
        self.problems = Diagnostics()
        self._stage = stage
        self._state = state
        self._inventory = inventory
        self._done = frozenset(done)
        self._ancestry: list[str] = []

    def of_plan(self, scene: Scene, name: str, under: str = "") -> Outline:
        return self._group(scene.runbook.plans[name], scene, f"{under}{name}", {})

    def of_choice(self, scene: Scene, choice: Choice, under: str = "") -> Outline:
        """The chosen plan of a package, and then the record that it has finished."""
        runbook, package = scene.runbook, scene.package
        self.choices[scene.name] = runbook, choice
        self.secrets += [
            f"var.{name}" for name, value in choice.values.items() if secrets_among(runbook, {name: value})
        ]
        self._ancestry.append(package.name)
        plan = self.of_plan(scene, choice.plan, under)
        self._ancestry.pop()
        instance = Instance(
            package=package.name,
            version=package.version,
            digest=package.digest,
            values=choice.values,
            immutable=[name for name, each in runbook.parameters.items() if each.immutable],
        )
        path, parts = f"{under}{scene.name}", [plan]
        if package.namespace_template and not under and scene.name not in self._inventory.instances:
            parts.insert(0, self._given(f"{path}/namespace", "Apply", scene, Round(put=namespace_object(scene))))
        parts.append(self._given(f"{path}/record", "Record", scene, Round(installed={scene.name: instance})))
        return Outline(path=f"{path}/", name=scene.name, kind="instance", children=tuple(parts))

    def _group(self, group: Group, scene: Scene, path: str, piped: dict[str, Result]) -> Outline:
        """`piped` has the results that are there by now, and gains this group's."""
        scene, children, before = scene.inside(group), [], dict(piped)
        uses = Counter[str]()
        for member in group.members:
            uses[member.name] += 1
            own = f"{path}/{member.name}{f'#{uses[member.name]}' if uses[member.name] > 1 else ''}"
            seen = dict(before) if group.parallel else piped
            with self.problems.collecting():
                expand = self._group if isinstance(member, Group) else self._task
                children.append(expand(member, scene, own, seen))  # type: ignore[arg-type]
            piped |= seen
        return Outline(
            path=path,
            name=group.name,
            kind=_KINDS[len(scene.place) - 1],
            span=group.span,
            parallel=group.parallel,
            timeout=group.timeout,
            children=tuple(children),
            done=bool(children) and all(each.done for each in children),
        )

    def _task(self, task: Task, scene: Scene, path: str, piped: dict[str, Result]) -> Outline:
        earlier = dict(piped)
        if isinstance(task, Dependency):
            return self._dependency(task, scene, path)
        rounds: Rounds | None = None
        if isinstance(task, Resources):
            kind, rounds = str(task.verb), lambda seen, _: resource_rounds(task, seen, self._stage.module)
        elif isinstance(task, Pipe):
            kind, rounds = "Pipe", partial(pipe_rounds, task)
            self.secrets += [f"pipe {file.key}" for file in task.files if file.kind == "Secret"]
        elif isinstance(task, Dummy):
            kind, rounds = "Dummy", lambda seen, read: dummy_rounds(task, seen, read is None)
        else:
            assert isinstance(task, Program)
            kind, rounds = ("Job", lambda seen, _: job_rounds(task, seen)) if task.image else ("Command", None)
            piped |= {f"{scene.name}/{task.pipe}": Result(LATER)} if task.pipe else {}
            self.secrets += [f"pipe {task.pipe}"] if task.pipe and task.sensitive else []
        outline = self._add(path, kind, Item(scene, task, rounds), earlier, task.span)
        return replace(outline, timeout=task.timeout)

    def _given(self, path: str, kind: str, scene: Scene, only: Round) -> Outline:
        return self._add(path, kind, Item(scene, None, lambda *_: iter([only])), {}, None)

    def _add(self, path: str, kind: str, item: Item, piped: Mapping[str, Result], span: Span | None) -> Outline:
        self.items[path] = item
        is_done = path in self._done
        notes = () if is_done else tuple(self._rehearse(item, piped))
        name = item.task.name if item.task else path.rpartition("/")[2]
        return Outline(path=path, name=name, kind=kind, span=span, notes=notes, is_task=True, done=is_done)

    def _rehearse(self, item: Item, piped: Mapping[str, Result]) -> list[str]:
        notes, task, scene = [], item.task, item.seeing(piped, self._state)
        scene = replace(scene, outputs={**dict.fromkeys(self._stage.module.outputs, LATER), **scene.outputs})
        for each in item.rounds(scene, None) if item.rounds else ():
            for key in each.drop:
                self.put.pop(key, None)
            self.put |= each.put
            self.dropped.update(each.drop)
            self.problems += [found for key, placed in each.put.items() for found in placed.warnings(key)]
            notes += [*(f"apply {key}" for key in each.put), *(f"delete {key}" for key in each.drop)]
            notes += [f"{name} is at {instance.version}" for name, instance in each.installed.items()]
            if request := each.request:
                self.requests.append(request)
                verb = "delete" if request.options.mode == "destroy" else "apply"
                notes += [f"{verb} {target}" for target in request.options.targets or ["everything"]]
        if isinstance(task, Pipe):
            return [f"{file.path} becomes {file.kind}/{scene.pipes[file.key]}" for file in task.files]
        if isinstance(task, Program):
            program_line(task, scene)  # A mistake may show only with the real secrets.
            arguments, environment = program_line(task, scene.masked())
            notes = [f"image {scene.masked().render(task.image)}"] if task.image else []
            notes += [f"{name}={shlex.quote(value)}" for name, value in environment.items()]
            notes += [f"| {line}" for line in task.script.splitlines()] or [f"$ {shlex.join(arguments)}"]
            notes += [f"pipes {task.pipe}"] if task.pipe else []
        return notes

    def _dependency(self, task: Dependency, scene: Scene, path: str) -> Outline:
        from berm.runbook.repository import find_dependency

        runbook = find_dependency(self._stage, task, scene.package)
        assert runbook.package
        if runbook.package.name in self._ancestry or len(self._ancestry) > _MAX_DEPENDENCY_DEPTH:
            chain = " -> ".join([*self._ancestry, runbook.package.name])
            raise error("Dependency cycle", f"Packages cannot need each other: {chain}.", task.span)
        name = task.instance or f"{scene.name}-{runbook.package.name}"
        if name in self.choices or name == self._inventory.name:
            raise error("Duplicate instance", f'Two instances are named "{name}". Set instanceName.', task.span)
        file = task.parameter_file
        given = read_values(replace(scene, place=()).render_file(file), runbook, task.span) if file else {}
        secrets = scene.secrets
        holding = {key for key, value in given.items() if any(secret in value for secret in secrets)}
        declared = {key: replace(each, sensitive=True) for key, each in runbook.parameters.items() if key in holding}
        runbook = replace(runbook, parameters=runbook.parameters | declared)
        choice = choose(runbook, self._inventory.instances.get(name), given, self.problems)
        child = Scene(runbook=runbook, name=name, namespace=scene.namespace, values=choice.values)
        return Outline(
            path=path,
            name=task.name,
            kind="KudoOperator",
            span=task.span,
            timeout=task.timeout,
            notes=(choice.reason if choice.plan else f"{name} is up to date",),
            children=self.of_choice(child, choice, f"{path}/").children if choice.plan else (),
        )
