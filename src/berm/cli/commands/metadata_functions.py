"""Prints the parameters and result type of every built-in function."""

from typing import Any

import msgspec

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.diagnostics import error
from berm.lang.functions import library
from berm.lang.functions.signature import Function, Parameter
from berm.values.types import Type, type_to_json

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON. Required."),)

_ANY = {"name": "expression", "type": "dynamic"}
_COMPILED: dict[str, dict[str, Any]] = {
    "can": {"return_type": "bool", "parameters": [_ANY]},
    "convert": {"return_type": "dynamic", "parameters": [_ANY, {"name": "type", "type": "dynamic"}]},
    "try": {"return_type": "dynamic", "variadic_parameter": _ANY},
}
"""These take syntax and not values, so they belong to the compiler and not to the library."""


def run(call: Call) -> int:
    if not call.flags["json"]:
        raise error("Missing option", "Signatures are written only as JSON. Pass -json.")
    signatures = {name: _signature(function) for name in library.names() if (function := library.find(name))}
    signatures = dict(sorted((signatures | _COMPILED).items()))
    call.terminal.write(msgspec.json.encode({"format_version": "1.0", "function_signatures": signatures}) + b"\n")
    return 0


def _signature(function: Function) -> dict[str, Any]:
    returns = function.returns
    signature = {"return_type": type_to_json(returns) if isinstance(returns, Type) else "dynamic"}
    if function.parameters:
        signature["parameters"] = [_parameter(each) for each in function.parameters]
    if function.variadic:
        signature["variadic_parameter"] = _parameter(function.variadic)
    return signature


def _parameter(parameter: Parameter) -> dict[str, Any]:
    described = {"name": parameter.name, "type": type_to_json(parameter.type)}
    return described | {"is_nullable": True} if parameter.allow_null else described
