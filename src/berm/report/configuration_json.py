"""The `configuration` part of a plan's JSON: what was declared, before any evaluation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from berm.hcl.ast import Expression
from berm.model.addresses import ModulePath, ProviderAddress, show_module, unkeyed
from berm.model.declarations import Configuration, ModuleCall, Output, Repetition, Resource, Variable
from berm.model.schemas import Schemas
from berm.model.versions import parse_constraints
from berm.report.expression_json import attributes_json, body_json, expression_json, reference_text
from berm.report.json_values import Entry
from berm.values.json_codec import to_plain
from berm.values.types import DYNAMIC, type_to_json

_MODE_ORDER = ("managed", "data", "ephemeral")


def configuration_json(root: Configuration, schemas: Schemas) -> Entry:
    providers: Entry = {}
    _providers(root, set(), schemas, providers)
    return _filled(provider_config=dict(sorted(providers.items()))) | {"root_module": _module(root, schemas, providers)}


def _filled(**fields: Any) -> Entry:
    return {name: value for name, value in fields.items() if value}


def _provider_key(path: ModulePath, name: str, alias: str) -> str:
    local = f"{name}.{alias}" if alias else name
    return f"{show_module(unkeyed(path))}:{local}" if path else local


def _providers(config: Configuration, given: set[tuple[str, str]], schemas: Schemas, found: Entry) -> None:
    """Describe each provider configuration that starts in this module or below. `given` come from the caller."""
    module = config.module
    here = set(module.providers)
    for name, requirement in module.requirements.items():
        here |= {(name, ""), *((name, alias) for alias in requirement.aliases)}
    for name, alias in here:
        block, requirement = module.providers.get((name, alias)), module.requirements[name]
        if block is None and ((name, alias) in given or (not alias and (str(requirement.source), "") in given)):
            continue
        schema = schemas.get(requirement.source)
        found[_provider_key(config.path, name, alias)] = _filled(
            name=name,
            full_name=str(requirement.source),
            alias=block and alias,
            version_constraint=str(parse_constraints(",".join(requirement.constraints))),
            module_address=show_module(unkeyed(config.path)),
            expressions=block and schema and body_json(block.body, schema.configuration()),
        )
    # A default configuration is inherited by source, and a passed one by name.
    inherited = {(str(requirement.source), "") for requirement in module.requirements.values()}
    inherited |= {(source, "") for source, _ in given if "/" in source}
    for name, child in config.children.items():
        passed = {(inner.name, inner.alias) for inner, _ in module.calls[name].providers or ()}
        _providers(child, inherited | passed, schemas, found)


def _module(config: Configuration, schemas: Schemas, providers: Entry) -> Entry:
    module = config.module
    resources = sorted(module.resources.items())
    return _filled(
        outputs={name: _output(output) for name, output in sorted(module.outputs.items())},
        resources=[
            _resource(resource, config, schemas, providers)
            for mode in _MODE_ORDER
            for _, resource in resources
            if resource.mode == mode
        ],
        actions=[_resource(each, config, schemas, providers) for _, each in resources if each.mode == "action"],
        module_calls={
            name: _call(module.calls[name], child, _module(child, schemas, providers))
            for name, child in sorted(config.children.items())
        },
        variables={name: _variable(variable) for name, variable in sorted(module.variables.items())},
    )


def _output(output: Output) -> Entry:
    return {"expression": expression_json(output.expression)} | _filled(
        sensitive=output.sensitive,
        ephemeral=output.ephemeral,
        deprecated=output.deprecated,
        depends_on=_depends_on(output.depends_on),
        description=output.description,
    )


def _variable(variable: Variable) -> Entry:
    declared = variable.constraint.type
    entry = _filled(
        type=declared is not DYNAMIC and type_to_json(declared),
        description=variable.description,
        required=variable.default is None,
        sensitive=variable.sensitive,
        ephemeral=variable.ephemeral,
        deprecated=variable.deprecated,
    )
    return entry if variable.default is None else entry | {"default": to_plain(variable.default)}


def _resource(resource: Resource, config: Configuration, schemas: Schemas, providers: Entry) -> Entry:
    provider = config.bindings[resource.local_name].address
    known = schemas.get(provider.source)
    schema = known and known.resource(resource.mode, resource.type)
    provisioners = [
        {"type": each.type} | _filled(expressions=attributes_json(each.body.content({}).attributes))
        for each in resource.provisioners
    ]
    return {
        "address": resource.local_name,
        "mode": resource.mode,
        "type": resource.type,
        "name": resource.name,
        "provider_config_key": _bound_key(provider, resource, config.path, providers),
        **_filled(provisioners=provisioners, expressions=schema and body_json(resource.body, schema.block)),
        "schema_version": schema.version if schema else 0,
        **_repetition(resource.repetition),
        **_filled(depends_on=_depends_on(resource.depends_on)),
    }


def _bound_key(provider: ProviderAddress, resource: Resource, path: ModulePath, providers: Entry) -> str:
    """The entry of the resource's provider configuration. An implied one is listed where it is first needed."""
    source = str(provider.source)
    for depth in range(len(provider.module), len(path) + 1):
        module = show_module(unkeyed(path[:depth]))
        keys = [
            key
            for key, entry in providers.items()
            if entry["full_name"] == source
            and entry.get("module_address", "") == module
            and key == _provider_key(path[:depth], entry["name"], provider.alias)
        ]
        if keys:
            own = _provider_key(path[:depth], resource.provider.name, provider.alias)
            return own if own in keys else min(keys)
    return _provider_key(path, resource.provider.name, resource.provider.alias)


def _call(call: ModuleCall, child: Configuration, module: Entry) -> Entry:
    return {
        "source": child.source,
        **_filled(expressions={name: expression_json(each) for name, each in sorted(call.arguments.items())}),
        **_repetition(call.repetition),
        "module": module,
        **_filled(version_constraint=child.version, depends_on=_depends_on(call.depends_on)),
    }


def _repetition(repetition: Repetition | None) -> Entry:
    return _filled(**{f"{repetition.kind}_expression": expression_json(repetition.expression)}) if repetition else {}


def _depends_on(expressions: Iterable[Expression]) -> list[str]:
    return [reference_text(expression) for expression in expressions]
