"""Turns what the service says of a stack into the attributes of a `cloudformation_stack`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from berm.aws.documents import section
from berm.aws.parameters import BOOTSTRAP_VERSION, is_list, is_looked_up, no_echo, outputs_using
from berm.providers.builtin.stacks import repeats_secret
from berm.providers.cloudformation.deployed import MASK, Deployed
from berm.providers.cloudformation.schema import Stack, updated
from berm.values.core import Value

STUCK = "UPDATE_ROLLBACK_FAILED"


def with_outputs(stack: Stack, outputs: Mapping[str, Any]) -> Value:
    secret = outputs_using(stack.template, no_echo(stack.template) | stack.named("secret_parameters").keys())
    secrets = stack.named("secret_parameters").values()
    secret |= {name for name, value in outputs.items() if repeats_secret(value, secrets)}
    return updated(
        stack.value,
        outputs={name: value for name, value in outputs.items() if name not in secret},
        secret_outputs={name: value for name, value in outputs.items() if name in secret},
    )


def with_outcome(stack: Stack, deployed: Deployed) -> Value:
    """What only the service decides."""
    declared = [name for name in section(stack.template, "Outputs") if "::" not in name]
    value = with_outputs(stack, dict.fromkeys(declared) | deployed.outputs)
    return updated(value, id=deployed.id, status=deployed.status, rollback_failed=deployed.status == STUCK)


def refreshed(stored: Stack, deployed: Deployed) -> Value:
    """Whatever means the same as what is stored stays as it is stored."""
    stack = Stack(stored.value if deployed.recognize(stored) else updated(stored.value, template=deployed.text))
    known, hidden = stored.parameters, no_echo(stack.template)
    values = {}
    for name, value in deployed.parameters.items():
        if name in known and (
            value == MASK or _is_alike(known[name], value, section(stack.template, "Parameters", name))
        ):
            values[name] = known[name]
        elif name not in hidden and name != BOOTSTRAP_VERSION:
            values[name] = value
    secret = stored.named("secret_parameters").keys()
    value = updated(
        with_outcome(stack, deployed),
        name=deployed.name,
        region=deployed.service.account.region,
        parameters={name: each for name, each in values.items() if name not in secret},
        secret_parameters={name: each for name, each in values.items() if name in secret},
        termination_protection=deployed.description.get("EnableTerminationProtection", False),
    )
    return value if deployed.tags == stored.named("tags") else updated(value, tags=deployed.tags)


def _is_alike(stored: str, live: str, declaration: Any) -> bool:
    if is_looked_up(declaration):
        return True  # The next change set looks it up again in any case.
    if is_list(declaration):
        return re.findall(r"[^\s,\[\]']+", stored) == re.findall(r"[^\s,\[\]']+", live)
    try:
        return (
            stored.lower() == live.lower() in ("true", "false")
            or stored == live
            or (declaration.get("Type") == "Number" and float(stored) == float(live))
        )
    except ValueError:
        return False
