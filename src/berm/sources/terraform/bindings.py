"""Finds the provider configuration that each resource uses, through inheritance and `providers` arguments."""

from __future__ import annotations

from berm.diagnostics import BermError, Diagnostics, error
from berm.model.addresses import ModulePath, ProviderAddress, ProviderSource, show_module, unkeyed
from berm.model.declarations import Configuration, Module, ModuleCall, ProviderBinding, ProviderBlock, ProviderReference
from berm.sources.terraform.providers import implied_provider, provider_source, show_reference

_Available = dict[tuple[ProviderSource, str], ProviderBinding]
"""The configurations that a module can use, by provider and alias. Local names do not cross modules."""


def bind_providers(root: Configuration, default_registry: str, problems: Diagnostics) -> None:
    """Fill in `bindings` throughout the tree."""
    # Only a test can supply the root module's `configuration_aliases`, so it is the engine that misses them.
    expected = [(each.source, alias) for each in root.module.requirements.values() for alias in each.aliases]
    given = {(source, alias): ProviderBinding(ProviderAddress(source, (), alias)) for source, alias in expected}
    _Binder(default_registry, problems).bind(root, given, {}, None)


class _Binder:
    def __init__(self, default_registry: str, problems: Diagnostics) -> None:
        self._default_registry = default_registry
        self._problems = problems
        self._repeated: set[ProviderAddress] = set()
        """The configurations that have `for_each`."""

    def bind(
        self, configuration: Configuration, inherited: _Available, passed: _Available, restricting: ModuleCall | None
    ) -> None:
        """`restricting` is a call above this module that forbids it to configure providers itself."""
        module = configuration.module
        available = {**inherited, **passed, **self._own(configuration, passed, restricting)}
        uses = {name: resource.provider for name, resource in module.resources.items()}
        for block in module.imports:
            if not block.resource.module:
                reference = block.provider or implied_provider(block.resource.type, block.span)
                uses.setdefault(block.resource.address.local_name, reference)
        for name, reference in uses.items():
            try:
                configuration.bindings[name] = self._resolve(reference, configuration, available, None)
            except BermError as failure:
                self._problems.extend(failure.diagnostics)
        defaults = {key: binding for key, binding in available.items() if not key[1]}
        for name, child in configuration.children.items():
            call = module.calls[name]
            restriction = call if call.repetition or call.depends_on else restricting
            if (given := self._pass(call, configuration, child, available)) is not None:
                self.bind(child, defaults, given, restriction)

    def _own(self, configuration: Configuration, passed: _Available, restricting: ModuleCall | None) -> _Available:
        own: _Available = {}
        for block in configuration.module.providers.values():
            key = (configuration.module.requirements[block.name].source, block.alias)
            if key in passed:
                continue  # An empty block stands in for what the caller passes; `_pass` has refused any other.
            if restricting is not None and not _is_empty(block):
                self._problems.error(
                    "Module is incompatible with count, for_each, enabled and depends_on",
                    f"{_describe(configuration.path)} configures a provider itself, at {block.span}. Move that "
                    'block to the root module and pass the configuration with "providers".',
                    restricting.span,
                )
            own[key] = ProviderBinding(ProviderAddress(key[0], configuration.path, block.alias))
            if block.for_each is not None:
                self._repeated.add(own[key].address)
        return own

    def _pass(
        self, call: ModuleCall, caller: Configuration, child: Configuration, available: _Available
    ) -> _Available | None:
        """None if the call has errors, which would only echo inside the module."""
        problems = Diagnostics()
        passed: _Available = {}
        for inner, outer in call.providers or ():
            with problems.collecting():
                source = self._source(inner, child.module)
                binding = self._resolve(outer, caller, available, child.path)
                _check_passing(inner, source, outer, binding, child)
                passed[source, inner.alias] = binding
        named = {(inner.name, inner.alias) for inner, _ in call.providers or ()}
        for name, requirement in child.module.requirements.items():
            for alias in requirement.aliases:
                if alias and (name, alias) not in named and (name, alias) not in child.module.providers:
                    detail = f'The module expects {name}.{alias} (see {requirement.span}). Pass it in "providers".'
                    problems.error("Missing required provider configuration", detail, call.span)
        self._problems.extend(problems)
        return None if problems else passed

    def _source(self, reference: ProviderReference, module: Module) -> ProviderSource:
        required = module.requirements.get(reference.name)
        return required.source if required else provider_source(reference.name, self._default_registry, reference.span)

    def _resolve(
        self, reference: ProviderReference, user: Configuration, available: _Available, key_module: ModulePath | None
    ) -> ProviderBinding:
        source = self._source(reference, user.module)
        binding = available.get((source, reference.alias))
        if binding is None:
            if reference.alias:
                remedy = 'Pass it in the call\'s "providers".' if user.path else "Add a provider block with that alias."
                detail = f"{_describe(user.path)} has no configuration {show_reference(reference)}. {remedy}"
                raise error("Provider configuration not present", detail, reference.span)
            # With no block anywhere above, the root module has an empty one.
            binding = available[source, ""] = ProviderBinding(ProviderAddress(source))
        needs_key = binding.key is None and binding.address in self._repeated
        if needs_key and reference.key is None:
            detail = f"{show_reference(reference)} has for_each. Choose an instance: {show_reference(reference)}[KEY]."
            raise error("Missing provider instance key", detail, reference.span)
        if not needs_key and reference.key is not None:
            detail = f"{show_reference(reference)} has only one instance here. Remove the key."
            raise error("Unexpected provider instance key", detail, reference.span)
        return ProviderBinding(binding.address, reference.key, key_module) if needs_key else binding


def _check_passing(
    inner: ProviderReference,
    source: ProviderSource,
    outer: ProviderReference,
    binding: ProviderBinding,
    child: Configuration,
) -> None:
    if source != binding.address.source:
        raise error(
            "Provider type mismatch",
            f'"{outer.name}" is {binding.address.source} here, but "{inner.name}" is {source} in '
            f"{show_module(unkeyed(child.path))}. Give both the same source in required_providers.",
            outer.span,
        )
    for block in child.module.providers.values():
        is_same = block.alias == inner.alias and child.module.requirements[block.name].source == source
        if is_same and not _is_empty(block):
            detail = f"The module configures {show_reference(inner)} itself, at {block.span}. Remove one of the two."
            raise error("Cannot override provider configuration", detail, inner.span)


def _is_empty(block: ProviderBlock) -> bool:
    content = block.body.content({})
    return not content.attributes and not content.blocks and block.for_each is None


def _describe(path: ModulePath) -> str:
    return show_module(unkeyed(path)) or "The root module"
