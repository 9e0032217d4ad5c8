"""Finds the outputs that may hold a secret, from the template's text alone."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from typing import Any

from berm.sources.arm.documents import declared_resources, field, inline_template, items_of, mapping
from berm.sources.arm.parameters import is_secure

_USE = r"\b(parameters|variables)\s*\(\s*'([^']*)'|\.(outputs)\.(\w+)|\b(list)\w*\("


def secret_outputs(template: Any) -> list[str]:
    """Those that are secure, or use a secure parameter, a `list...` function or a module's secret output."""
    declared = mapping(template, "parameters").items()
    sources = [("list", ""), *(("parameters", name.lower()) for name, each in declared if is_secure(template, each))]
    for _, resource in declared_resources(template):
        sources += [("outputs", name.lower()) for name in secret_outputs(inline_template(resource))]
    variables = mapping(template, "variables")
    loops = {str(field(each, "name")): each for each in items_of(field(variables, "copy"))}
    users = defaultdict(list)
    for kind, named in (("variables", variables | loops), ("parameters", mapping(template, "parameters"))):
        for name, value in named.items():
            for used in _uses(value):
                users[used].append((kind, name.lower()))
    for source in sources:
        sources += users.pop(source, ())
    secret, outputs = set(sources), mapping(template, "outputs").items()
    return [name for name, each in outputs if secret & _uses(each) or is_secure(template, each)]


def _uses(node: Any) -> set[tuple[str, str]]:
    found = re.findall(_USE, json.dumps(node, ensure_ascii=False).lower())
    return {(function or outputs or listing, name or output) for function, name, outputs, output, listing in found}
