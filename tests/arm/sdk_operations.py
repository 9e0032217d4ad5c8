"""Azure's API specification as its SDK has it: operations and models, read back from the code generated from it."""

import enum
import inspect
import re
import typing
from functools import cache, partial
from importlib import import_module

from tests.arm.specification import Operation

PRIMITIVES = {str: "string", bool: "boolean", int: "integer"}


@cache
def sdk_operations():
    return [each for name in ("deploymentstacks", "deployments") for each in _operations(f"azure.mgmt.resource.{name}")]


def _operations(package):
    module, models = import_module(f"{package}.operations._operations"), import_module(f"{package}.models")
    source = inspect.getsource(module)
    builders = dict(re.findall(r"(?ms)^def (build_\w+)\((.*?^    return HttpRequest.*?$)", source))
    for group in source.split("\nclass ")[1:]:
        # An operation's overloads come first, so the last definition of each name is the real one.
        methods = dict(re.findall(r"(?s)\n    def (\w+)\((.*?)(?=\n    def |\Z)", group))
        for name, text in methods.items():
            if builder := re.search(r"_request = (build_\w+)\(", text):
                public = methods[f"begin{name.removesuffix('_initial')}"] if name.endswith("_initial") else text
                yield _operation(builders[builder[1]], text, public, models)


def _operation(builder, sender, public, models):
    def model(pattern, text):
        found = re.search(pattern, text)
        return found and partial(_schema, getattr(models, found[1]), models)

    arguments, _, result = public.partition('"""')[0].rpartition("->")
    reply = model(r"_models\.(\w+)", result)
    if "ItemPaged" in result:
        reply = {"type": "object", "properties": {"value": {"items": reply}, "nextLink": {"type": "string"}}}
    codes = re.search(r"status_code not in \[(.*?)\]", sender)[1].split(", ")
    parameters = {name: {} for name in re.findall(r'"(\w+)": _SERIALIZER.url', builder)}
    for name, argument in re.findall(r'_params\["(.+?)"\] = _SERIALIZER.query\(\s*"(\w+)"', builder):
        parameters[name] = model(rf"\b{argument}: [\w\[\s]+str, _models\.(\w+)", builder) or {}
    return Operation(
        re.search(r'method="(\w+)"', builder)[1],
        re.search(r'_url = \(?\s*"(.+?)"', builder)[1],
        parameters,
        model(r"Union\[\s*_models\.(\w+),", arguments),
        dict.fromkeys(codes, reply) | {"default": model(r"_failsafe_deserialize\(\s*_models\.(\w+)", sender)},
    )


def _schema(annotation, models):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Union:  # Optional, or text that should be one of an enum's values.
        return _schema([each for each in arguments if each is not type(None)][-1], models)
    if origin is list:
        return {"type": "array", "items": partial(_schema, arguments[0], models)}
    if origin is dict:
        return {"type": "object", "additionalProperties": partial(_schema, arguments[1], models)}
    if isinstance(annotation, enum.EnumMeta):
        return {"type": "string", "enum": [each.value for each in annotation]}
    if not getattr(annotation, "__module__", "").startswith(models.__name__):
        return {"type": PRIMITIVES.get(annotation)}
    hints = typing.get_type_hints(annotation, localns={"_models": models})
    fields = annotation()._attr_to_rest_field
    described = {
        name: " ".join(text.split()) for name, text in re.findall(r"(?s):ivar (\w+):(.*?):vartype", annotation.__doc__)
    }
    return {
        "type": "object",
        "properties": {each._rest_name: partial(_field, hints[name], each, models) for name, each in fields.items()},
        "required": [each._rest_name for name, each in fields.items() if "Required." in described[name]],
    }


def _field(annotation, field, models):
    return _schema(annotation, models) | {"readOnly": field._visibility == ["read"]}
