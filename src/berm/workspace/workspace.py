"""`Workspace`: everything that can be done with one directory, behind a synchronous interface.

It reads each file once and keeps its providers running until it is closed, so make a new one to see later edits. Use
it from one thread; only `interrupt` may be called from another. What a command does not need is never imported.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from berm.diagnostics import BermError, Diagnostic, error
from berm.engine.context import Interrupt
from berm.model.addresses import Address, ProviderSource, Target
from berm.model.declarations import Configuration
from berm.model.plans import Plan, PlanOptions
from berm.model.state import State
from berm.workspace import applying, planning, secrecy, undoing
from berm.workspace.directory import Directory, Frozen
from berm.workspace.named_files import read_named
from berm.workspace.options import InitOptions, Interface, Options
from berm.workspace.storage import Storage, rename_providers, state_providers

if TYPE_CHECKING:
    from berm.hcl.ast import Expression
    from berm.model.causes import Cause
    from berm.model.providers import Watch
    from berm.model.runs import Applied, RollbackPlan, Run
    from berm.model.schemas import Schemas
    from berm.providers.plugin.launch import Launcher
    from berm.values.core import Value
    from berm.workspace.names import Names
    from berm.workspace.runner import Runner
    from berm.workspace.saved_plan import SavedPlan
    from berm.workspace.state_editor import StateEditor

PathLike = str | os.PathLike[str]


class Workspace:
    """Methods raise `BermError` for whatever a user can get wrong. Relative paths start at `directory`."""

    def __init__(
        self,
        directory: PathLike = ".",
        options: Options | None = None,
        interface: Interface | None = None,
        *,
        environment: Mapping[str, str] | None = None,
        launcher: Launcher | None = None,
    ) -> None:
        """`launcher` may have started providers already."""
        environment = dict(os.environ) if environment is None else environment
        root = Path(os.path.abspath(directory))
        self.storage = Storage(Directory(root, environment, options or Options(), interface or Interface()))
        self._launcher = launcher
        self._interrupt = Interrupt()
        self._runner: Runner | None = None
        self._saved: SavedPlan | None = None
        self.is_staged = False
        """A day-2 plan is using the workspace, so plans and applies go straight to the engine."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the providers and drop the backend's connections."""
        runner, self._runner = self._runner, None
        try:
            if runner:
                runner.close()
        finally:
            self.storage.close()

    def interrupt(self) -> bool:
        """Ask a running plan or apply to stop; a second call also stops its providers. False if none is running."""
        is_running = self._runner is not None and self._runner.is_running
        if is_running:
            self._interrupt.request()
        return is_running

    @property
    def is_interrupted(self) -> bool:
        return bool(self._interrupt.count)

    @property
    def directory(self) -> Directory:
        return self.storage.directory

    @property
    def configuration(self) -> Configuration:
        return self.directory.configuration

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            from berm.providers.plugin.launch import Launcher
            from berm.workspace.runner import Runner

            launcher = self._launcher or Launcher(self.directory.root, self.directory.environment)
            self._runner = Runner(self.storage, launcher, self._interrupt)
        return self._runner

    @property
    def editor(self) -> StateEditor:
        from berm.workspace.state_editor import StateEditor

        return StateEditor(self.storage, self._reread)

    @property
    def names(self) -> Names:
        from berm.workspace.names import Names

        return Names(self.storage, self._reread)

    def init(self, options: InitOptions | None = None) -> bool:
        """False if there is no configuration. Its warnings are in `directory.take_warnings()`."""
        from berm.workspace.installation import initialize

        try:
            return initialize(self.directory, options or InitOptions())
        finally:
            self._reread()

    def get_modules(self, *, upgrade: bool = False) -> None:
        from berm.workspace.installation import install_modules

        install_modules(self.directory, upgrade)
        self._reread()

    def state(self) -> State:
        """As stored, with any leftover journal replayed. Takes no lock."""
        return self.storage.store.read()

    def outputs(self) -> dict[str, Any]:
        """The root module's outputs as plain Python values, sensitive ones included."""
        from berm.values.json_codec import to_python

        return {name: to_python(output.value) for name, output in self.state().outputs.items()}

    def schemas(self, state: State | None = None) -> Schemas:
        """Of the providers that the configuration uses, and those of `state`."""
        runner = self.runner
        return runner.run(runner.engine.schemas(state))

    def provider_requirements(self) -> dict[ProviderSource, Sequence[str]]:
        """The version constraints on every provider that the configuration, its tests or the state use."""
        from berm.workspace.installation import with_state_providers
        from berm.workspace.suite import Suite

        return with_state_providers(Suite(self.directory).requirements(), state_providers(self.engine_state()))

    def schema_documents(self) -> dict[ProviderSource, dict[str, Any]]:
        """As `providers schema -json` has them."""
        runner = self.runner
        return {source: runner.run(runner.catalog.schema_document(source)) for source in self.provider_requirements()}

    def validate(self, *, tests: bool = True) -> list[Diagnostic]:
        """Every problem that can be found without variables, state or remote calls. Never raises `BermError`."""
        try:
            runner = self.runner
            variables = self.directory.variables if self.directory.module.show else {}
            found = runner.run(runner.engine.validate(variables))
            return self.directory.with_warnings([*found, *(runner.run(runner.validate_tests()) if tests else ())])
        except BermError as failure:
            return self.directory.with_warnings(failure.diagnostics)

    def synth(self) -> str:
        """What the modules that are not Terraform's render to. Warnings are in `directory.take_warnings()`."""
        directory = self.directory
        directory.require_configuration()
        if generated := [each.text for each in directory.module.files.values() if each.is_generated]:
            return generated[0]
        if not any(each.module.show for each in self.configuration.walk()):
            raise error("Nothing to render", 'This configuration has only .tf files. See "berm plan".')
        runner = self.runner
        return runner.run(runner.engine.synth(directory.ask_for_variables(), directory.warnings))

    def plan(self, options: PlanOptions | None = None) -> Plan:
        """A plan that met errors on its way is still returned, with `errored` set."""
        return planning.plan(self, options or PlanOptions())

    def apply(self, plan: Plan) -> Applied:
        """Apply a plan made earlier, by `plan` or `load_plan`, unless the state has changed since."""
        if self._saved and self._saved.plan is plan and not plan.errored:
            from berm.workspace.saved_plan import check_belongs

            check_belongs(self._saved, self.storage)
        return applying.apply_earlier(self, plan)

    def plan_and_apply(
        self,
        options: PlanOptions | None = None,
        *,
        show: Callable[[Plan], None] = lambda plan: None,
        approve: Callable[[Plan], bool] | None = None,
    ) -> Applied:
        """Plan and apply under one lock, in as many rounds as it takes until nothing is deferred.

        Each plan goes to `show`, and then, if it has changes, to `approve`. Without that, nobody is watching, and the
        rule on data loss holds. The rounds are one apply: if any fails, all are rolled back.
        """
        return applying.converge(self, options or PlanOptions(), show, approve)

    def secrets_warnings(self, plan: Plan) -> list[Diagnostic]:
        """Whether the rule on secrets will hold up the apply of a plan that was just made."""
        if plan.errored or plan.outline or not plan.has_changes:
            return []
        self.schemas(plan.prior)
        return secrecy.forewarn(self.storage, lambda: self.runner.engine.new_secrets(plan.base).in_apply(plan))

    def save_plan(self, plan: Plan, path: PathLike) -> None:
        from berm.workspace.saved_plan import save

        def find() -> list[str]:
            return self.runner.engine.new_secrets(plan.base).in_saved_plan(plan, self.directory.module)

        secrecy.settle(self.storage, self.storage.encryption.plan, find, plan)
        save(self.directory.root / path, plan, self.storage)

    def load_plan(self, path: PathLike) -> Plan:
        """From here on, this workspace uses the configuration and variables that were saved with the plan."""
        from berm.workspace.saved_plan import decode

        name = os.fspath(path)
        saved = decode(read_named(self.directory.root, name), name, self.storage.encryption.plan)
        encryption = self.storage.encryption
        self._reread(saved.configuration)
        self.storage.encryption = encryption
        self._saved = saved
        return saved.plan

    def load_file(self, path: PathLike) -> Plan | State:
        """A saved plan, as `load_plan` gives it, or a state file."""
        from berm.workspace.saved_plan import is_state

        name = os.fspath(path)
        data = read_named(self.directory.root, name)
        return self.storage.read_state_file(data, name) if is_state(data) else self.load_plan(path)

    def import_object(self, address: Address, import_id: str) -> State:
        self.directory.require_configuration()
        runner = self.runner
        variables = self.directory.ask_for_variables()
        return applying.rewrite_state(
            self, "import", lambda state: runner.run(runner.engine.import_object(state, variables, address, import_id))
        )

    def history(self) -> list[Run]:
        """Newest first."""
        return undoing.history(self)

    def rollback(
        self,
        run_id: str | None = None,
        *,
        delete_kept: bool = False,
        show: Callable[[RollbackPlan], None] = lambda plan: None,
        approve: Callable[[RollbackPlan], bool] | None = None,
    ) -> Applied:
        """Undo an apply, by default the last one still in effect. `show` and `approve` are as in `plan_and_apply`."""
        return undoing.roll_back(self, run_id, delete_kept, show, approve)

    def doubts(self) -> list[Diagnostic]:
        """The creates that a crash left in doubt, each with its planned values."""
        return undoing.doubts(self)

    def recover(self, address: Address, import_id: str | None) -> State:
        """Adopt the object of a create that is in doubt, or with None, declare that it was never made."""
        return undoing.recover(self, address, import_id)

    def evaluator(self) -> Callable[[Expression], Value]:
        """Evaluates expressions in the root module, against the stored state."""
        runner = self.runner
        return runner.run(runner.engine.evaluator(self.engine_state(), self.directory.variables))

    def explain(self, plan: Plan, target: Target) -> list[Cause]:
        """Why the plan changes each object that the target names."""
        from berm.engine.causes import explain

        runner = self.runner
        return explain(runner.run(runner.engine.program(plan.prior)), plan, target)

    def watches(self, state: State) -> list[Watch]:
        """After a plan or an apply, for the state that it gave. They stay usable when this workspace is closed."""
        runner = self.runner
        return runner.run(runner.engine.watches(state))

    def graph(self) -> dict[str, list[str]]:
        """What each declaration depends on."""
        runner = self.runner
        return runner.run(runner.engine.graph())

    def engine_state(self) -> State:
        """`state`, with its providers named as the configuration names them."""
        return rename_providers(self.state(), self.directory.requirements)

    def _reread(self, frozen: Frozen | None = None) -> None:
        self.close()
        directory = self.directory.reread(frozen=frozen)
        directory.warnings = self.directory.warnings
        self.storage = Storage(directory)
        self._saved = None
