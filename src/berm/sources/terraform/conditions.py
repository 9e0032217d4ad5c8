"""Validations, preconditions, postconditions and assertions."""

from __future__ import annotations

from berm.model.declarations import Condition
from berm.sources.terraform.blocks import Arguments, Shape
from berm.sources.terraform.references import references

_CONDITION = Shape(("condition", "error_message"), required=("condition", "error_message"))


def conditions(owner: Arguments, block_type: str, subject: str = "") -> tuple[Condition, ...]:
    """`subject` is how the module refers to the owner, which a validation must do and other conditions must not."""
    found = []
    for block in owner.blocks.get(block_type, ()):
        arguments = Arguments([block], _CONDITION, owner.problems)
        test, message = arguments.expression("condition"), arguments.expression("error_message")
        if test is not None and message is not None:
            condition = Condition(span=block.span, condition=test, message=message)
            with owner.problems.collecting():
                _check_references(condition, block_type, subject, owner)
            found.append(condition)
    return tuple(found)


def _check_references(condition: Condition, block_type: str, subject: str, owner: Arguments) -> None:
    used = references(condition.condition)
    if block_type == "validation":
        if not any(reference.key == subject for reference in used):
            detail = f"The condition must refer to {subject}, or it says nothing about the variable's value."
            owner.problems.error("Invalid variable validation condition", detail, condition.condition.span)
        return
    if not used:
        detail = "The condition refers to nothing in the configuration, so its result can never change."
        owner.problems.error(f"Invalid {block_type} expression", detail, condition.condition.span)
    for reference in [*used, *references(condition.message)]:
        if reference.key == subject:
            detail = f'A condition of {subject} cannot name that resource. In a postcondition, write "self".'
            owner.problems.error(f"Invalid reference in {block_type}", detail, reference.node.span)
