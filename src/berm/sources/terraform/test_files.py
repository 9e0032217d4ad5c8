"""Test files (`.tftest.hcl` and its kin) and the mock files that they name, decoded but not evaluated."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from berm.diagnostics import Diagnostics, Span, error
from berm.hcl import static
from berm.hcl.ast import Block, Expression, JsonString
from berm.hcl.bodies import empty_body, just_attributes
from berm.model.address_parsing import parse_target, target_of
from berm.model.addresses import Mode, Target
from berm.model.declarations import Condition, ProviderBlock, ProviderReference, Variable
from berm.model.plans import PlanOptions
from berm.sources.terraform.blocks import Arguments, Shape, check_name, report_duplicate
from berm.sources.terraform.calls import passed_providers
from berm.sources.terraform.conditions import conditions
from berm.sources.terraform.files import Files, parse
from berm.sources.terraform.named_values import read_variable
from berm.sources.terraform.providers import check_local_name, read_provider, show_reference

Choice = TypeVar("Choice", bound=str)
Timing = Literal["plan", "apply", ""]

_MOCK_SUFFIXES = (".tfmock.hcl", ".tfmock.json")
_MODES: dict[str, Mode] = {"resource": "managed", "data": "data"}
_OVERRIDES = {"override_resource": 0, "override_data": 0, "override_module": 0}
_MOCKS = {"mock_resource": 1, "mock_data": 1, "override_resource": 0, "override_data": 0}
_FILE = Shape((), {"run": 1, "provider": 1, "mock_provider": 1, "variable": 1, "variables": 0, "test": 0, **_OVERRIDES})
_RUN = Shape(
    ("command", "providers", "expect_failures", "state_key", "parallel"),
    {"plan_options": 0, "variables": 0, "module": 0, "assert": 0, **_OVERRIDES},
)
_MOCK_PROVIDER = Shape(("alias", "for_each", "source", "override_during"), _MOCKS)


class Replacement(Struct, frozen=True):
    """What stands in for a provider's answer: a mock's `defaults`, an override's `values` or a module's `outputs`."""

    values: Expression | None
    during: Timing
    span: Span


Overrides = dict[Target, Replacement]


class Mock(Struct, frozen=True):
    defaults: dict[tuple[Mode, str], Replacement]
    overrides: Overrides
    during: Timing


class TestProvider(Struct, frozen=True):
    block: ProviderBlock
    mock: Mock | None = None


class ModuleChoice(Struct, frozen=True):
    source: str
    version: str
    span: Span


class Run(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    span: Span
    command: Literal["plan", "apply"]
    options: PlanOptions
    variables: dict[str, Expression]
    module: ModuleChoice | None
    providers: tuple[tuple[ProviderReference, ProviderReference], ...] | None
    """Pairs of (the module's name, the file's). None passes all of the file's under their own names."""
    assertions: tuple[Condition, ...]
    expected_failures: tuple[tuple[Target, Span], ...]
    """A variable, output or check is a target whose type is `var`, `output` or `check`."""
    overrides: Overrides
    state_key: str


