"""One run block: its configuration and variables, its plan or apply, and later the destroy that undoes it."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Diagnostics, error, warning
from berm.engine.context import Context
from berm.engine.engine import Engine
from berm.model.addresses import TERRAFORM_REGISTRY, ProviderAddress, module_path
from berm.model.plans import Plan, PlanOptions
from berm.model.state import State
from berm.sources.terraform.test_files import Mock, Run, TestFile
from berm.testing.assertions import Inspection
from berm.testing.expectations import Expectations
from berm.testing.memory import MemoryStore
from berm.testing.mocks import Mocks, Validators
from berm.testing.results import Evidence
from berm.testing.stubs import override_modules
from berm.testing.variables import Variables
from berm.values.core import Value, is_wholly_known
from berm.values.marks import bare
from berm.workspace.suite import Suite, passed


class Trial:
    def __init__(
        self,
        suite: Suite,
        validators: Validators,
        file: TestFile,
        run: Run,
        store: MemoryStore,
        earlier: Mapping[str, Value],
    ) -> None:
        """`earlier` has the outputs of the runs before this one. Raises `BermError`."""
        self.run = run
        self.store = store
        self.problems = Diagnostics()
        self.has_applied = False
        self.evidence: Evidence | None = None
        module = suite.module(file, run)
        self._variables = Variables(suite, file, run, module, earlier)
        self._values = self._variables.for_module()
        self._configuration = suite.configuration(file, run, module, lambda: self._values)
        self._constants: dict[str, Value] = {}
        self._check_names()
        overrides = [run.overrides, file.overrides]
        self._mocks = Mocks(
            validators,
            self._settle_providers(file),
            overrides,
            self._variables,
            seed=f"{file.name} {run.name}",
            at_plan=_mocks_are_known_at_plan(suite, file),
        )
        override_modules(self._configuration, overrides, self._mocks.values)
        self._expectations = Expectations(run, self._configuration)

    async def execute(self, context: Context) -> Value:
        """Gives the outputs. Failed assertions go to `problems`; whatever prevents checking them is raised."""
        context = replace(context, stand_in=self._mocks.stand_in, constants=self._constants)
        engine = Engine(self._configuration, context)
        try:
            plan = await engine.plan(self.store.read(), self._values, self.run.options)
            applied = None
            if self.run.command == "plan":
                self._report(plan.diagnostics, final=True)
            else:
                plan, applied = await self._apply(engine, plan)
            schemas = await engine.schemas(plan.base)
            shown = replace(plan, variables={name: bare(value) for name, value in plan.variables.items()})
            self.evidence = Evidence(applied or shown, self._configuration, schemas)
            self._report(self._expectations.unmet(() if applied else plan.checks), final=True)
            inspection = Inspection(await engine.runtime(), self._values, plan, applied)
            await inspection.load()
            text = " ".join(each.condition.span.text + each.message.span.text for each in self.run.assertions)
            self.problems += inspection.failures(self.run.assertions, self._variables.beyond_module(text))
            return inspection.outputs()
        finally:
            await engine.close()

    async def destroy(self, context: Context) -> list[Diagnostic]:
        """The errors."""
        state = self.store.read()
        # A create in doubt would hold up every delete. It is reported with what is left.
        doubts, state.doubts = state.doubts, {}
        context = replace(context, stand_in=self._mocks.for_cleanup(state), constants=self._constants)
        engine = Engine(self._configuration, context)
        try:
            plan = await engine.plan(state, self._values, PlanOptions(mode="destroy", allow_data_loss=True))
            found = plan.diagnostics if plan.errored else (await self._carry_out(engine, plan))
        except BermError as cause:
            found = list(cause.diagnostics)
        finally:
            self.store.state.doubts |= {key: each for key, each in doubts.items() if each.action == "create"}
            await engine.close()
        return [each for each in found if each.severity == "error"]

    async def _apply(self, engine: Engine, plan: Plan) -> tuple[Plan, State]:
        """In as many rounds as it takes until nothing is deferred."""
        options = self.run.options
        while True:
            if any(each.severity == "error" and self._expectations.expects(each) for each in plan.diagnostics):
                detail = "It was expected, but it leaves nothing to apply. Set command = plan in this run."
                raise BermError(warning("Expected failure while planning", detail, self.run.span), *plan.diagnostics)
            self._report(plan.diagnostics, final=False)
            self.has_applied = True
            found = await self._carry_out(engine, plan)
            self._report(found, final=not plan.deferred)
            if not plan.deferred or Diagnostics(found).has_errors:
                return plan, self.store.read()
            options = replace(options, replace=())
            waiting, plan = plan.deferred, await engine.plan(self.store.read(), self._values, options)
            if plan.deferred == waiting:
                detail = f"{waiting[0].address} still cannot be planned, because {waiting[0].reason}."
                raise error("Deferred change cannot be planned", detail, waiting[0].span)

    async def _carry_out(self, engine: Engine, plan: Plan) -> list[Diagnostic]:
        ephemeral = {name: self._values[name] for name in plan.apply_time_variables}
        return (await engine.apply(plan, self.store, ephemeral)).diagnostics

    def _report(self, diagnostics: list[Diagnostic], *, final: bool) -> None:
        remaining = Diagnostics(self._expectations.sift(diagnostics, final=final))
        remaining.raise_errors()
        self.problems += remaining

    def _settle_providers(self, file: TestFile) -> dict[ProviderAddress, Mock]:
        """Drops the file's provider blocks that are not to be evaluated, and gives the mocked ones."""
        module, mocked = self._configuration.module, {}
        bound = {binding.address for each in self._configuration.walk() for binding in each.bindings.values()}
        stored = {each.provider.unkeyed for each in self.store.state.objects.values()}
        for address in bound:
            names = [name for name, each in module.requirements.items() if each.source == address.source]
            if address.alias and not address.module and all((n, address.alias) not in module.providers for n in names):
                detail = f"The module expects {address}. Add a provider or mock_provider block, and pass it."
                raise error("Provider configuration not present", detail, self.run.span)
        for (name, alias), provider in passed(file, self.run).items():
            if name not in module.requirements:
                continue
            address, block = ProviderAddress(module.requirements[name].source, (), alias), provider.block
            if provider.mock:
                mocked[address] = provider.mock
            # With no block, a provider in use has an empty configuration, whatever its schema requires.
            if (provider.mock and not block.for_each) if address in bound else address not in stored:
                del module.providers[name, alias]
            else:
                self._constants |= self._variables.beyond_module(block.body.span.text)
                self._constants |= self._variables.beyond_module(block.for_each.span.text if block.for_each else "")
        return mocked

    def _check_names(self) -> None:
        run, root = self.run, self._configuration
        for name in run.variables:
            if name not in root.module.variables and f"var.{name}" not in run.span.source.text:
                detail = f'The run at {run.span} sets "{name}", but the module under test has no such variable.'
                self.problems.warn("Value for undeclared variable", detail)
        for target, replacement in run.overrides.items():
            owner = root.find(module_path(target.module))
            if owner is None or (target.type and target.address.local_name not in owner.module.resources):
                self.problems.warn("Invalid override target", f"The configuration has no {target}.", replacement.span)
        if run.command == "apply" and (names := [n for n, value in self._values.items() if not is_wholly_known(value)]):
            detail = f"var.{names[0]} comes from a run that only planned, so it is not known and cannot be applied."
            raise error("Reference to unknown value", detail, run.span)


def _mocks_are_known_at_plan(suite: Suite, file: TestFile) -> bool:
    """They are in OpenTofu, and not in Terraform. The file, or else the lock file, tells which is meant."""
    if ".tofutest." in file.name or file.sets_timing:
        return not file.sets_timing
    return suite.directory.default_registry != TERRAFORM_REGISTRY
