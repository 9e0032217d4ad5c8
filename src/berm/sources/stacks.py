"""What the sources of stacks share: a stack's default name, and the way to one of its outputs."""

from __future__ import annotations

import os
import re

from berm.sources.table import Site
from berm.values.core import SENSITIVE, Value
from berm.values.marks import bare, mark
from berm.values.types import STRING, Type, Unknown


def default_name(site: Site) -> str:
    """Each workspace has a stack of its own."""
    name = os.path.basename(os.path.normpath(site.host.root / site.path))
    name = name.rpartition(".")[0] if site.path in site.names else name
    name += "" if site.host.workspace == "default" else f"-{site.host.workspace}"
    name = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    return name if name[:1].isalpha() else f"stack-{name}"


def output_value(name: str, stack: Value, of: Type = STRING) -> Value:
    if type(stack) is Unknown:
        return of.unknown
    for holder, marks in ((bare(stack["secret_outputs"]), SENSITIVE), (bare(stack["outputs"]), 0)):
        if type(holder) is Unknown:
            return of.unknown
        if isinstance(holder, dict) and name in holder:
            return mark(holder[name], marks)
    return of.null