class TestFile(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    runs: list[Run]
    variables: dict[str, Expression]
    declared: dict[str, Variable]
    providers: dict[tuple[str, str], TestProvider]
    """By name and alias."""
    overrides: Overrides
    sets_timing: bool
    """Whether it has `override_during` anywhere, which only Terraform knows."""


def read_test_file(root: Path, name: str, problems: Diagnostics) -> TestFile:
    """As much as can be read; the rest goes to `problems`. Raises `BermError` if it cannot be parsed."""
    reader = _Reader(root, problems)
    file = reader.whole(name, _FILE)
    providers: dict[tuple[str, str], TestProvider] = {}
    for block in [*file.blocks.get("provider", ()), *file.blocks.get("mock_provider", ())]:
        with problems.collecting():
            each = TestProvider(read_provider([block], problems)[0]) if block.type == "provider" else reader.mock(block)
            first = providers.setdefault((each.block.name, each.block.alias), each)
            if first is not each:
                detail = f"{show_reference(each.block)} was already configured at {first.block.span}."
                raise error("Duplicate provider block", detail, block.span)
    runs = [reader.run(block) for block in _unique(file, "run")]
    for run in runs:
        for _, outer in run.providers or ():
            if (outer.name, outer.alias) not in providers:
                detail = f"This file has no provider or mock_provider block for {show_reference(outer)}."
                problems.error(f"Missing provider definition for {show_reference(outer)}", detail, outer.span)
    for block in _unique(file, "test"):
        Arguments([block], Shape(("parallel",)), problems).flag("parallel")
    overrides = reader.overrides(file)
    return TestFile(
        name=name,
        runs=runs,
        variables=_variables(file),
        declared={block.labels[0]: read_variable([block], problems) for block in _unique(file, "variable")},
        providers=providers,
        overrides=overrides,
        sets_timing=reader.sets_timing,
    )


class _Reader:
    def __init__(self, root: Path, problems: Diagnostics) -> None:
        self.sets_timing = False
        self._root = root
        self._files = Files(root)
        self._problems = problems

    def whole(self, name: str, shape: Shape) -> Arguments:
        source = self._files.read(name)
        return Arguments([Block(source, 0, 0, "file", [], parse(source))], shape, self._problems)

    def run(self, block: Block) -> Run:
        problems = self._problems
        run = Arguments([block], _RUN, problems)
        check_name(block.labels[0], "run block name", block.span, problems)
        run.flag("parallel")
        module = None
        for each in _unique(run, "module"):
            chosen = Arguments([each], Shape(("source", "version"), required=("source",)), problems)
            module = ModuleChoice(chosen.text("source"), chosen.text("version"), each.span)
        providers = run.expression("providers")
        implied_key = posixpath.normpath(module.source) if module else ""
        return Run(
            name=block.labels[0],
            span=block.span,
            command=_keyword(run, "command", ("apply", "plan")),
            options=_plan_options(_unique(run, "plan_options"), problems),
            variables=_variables(run),
            module=module,
            providers=passed_providers(providers, problems) if providers else None,
            assertions=conditions(run, "assert"),
            expected_failures=tuple(_targets(run, "expect_failures")),
            overrides=self.overrides(run),
            state_key=run.text("state_key") if "state_key" in run.attributes else implied_key,
        )

    def mock(self, block: Block) -> TestProvider:
        arguments = Arguments([block], _MOCK_PROVIDER, self._problems)
        check_local_name(block.labels[0], block.span)
        alias, for_each = arguments.text("alias"), arguments.expression("for_each")
        if for_each and not alias:
            raise error('Alias required when using "for_each"', "Give this block an alias.", for_each.span)
        mock = Mock({}, {}, self._timing(arguments))
        for part in [*self._mock_files(arguments), arguments]:
            mock.overrides.update(self.overrides(part))
            for kind, mode in _MODES.items():
                for each in _unique(part, f"mock_{kind}"):
                    given = Arguments([each], Shape(("defaults", "override_during")), self._problems)
                    mock.defaults[mode, each.labels[0]] = self._replacement(given, "defaults")
        body = empty_body(block.span)
        return TestProvider(
            ProviderBlock(span=block.span, name=block.labels[0], alias=alias, body=body, for_each=for_each), mock
        )

    def overrides(self, owner: Arguments) -> Overrides:
        found: Overrides = {}
        for block in [block for kind in _OVERRIDES for block in owner.blocks.get(kind, ())]:
            kind = block.type.removeprefix("override_")
            field = "outputs" if kind == "module" else "values"
            arguments = Arguments(
                [block], Shape(("target", field, "override_during"), required=("target",)), owner.problems
            )
            with owner.problems.collecting():
                if written := arguments.expression("target"):
                    target = _override_target(written, kind)
                    if target in found:
                        detail = f"{target} was already overridden at {found[target].span}."
                        raise error(f"Duplicate {block.type} block", detail, block.span)
                    found[target] = self._replacement(arguments, field)
        return found

    def _replacement(self, arguments: Arguments, field: str) -> Replacement:
        return Replacement(arguments.expression(field), self._timing(arguments), arguments.span)

    def _timing(self, arguments: Arguments) -> Timing:
        if "override_during" not in arguments.attributes:
            return ""
        self.sets_timing = True
        return _keyword(arguments, "override_during", ("apply", "plan"))

    def _mock_files(self, arguments: Arguments) -> list[Arguments]:
        if not (source := arguments.text("source")):
            return []
        names = [source]
        if (self._root / source).is_dir():
            names = [name for name in self._files.names(posixpath.normpath(source)) if name.endswith(_MOCK_SUFFIXES)]
        elif not (self._root / source).exists():
            detail = f"There is no {source}. The path starts at the root module's directory."
            raise error("Failed to read mock data", detail, arguments.attributes["source"].span)
        return [self.whole(name, Shape((), _MOCKS)) for name in names]


def _unique(owner: Arguments, block_type: str) -> list[Block]:
    found: dict[str, Block] = {}
    for block in owner.blocks.get(block_type, ()):
        first = found.setdefault("".join(block.labels), block)
        if first is not block:
            report_duplicate(f'"{block_type}" block', f'This "{block_type}" block', first, block, owner.problems)
    return list(found.values())


def _variables(owner: Arguments) -> dict[str, Expression]:
    return {
        name: attribute.expression
        for block in _unique(owner, "variables")
        for name, attribute in just_attributes(block.body, owner.problems).items()
    }


def _keyword(arguments: Arguments, name: str, choices: tuple[Choice, Choice]) -> Choice:
    """The first choice is the default."""
    if written := arguments.expression(name):
        word = static.keyword(written)
        if chosen := [choice for choice in choices if choice == word]:
            return chosen[0]
        arguments.problems.error(f'Invalid "{name}" keyword', f"Write {' or '.join(choices)}, unquoted.", written.span)
    return choices[0]


def _targets(arguments: Arguments, name: str) -> list[tuple[Target, Span]]:
    found = []
    for item in arguments.items(name):
        with arguments.problems.collecting():
            found.append((_target(item), item.span))
    return found


def _target(written: Expression) -> Target:
    match static.traversal(written):
        case ("var" | "output" | "check" as kind, str(name)):
            return Target((), type=kind, name=name)
    return target_of(written)


def _plan_options(blocks: Sequence[Block], problems: Diagnostics) -> PlanOptions:
    if not blocks:
        return PlanOptions(allow_data_loss=True)
    arguments = Arguments(blocks, Shape(("mode", "refresh", "replace", "target")), problems)
    refresh_only = _keyword(arguments, "mode", ("normal", "refresh-only")) != "normal"
    refresh, replaced = arguments.flag("refresh", True), _targets(arguments, "replace")
    if refresh_only and not refresh:
        problems.error("Incompatible plan options", "A refresh-only plan has to refresh.", arguments.span)
    for target, span in replaced:
        if not target.type or target.mode != "managed":
            problems.error("Invalid force-replace address", "Only managed resources can be replaced.", span)
    return PlanOptions(
        mode="refresh-only" if refresh_only else "normal",
        refresh="all" if refresh else "none",
        replace=tuple(target.address for target, _ in replaced),
        targets=tuple(target for target, _ in _targets(arguments, "target")),
        allow_data_loss=True,
    )


def _override_target(written: Expression, kind: str) -> Target:
    text = written.value if type(written) is JsonString else written.span.text
    # A wildcard means what no key means.
    with_wildcard = "[*]" in text and static.traversal(written) is None
    target = parse_target(text.replace("[*]", "")) if with_wildcard else target_of(written)
    if (target.mode if target.type else None) != _MODES.get(kind):
        noun = {"resource": "a managed resource", "data": "a data source", "module": "a module call"}[kind]
        raise error("Invalid override target", f"The target of override_{kind} is {noun}.", written.span)
    if kind == "module" and any(key is not None for _, key in target.module[:-1]):
        detail = "A module can be overridden only in all instances of the modules around it. Leave their keys out."
        raise error("Override target is not supported", detail, written.span)
    return target
