"""Counts what a plan or an apply does, and words the closing line that scripts look for."""

from __future__ import annotations

from collections import Counter
from typing import Literal

from msgspec import Struct

from berm.model.plans import Change, Plan


class Summary(Struct, frozen=True, kw_only=True):
    add: int = 0
    change: int = 0
    remove: int = 0
    imports: int = 0
    forget: int = 0
    invoke: int = 0

    def line(self, operation: Literal["plan", "apply", "destroy"]) -> str:
        if operation == "destroy":
            return f"Destroy complete! Resources: {self.remove} destroyed."
        if operation == "plan":
            start, words = "Plan:", ("to import", "to add", "to change", "to destroy", "to forget", "to invoke")
        else:
            start = "Apply complete! Resources:"
            words = ("imported", "added", "changed", "destroyed", "forgotten", "invoked")
        counts = (self.imports or None, self.add, self.change, self.remove, self.forget or None)
        said = ", ".join(f"{count} {word}" for count, word in zip(counts, words, strict=False) if count is not None)
        return f"{start} {said}." + (f" Actions: {self.invoke} {words[-1]}." if self.invoke else "")


def summarize(plan: Plan) -> Summary:
    actions = Counter([change.action for change in plan.changes if change.address.mode == "managed"])
    replaced = actions["delete-create"] + actions["create-delete"]
    return Summary(
        add=actions["create"] + replaced,
        change=actions["update"],
        remove=actions["delete"] + replaced,
        imports=sum(change.importing is not None for change in plan.changes),
        forget=actions["forget"],
        invoke=len(plan.invocations),
    )


def is_shown(change: Change) -> bool:
    """Whether a reader is told of the change. Dropping a data source from the state is not worth a mention."""
    if change.action == "no-op":
        return bool(change.previous_address or change.importing)
    return change.action != "delete" or change.address.mode == "managed"
