"""`resource`, `data`, `ephemeral`, `action` and `check` blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from berm.diagnostics import Diagnostics
from berm.hcl import static
from berm.hcl.ast import Block, Expression, Literal
from berm.hcl.bodies import empty_body
from berm.model.addresses import Mode, resource_name
from berm.model.declarations import ActionTrigger, Check, Repetition, Resource
from berm.sources.terraform.blocks import ESCAPE, Arguments, Shape, check_name
from berm.sources.terraform.conditions import conditions
from berm.sources.terraform.providers import implied_provider, provider_reference
from berm.sources.terraform.provisioners import read_provisioners
from berm.sources.terraform.references import depends_on, from_json, references, unquoted, without_keys
from berm.values.core import Path
from berm.values.types import BOOL

MODES: dict[str, Mode] = {"resource": "managed", "data": "data", "ephemeral": "ephemeral", "action": "action"}

_META_ARGUMENTS = frozenset({"count", "for_each", "provider", "depends_on"})
_META_BLOCKS = {"lifecycle": 0, "locals": 0, ESCAPE: 0}
_READ_ONLY = Shape(_META_ARGUMENTS, _META_BLOCKS, reserved=("locals",), open=True)
_SHAPES = {
    "managed": Shape(
        _META_ARGUMENTS, {**_META_BLOCKS, "connection": 0, "provisioner": 1}, reserved=("locals",), open=True
    ),
    "data": _READ_ONLY,
    "ephemeral": _READ_ONLY,
    "action": Shape(("count", "for_each", "provider"), {"config": 0}),
}
_READ_ONLY_LIFECYCLE = Shape(("enabled",), {"precondition": 0, "postcondition": 0})
_MANAGED_LIFECYCLE = Shape(
    ("enabled", "create_before_destroy", "prevent_destroy", "ignore_changes", "replace_triggered_by"),
    {**_READ_ONLY_LIFECYCLE.blocks, "action_trigger": 0},
)
_IGNORE_CHANGES = Shape(("ignore_changes",), _MANAGED_LIFECYCLE.blocks, open=True)
_ACTION_TRIGGER = Shape(("events", "actions", "condition"), required=("events", "actions"))
_EVENTS = ("before_create", "after_create", "before_update", "after_update")
_CHECK = Shape((), {"data": 2, "assert": 0})
_NOT_RESOURCES = ("var", "local", "module", "path", "terraform", "self", "count", "each", "action", "ephemeral")


def read_resource(layers: Sequence[Block], problems: Diagnostics, check: str = "") -> Resource:
    mode, (type_name, name) = MODES[layers[0].type], layers[0].labels
    arguments = Arguments(layers, _SHAPES[mode], problems)
    span = arguments.span
    check_name(type_name, f"{layers[0].type} type name", span, problems)
    check_name(name, f"{layers[0].type} name", span, problems)
    if mode == "action":
        body = arguments.blocks["config"][0].body if "config" in arguments.blocks else empty_body(span)
    else:
        body = arguments.rest
    lifecycle = arguments.nested("lifecycle", _MANAGED_LIFECYCLE if mode == "managed" else _READ_ONLY_LIFECYCLE)
    provisioners, connection = read_provisioners(arguments)
    provider = arguments.expression("provider")
    return Resource(
        span=span,
        mode=mode,
        type=type_name,
        name=name,
        body=body,
        provider=provider_reference(provider, problems) if provider else implied_provider(type_name, span),
        repetition=repetition(arguments, lifecycle),
        depends_on=depends_on(arguments),
        provisioners=provisioners,
        connection=connection,
        check=check,
        **(_lifecycle_fields(lifecycle, resource_name(mode, type_name, name)) if lifecycle else {}),
    )


def read_check(block: Block, problems: Diagnostics) -> tuple[Check, Block | None]:
    """The check, and the `data` block inside it."""
    arguments = Arguments([block], _CHECK, problems)
    check_name(block.labels[0], "check block name", block.span, problems)
    if "assert" not in arguments.blocks:
        problems.error("Zero assert blocks", "A check needs at least one assert block.", block.span)
    check = Check(span=block.span, name=block.labels[0], assertions=conditions(arguments, "assert"))
    return check, arguments.blocks["data"][0] if "data" in arguments.blocks else None


def repetition(arguments: Arguments, lifecycle: Arguments | None) -> Repetition | None:
    found = []
    if count := arguments.expression("count"):
        found.append(Repetition("count", count))
    if for_each := arguments.expression("for_each"):
        found.append(Repetition("for_each", for_each))
    if enabled := lifecycle and lifecycle.expression("enabled"):
        found.append(Repetition("enabled", enabled))
    if len(found) > 1:
        names = " and ".join(f'"{each.kind}"' for each in found)
        detail = "Each of these decides how many instances there are. Keep only one."
        arguments.problems.error(f"Invalid combination of {names}", detail, found[-1].expression.span)
    return found[0] if found else None


def _lifecycle_fields(lifecycle: Arguments, subject: str) -> dict[str, Any]:
    problems = lifecycle.problems
    prevent_destroy = lifecycle.expression("prevent_destroy")
    if type(prevent_destroy) is Literal:
        lifecycle.flag("prevent_destroy")
    ignored, ignore_all = _ignored_changes(lifecycle)
    return {
        "create_before_destroy": lifecycle.constant("create_before_destroy", BOOL),
        "prevent_destroy": prevent_destroy,
        "ignore_changes": ignored,
        "ignore_all_changes": ignore_all,
        "replace_triggered_by": tuple(_trigger(item, problems) for item in lifecycle.items("replace_triggered_by")),
        "preconditions": conditions(lifecycle, "precondition", subject),
        "postconditions": conditions(lifecycle, "postcondition", subject),
        "action_triggers": tuple(
            _action_trigger(each, problems) for each in lifecycle.blocks.get("action_trigger", ())
        ),
    }


def _ignored_changes(lifecycle: Arguments) -> tuple[tuple[Path, ...], bool]:
    """As in the peers, an override can replace the list of ignored paths, but can neither empty it nor undo `all`."""
    paths: list[Path] = []
    ignore_all = False
    for layer in lifecycle.layers if "ignore_changes" in lifecycle.attributes else ():
        arguments = Arguments([layer], _IGNORE_CHANGES, lifecycle.problems)
        expression = arguments.expression("ignore_changes")
        if expression is not None and static.keyword(expression) == "all":
            ignore_all = True
        else:
            paths = [_ignored_path(item, lifecycle.problems) for item in arguments.items("ignore_changes")] or paths
    return () if ignore_all else tuple(paths), ignore_all


def _ignored_path(item: Expression, problems: Diagnostics) -> Path:
    steps = static.traversal(unquoted(item, problems)) or ()
    path = tuple(step.value if isinstance(step, static.Key) else step for step in steps)
    if item.span.text == '"*"':
        problems.error("Invalid ignore_changes wildcard", "Write ignore_changes = all.", item.span)
    elif not path or any(type(step) not in (str, int) for step in path):
        detail = 'Each item of ignore_changes is a path into the resource, such as tags or tags["Name"].'
        problems.error("Invalid expression", detail, item.span)
    return path  # type: ignore[return-value]


def _trigger(item: Expression, problems: Diagnostics) -> Expression:
    reference = from_json(item)
    plain, keys = without_keys(reference)
    names = static.traversal(plain) or ()
    if len(names) < 2 or names[0] in _NOT_RESOURCES:
        detail = "Each item is a resource, one of its instances or one of their attributes."
        problems.error("Invalid replace_triggered_by expression", detail, item.span)
    for key in keys:
        for used in references(key):
            if used.key not in ("count.index", "each.key", "each.value"):
                detail = "A key here can depend only on count.index, each.key and each.value."
                problems.error("Invalid reference in replace_triggered_by expression", detail, used.node.span)
    return reference


def _action_trigger(block: Block, problems: Diagnostics) -> ActionTrigger:
    arguments = Arguments([block], _ACTION_TRIGGER, problems)
    events: list[str] = []
    for item in arguments.items("events"):
        event = static.keyword(item)
        if event is None or event not in _EVENTS:
            problems.error('Invalid "event" value', f"The events are {', '.join(_EVENTS)}.", item.span)
        elif event in events:
            problems.error(f'Duplicate "{event}" event', "List each event once.", item.span)
        else:
            events.append(event)
    actions = tuple(map(from_json, arguments.items("actions")))
    for action in actions:
        names = static.traversal(without_keys(action)[0]) or ()
        if len(names) != 3 or names[0] != "action":
            detail = "Each item is an action of this module, written action.TYPE.NAME."
            problems.error("Invalid action argument inside action_triggers", detail, action.span)
    for name, attribute in arguments.attributes.items():
        if name != "condition" and static.items(attribute.expression) == []:
            problems.error(f"No {name} specified", "List at least one, or remove the action_trigger.", attribute.span)
    return ActionTrigger(
        span=block.span, events=tuple(events), actions=actions, condition=arguments.expression("condition")
    )
