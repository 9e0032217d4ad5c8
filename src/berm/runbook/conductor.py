"""Plans and applies a directory that has day-2 plans: finds the plan that is called for, previews it, and runs it.

The preview is an ordinary `Plan` with an outline. Applying it works the outline out again from the same state and
files, so a saved plan needs nothing more.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, error, warning
from berm.engine.execution import now
from berm.model.addresses import Address
from berm.model.declarations import Module
from berm.model.plans import Change, Outline, Plan, PlanOptions
from berm.model.runs import Applied, Counts
from berm.model.state import State
from berm.runbook.agenda import Agenda
from berm.runbook.choice import because_of, choose, refuse_changes, triggered
from berm.runbook.inventory import Inventory, read_inventory
from berm.runbook.progress import OF_APPLY, Attempt, Progress, read_progress, write_progress
from berm.runbook.stage import Request, Stage
from berm.sources.runbooks.declaring import address_of, targets_of, with_objects
from berm.sources.runbooks.objects import with_hashes
from berm.sources.runbooks.parameters import given_texts, resolve
from berm.sources.runbooks.plans import no_such
from berm.sources.runbooks.scenes import Scene, default_name

_CLEANUP = "cleanup"


class _Prepared(Struct, kw_only=True):
    state: State
    inventory: Inventory
    progress: Progress
    problems: Diagnostics
    watched: dict[str, str] | None = None
    """What `Progress.applied` becomes if the apply succeeds."""
    agenda: Agenda | None = None
    outline: Outline | None = None
    attempt: Attempt | None = None


class Conductor:
    """The caller holds the state's lock."""

    def __init__(self, stage: Stage) -> None:
        assert stage.module.runbook
        self._stage = stage
        self._runbook = stage.module.runbook
        self._package = self._runbook.package

    def plan(self, options: PlanOptions) -> Plan:
        prepared = self._prepare(options)
        agenda = prepared.agenda
        requests = agenda.requests if agenda and options.run else []
        whole = self._request(prepared, options, agenda)
        plans = [self._stage.plan(each) for each in ([whole] if whole else requests)]
        declared = self._stage.module.variables
        given = {name: value for name, value in self._stage.variables.items() if not declared[name].ephemeral}
        plan = Plan(options=options, timestamp=now(), variables=given, base=prepared.state, prior=prepared.state)
        plan = plans[0] if whole else _merged(plan, plans)
        plan.options, plan.outline = options, prepared.outline
        if whole and whole.module:
            _place_drift(plan, whole.module)
        plan.deferred = [] if options.run else plan.deferred  # A further round would run the plan again.
        plan.diagnostics = [*prepared.problems, *plan.diagnostics]
        return plan

    def apply(self, plan: Plan, continues: str) -> Applied:
        stage, options = self._stage, plan.options
        prepared = self._prepare(options)
        if _shape(prepared.outline) != _shape(plan.outline):
            raise error("Saved plan is stale", "The day-2 plan to run is not the one that was shown. Plan again.")
        if prepared.outline:
            applied = self._perform(plan, prepared)
        elif request := self._request(prepared, options, None):
            applied = stage.apply(request, replace(plan, options=request.options), continues)
        else:
            applied = Applied(state=prepared.state, counts=Counts(), diagnostics=[])
        if not applied.failed and (prepared.outline or not plan.deferred):
            self._conclude(prepared, options)
        return applied

    def _perform(self, plan: Plan, prepared: _Prepared) -> Applied:
        from berm.runbook.performance import Performance

        agenda, options, inventory = prepared.agenda, plan.options, prepared.inventory
        assert agenda and prepared.outline and prepared.attempt
        self._stage.settle_secrets(plan, agenda.secrets)
        prepared.progress.attempts[_key(options)] = prepared.attempt
        for name, (runbook, choice) in agenda.choices.items():
            if (installed := inventory.instances.get(name)) and runbook.package:
                digest = installed.digest if installed.digest == runbook.package.digest else ""
                inventory.instances[name] = replace(installed, digest=digest, attempted=list(choice.changed))
        performance = Performance(self._stage, plan, agenda, inventory, prepared.progress, prepared.attempt)
        touched = {address_of(self._stage.module, key) for key in (*agenda.put, *agenda.dropped)}
        has_more = not self._package or any(c.action != "no-op" and c.address not in touched for c in plan.changes)
        result = performance.result
        with self._stage.busy():
            limit = min(filter(None, (options.deadline, prepared.outline.timeout)), default=0)
            performance.run(replace(prepared.outline, timeout=limit))
            rest = None if result.failed or options.run else self._request(prepared, options, None)
            try:
                if rest and (has_more or options.mode == "destroy"):
                    performance.converge(rest)
            except BermError as failure:
                result.diagnostics += failure.diagnostics
        if result.failed and prepared.attempt.done:
            again = f"berm run {options.run}" if options.run else "the same command"
            detail = f"Its finished tasks stay done. To go on from where it stopped, repeat {again}."
            result.diagnostics.append(warning("The plan did not finish", detail))
        if result.rollback is None and result.failed:
            result.run_id = ""  # No one apply holds all that was done.
        return result

    def _conclude(self, prepared: _Prepared, options: PlanOptions) -> None:
        progress = prepared.progress
        before = (dict(progress.attempts), progress.applied)
        if options.run or (options.mode == "normal" and not _is_partial(options)):
            progress.attempts.pop(_key(options), None)
            progress.applied = progress.applied if prepared.watched is None else prepared.watched
        elif options.mode == "destroy" and not _is_partial(options):
            progress.attempts, progress.applied = {}, {}
        if before != (progress.attempts, progress.applied):
            write_progress(self._stage, progress)

    def _request(self, prepared: _Prepared, options: PlanOptions, agenda: Agenda | None) -> Request | None:
        """For all that an apply concerns, as it is after `agenda`. None if that is nothing."""
        module = self._stage.module
        if not self._package:
            return None if options.run else Request(options)
        if options.mode == "destroy":
            return Request(options, with_objects(module, self._stage.host, {}))
        put, dropped = (agenda.put, agenda.dropped) if agenda else ({}, set[str]())
        objects = {key: each for key, each in prepared.inventory.objects.items() if key not in dropped} | put
        objects |= with_hashes(put, objects)
        standing = [] if options.run else [key for key, each in objects.items() if not each.runs_once]
        addresses = {key: address_of(module, key) for key in sorted({*standing, *put, *dropped})}
        keys = [
            key
            for key, address in addresses.items()
            if (key in objects or address in prepared.state.objects)
            and (not options.targets or any(each.contains(address) for each in options.targets))
            and not any(each.contains(address) for each in options.excludes)
        ]
        options = replace(options, targets=targets_of(module, keys), excludes=(), run="")
        return Request(options, with_objects(module, self._stage.host, objects)) if keys else None

    def _prepare(self, options: PlanOptions) -> _Prepared:
        stage, state = self._stage, self._stage.read_state()
        inventory = read_inventory(state) if self._package else Inventory()
        prepared = _Prepared(state=state, inventory=inventory, progress=read_progress(stage), problems=Diagnostics())
        given = given_texts(self._runbook, stage.variables)
        if options.run and options.run not in self._runbook.plans:
            raise error("Unknown plan", no_such("plan", options.run, self._runbook.plans))
        if self._package:
            self._for_package(prepared, options, given)
        elif options.mode == "normal" and not options.invoke:
            self._for_plans_file(prepared, options, given)
        for key, attempt in prepared.progress.attempts.items():
            if key not in (OF_APPLY, _key(options)):
                detail = f'"berm {key}" was started at {attempt.started} and has not finished. Repeat it to go on.'
                prepared.problems.warn("Unfinished plan", detail)
        if prepared.outline and _is_partial(options):
            detail = "A day-2 plan has to run, and it runs as a whole. Leave out -target, -exclude and -replace."
            raise error("Incompatible plan options", detail)
        prepared.problems.raise_errors()
        return prepared

    def _for_plans_file(self, prepared: _Prepared, options: PlanOptions, given: dict[str, str]) -> None:
        runbook, progress, host = self._runbook, prepared.progress, self._stage.host
        values = resolve(runbook, given, complete=False)
        declared = runbook.parameters
        watched = {name: value for name, value in values.items() if declared[name].trigger or declared[name].immutable}
        digests = progress.digests(runbook, watched)
        changed = [name for name, digest in digests.items() if progress.applied.get(name, digest) != digest]
        refuse_changes(runbook, changed)
        name, reason = options.run, ""
        if not options.run:
            prepared.watched = {key: each for key, each in progress.applied.items() if key in declared} | digests
            name, reason = triggered(runbook, changed), because_of(changed)
            if prepared.state.objects and (unknown := [each for each in digests if each not in progress.applied]):
                detail = f"No earlier value of {', '.join(unknown)} is recorded, so no change to it can be noticed."
                prepared.problems.warn("Parameters seen for the first time", f"{detail} This apply records it.")
        if name:
            namespace = host.selections.get("namespace", "")
            scene = Scene(runbook=runbook, name=host.workspace, namespace=namespace, values=values)
            agenda = self._begin(prepared, options, name, values)
            self._end(prepared, agenda.of_plan(scene, name), name, reason)

    def _for_package(self, prepared: _Prepared, options: PlanOptions, given: dict[str, str]) -> None:
        runbook, inventory, package = self._runbook, prepared.inventory, self._package
        assert package
        inventory.name = self._selected("stack", inventory.name) or default_name(package)
        inventory.namespace = self._selected("namespace", inventory.namespace) or self._default_namespace()
        installed = inventory.instances.get(inventory.name)
        scene = Scene(runbook=runbook, name=inventory.name, namespace=inventory.namespace, values={})
        if options.mode == "normal" and not options.run and not options.invoke:
            choice = choose(runbook, installed, given, prepared.problems)
            if choice.plan:
                agenda = self._begin(prepared, options, choice.plan, choice.values)
                outline = agenda.of_choice(replace(scene, values=choice.values), choice)
                self._end(prepared, outline, choice.plan, choice.reason)
            return
        if options.run == _CLEANUP:
            raise error("Plan cannot be run by name", f'"{_CLEANUP}" runs when the package is destroyed.')
        if options.run and (installed is None or installed.digest != package.digest):
            problem = "has changed since it was applied" if installed else "is not installed yet"
            raise error("Package not applied", f'{package.name} {problem}. Run "berm apply" first.')
        cleans = options.mode == "destroy" and not _is_partial(options) and _CLEANUP in runbook.plans
        if installed and (name := options.run or (_CLEANUP if cleans else "")):
            refuse_changes(runbook, [key for key, value in given.items() if installed.values.get(key, value) != value])
            values = resolve(runbook, installed.values | given, complete=False)
            agenda = self._begin(prepared, options, name, values)
            outline = agenda.of_plan(replace(scene, values=values), name)
            self._end(prepared, outline, name, "" if options.run else "before everything is deleted")

    def _selected(self, flag: str, recorded: str) -> str:
        variable = None if flag in self._runbook.parameters else self._stage.variables.get(flag)
        chosen = variable if type(variable) is str else self._stage.host.selections.get(flag, "")
        if recorded and chosen and chosen != recorded:
            detail = f"The package was installed with -{flag}={recorded}. For a second instance, use another workspace."
            raise error(f"Cannot change the {flag}", detail)
        return recorded or chosen

    def _default_namespace(self) -> str:
        from berm.runbook.pod_files import cluster_access

        return cluster_access(self._stage.host).namespace

    def _begin(self, prepared: _Prepared, options: PlanOptions, plan: str, values: dict[str, str]) -> Agenda:
        """Takes up the unfinished attempt, if there is one with the same inputs."""
        inputs = prepared.progress.digests(self._runbook, values)
        inputs["the plan"] = f"{plan} {self._package.digest if self._package else ''}"
        attempt = None if options.restart else prepared.progress.attempts.get(_key(options))
        if attempt and attempt.inputs != inputs:
            # A parameter that only one of the two has was not needed by the tasks that are done.
            changed = [name for name, digest in inputs.items() if attempt.inputs.get(name, digest) != digest]
            if changed and options.run and attempt.done:
                detail = f'"{plan}" was started at {attempt.started}, and {", ".join(changed)} has changed since.'
                raise error("Cannot resume the plan", f"{detail} Go back to that, or pass -restart to begin again.")
            attempt = None if changed else replace(attempt, inputs=inputs)
        prepared.attempt = attempt or Attempt(started=now(), inputs=inputs)
        prepared.agenda = Agenda(self._stage, prepared.state, prepared.inventory, prepared.attempt.done)
        return prepared.agenda

    def _end(self, prepared: _Prepared, outline: Outline, plan: str, reason: str) -> None:
        assert prepared.agenda and prepared.attempt
        prepared.problems += dict.fromkeys(prepared.agenda.problems)
        resumed = f" It was started at {prepared.attempt.started}, and goes on from where it stopped."
        headline = f'Berm will run the plan "{plan}" {reason}'.rstrip() + "."
        prepared.outline = replace(outline, headline=headline + (resumed if prepared.attempt.done else ""))


def _key(options: PlanOptions) -> str:
    return f"run {options.run}" if options.run else OF_APPLY


def _is_partial(options: PlanOptions) -> bool:
    return bool(options.targets or options.excludes or options.replace)


def _shape(outline: Outline | None) -> list[tuple[str, bool, tuple[str, ...]]]:
    return [(each.path, each.done, each.notes) for each in outline.walk()] if outline else []


def _place_drift(plan: Plan, staged: Module) -> None:
    """The workspace's own configuration does not know which template an object came from."""
    for each in plan.drift:
        if (resource := staged.resources.get(each.address.local_name)) and resource.instance_span:
            each.span = resource.instance_span(each.address.key)


def _merged(plan: Plan, parts: Sequence[Plan]) -> Plan:
    """Each part is planned against the state as it is now. A deletion is shown even if a later task undoes it."""
    changes: dict[Address, Change] = {}
    for change in [change for part in parts for change in part.changes if change.action != "no-op"]:
        if change.address not in changes or changes[change.address].action not in ("delete", "delete-create"):
            changes[change.address] = change
    plan.changes = sorted(changes.values(), key=lambda change: change.address.sort_key())
    plan.diagnostics = list(dict.fromkeys(each for part in parts for each in part.diagnostics))
    return plan
