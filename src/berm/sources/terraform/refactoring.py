"""`import`, `moved` and `removed` blocks, which say how the state relates to the configuration."""

from __future__ import annotations

from berm.diagnostics import Diagnostics, error
from berm.hcl import static
from berm.hcl.ast import Block
from berm.model.address_parsing import target_of
from berm.model.addresses import Target, module_path
from berm.model.declarations import Configuration, Import, Module, Moved, Removed
from berm.sources.terraform.blocks import Arguments, Shape
from berm.sources.terraform.providers import provider_reference, show_reference
from berm.sources.terraform.provisioners import read_provisioners
from berm.sources.terraform.references import from_json, without_keys
from berm.values.types import BOOL

_IMPORT = Shape(("to", "id", "identity", "for_each", "provider"), required=("to",))
_MOVED = Shape(("from", "to"), required=("from", "to"))
_REMOVED = Shape(("from",), {"lifecycle": 0, "provisioner": 1, "connection": 0}, required=("from",))
_REMOVED_LIFECYCLE = Shape(("destroy",))


def read_import(block: Block, problems: Diagnostics) -> Import | None:
    arguments = Arguments([block], _IMPORT, problems)
    if ("id" in arguments.attributes) == ("identity" in arguments.attributes):
        problems.error("Invalid import block", 'Set either "id" or "identity".', block.span)
    written, provider = arguments.expression("to"), arguments.expression("provider")
    if written is None:
        return None
    to = from_json(written)
    resource = target_of(without_keys(to)[0])
    if not resource.type or resource.mode != "managed":
        raise error("Invalid import address", "Only a managed resource can be imported.", to.span)
    if static.traversal(to) is not None:
        target_of(to)  # Refuses misplaced keys.
    return Import(
        span=block.span,
        to=to,
        resource=resource,
        id=arguments.expression("id"),
        identity=arguments.expression("identity"),
        for_each=arguments.expression("for_each"),
        provider=provider_reference(provider, problems) if provider else None,
    )


def check_imports(module: Module, problems: Diagnostics) -> None:
    seen: dict[Target, Import] = {}
    for block in module.imports:
        if static.traversal(block.to) is not None:
            target = target_of(block.to)
            if (first := seen.setdefault(target, block)) is not block:
                detail = f"The block at {first.span} already imports to this address. Remove one of the two."
                problems.error(f'Duplicate import configuration for "{target}"', detail, block.span)
        if block.provider is not None:
            resource = module.resources.get(block.resource.address.local_name)
            differs = resource is not None and show_reference(resource.provider) != show_reference(block.provider)
            if block.resource.module or differs:
                detail = "The resource's own block decides which provider imports it. Remove this argument."
                problems.error("Invalid import provider argument", detail, block.provider.span)


def read_moved(block: Block, problems: Diagnostics) -> Moved | None:
    arguments = Arguments([block], _MOVED, problems)
    written_source, written_destination = arguments.expression("from"), arguments.expression("to")
    if written_source is None or written_destination is None:
        return None
    source, destination = target_of(written_source), target_of(written_destination)
    if bool(source.type) != bool(destination.type) or source.mode != destination.mode:
        detail = '"from" and "to" must be of one kind: both modules, both resources or both data sources.'
        raise error('Invalid "moved" addresses', detail, block.span)
    if source.mode not in ("managed", "data"):
        raise error('Invalid "moved" addresses', "Only what is kept in the state can be moved.", block.span)
    return Moved(span=block.span, source=source, destination=destination)


def read_removed(block: Block, problems: Diagnostics) -> Removed | None:
    arguments = Arguments([block], _REMOVED, problems)
    written = arguments.expression("from")
    if written is None:
        return None
    target = target_of(written)
    if target.mode != "managed":
        summary = "Data source address not allowed" if target.mode == "data" else "Invalid address"
        raise error(summary, "Only resources and modules need a removed block. Delete this one.", written.span)
    if target.key is not None or any(key is not None for _, key in target.module):
        detail = "A removed block covers every instance. Write the address without keys."
        raise error("Instance keys not allowed", detail, written.span)
    lifecycle = arguments.nested("lifecycle", _REMOVED_LIFECYCLE)
    destroy = lifecycle and lifecycle.constant("destroy", BOOL)
    if lifecycle is None or "destroy" not in lifecycle.attributes:
        problems.warn(
            "Missing lifecycle from the removed block",
            "Berm will forget these objects and leave them running, as OpenTofu does; Terraform would destroy them. "
            "Say which you want with lifecycle { destroy = false } or lifecycle { destroy = true }.",
            block.span,
        )
    provisioners, connection = read_provisioners(arguments)
    for provisioner in provisioners:
        if provisioner.when != "destroy" or not target.type:
            detail = "A removed block can have provisioners only for a resource, and only with when = destroy."
            problems.error("Invalid provisioner block", detail, provisioner.span)
    return Removed(
        span=block.span, target=target, destroy=bool(destroy), provisioners=provisioners, connection=connection
    )


def check_removals(configuration: Configuration, problems: Diagnostics) -> None:
    for removal in configuration.module.removals:
        target = removal.target
        found = configuration.find(module_path(target.module))
        if found is not None and (not target.type or target.address.local_name in found.module.resources):
            detail = f"{target} is still declared. Delete its block, or this one."
            problems.error(f"Removed {'resource' if target.type else 'module'} still exists", detail, removal.span)
