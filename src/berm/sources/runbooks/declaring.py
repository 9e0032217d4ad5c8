"""Declares the objects that a plan has come to as one resource, for the engine to plan and apply."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy

from msgspec.structs import replace

from berm.model.addresses import Address, Target
from berm.model.declarations import Module
from berm.model.host import Host
from berm.sources.kubernetes.documents import Document, line_of
from berm.sources.kubernetes.module import builder_for, object_values
from berm.sources.kubernetes.variation import Rendered
from berm.sources.runbooks.objects import Placed
from berm.sources.table import Site
from berm.sources.terraform.files import Files
from berm.values.core import NULL

_TYPE = "k8s_object"


def address_of(module: Module, key: str) -> Address:
    """Beside another source, the only such objects are those of Job tasks."""
    return Address((), "managed", _TYPE, "all" if module.runbook and module.runbook.package else "job", key)


def targets_of(module: Module, keys: Iterable[str]) -> tuple[Target, ...]:
    return tuple(Target((), "managed", _TYPE, address_of(module, key).name, key) for key in keys)


def with_objects(module: Module, host: Host, objects: Mapping[str, Placed]) -> Module:
    runbook = module.runbook
    assert runbook
    templates = runbook.package.templates if runbook.package else {}
    found = {}
    for key, each in objects.items():
        span = line_of(templates[each.template]) if each.template in templates else runbook.span
        found[key] = Rendered(Document(deepcopy(each.manifest), span), sensitive=list(each.secret_paths))
    site = Site(path=module.directory, names=(), is_root=True, host=host, files=Files(host.root))
    builder = builder_for(site, runbook.span)
    builder.resource(
        _TYPE,
        address_of(module, "").name,
        {name: builder.reference("each", "value", name) for name in ("manifest", "keep", "rendered")}
        | {"secret": builder.constant(NULL)},
        for_each=builder.constant(object_values(found)),
        instance_span=lambda key: found[key].document.span if key in found else None,
    )
    return replace(
        module,
        resources=({} if runbook.package else module.resources) | builder.module.resources,
        requirements=builder.module.requirements | module.requirements,
    )
