"""A template's parameters: their values as the service takes them, and the outputs that would give a secret away."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import Any

from berm.aws.documents import section

BOOTSTRAP_VERSION = "BootstrapVersion"
"""The parameter by which a CDK template checks its environment. Nobody sets it."""


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def defaults(template: Any) -> dict[str, str]:
    given = {name: section(each).get("Default") for name, each in section(template, "Parameters").items()}
    return {name: as_text(value) for name, value in given.items() if value is not None}


def no_echo(template: Any) -> set[str]:
    declared = section(template, "Parameters").items()
    return {name for name, each in declared if as_text(section(each).get("NoEcho")).lower() == "true"}


def is_list(declaration: Any) -> bool:
    return "List" in str(section(declaration).get("Type"))


def is_looked_up(declaration: Any) -> bool:
    """The value given is the name of the SSM parameter that holds the real one."""
    return str(section(declaration).get("Type")).startswith("AWS::SSM::Parameter::Value")


def outputs_using(template: Any, names: Collection[str]) -> set[str]:
    def uses(output: Any) -> bool:
        found = re.findall(r'"Ref": "(\w+)"|\$\{(\w+)\}', json.dumps(section(output).get("Value")))
        return any(reference in names or variable in names for reference, variable in found)

    return {name for name, output in section(template, "Outputs").items() if names and uses(output)}
