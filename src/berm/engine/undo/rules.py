"""Whether one change can be undone. The plan's forecast and the rollback's decisions both ask here."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping

from berm.engine.knowledge.facts import Facts
from berm.model.plans import Undo
from berm.model.runs import Effect
from berm.model.state import StoredObject
from berm.values.core import Value
from berm.values.json_codec import inferred, parse_json
from berm.values.paths import at
from berm.values.types import Null

SLOW_CREATE_SECONDS = 300
FULL = Undo("full")
NOT_PROVABLY_NEW = Undo(
    "kept", "nothing shows that its create makes a new object, so deleting it could remove an older one"
)
IDENTIFIERS = ("id", "arn", "self_link")

Attributes = Mapping[str, Value]
"""An object's top-level values without marks; empty where there is no object."""


def attributes_of(stored: StoredObject | None) -> Attributes:
    return inferred(parse_json(stored.attributes)) if stored and stored.attributes else {}


def obstacle(effect: Effect, facts: Facts, before: Attributes, after: Attributes) -> Undo | None:
    """Why the change must be left as it is, whatever else happens."""
    if effect.provisioned and not (effect.failed and (facts.state_only or effect.action == "create")):
        return Undo("none", "what its provisioners do cannot be undone")
    if facts.state_only or effect.action == "forget":
        return None
    if took_over(effect, facts, after) and (effect.write_only or facts.file_backed):
        return Undo("none", "it overwrote an object whose content is recorded nowhere")
    if effect.action == "create" and took_over(effect, facts, after) and not facts.pet:
        return None
    if effect.action == "create" or effect.deposed:
        return kept(effect, facts)
    if effect.write_only:
        return Undo("none", "its earlier write-only values are recorded nowhere")
    if effect.action == "update" and effect.pet_parts and not effect.failed:
        return Undo("none", "it adds, replaces or deletes something that can hold data")
    if effect.action == "update":
        return _one_way(facts, before, after)
    return unrecoverable(effect, facts, before) or (kept(effect, facts) if after else None)


def kept(effect: Effect, facts: Facts) -> Undo | None:
    """Why a new object is not to be deleted."""
    if facts.pet or effect.pet_parts:
        return Undo("kept", "it can hold data")
    if facts.configures_pet:
        return Undo("kept", "it configures something that can hold data")
    return Undo("kept", "it took over five minutes to make") if effect.seconds > SLOW_CREATE_SECONDS else None


def unrecoverable(effect: Effect, facts: Facts, before: Attributes) -> Undo | None:
    """Why a deleted object cannot be made again."""
    if facts.pet or effect.pet_parts:
        return Undo("none", "its data cannot be brought back")
    if effect.address.deposed or (effect.before and effect.before.tainted):
        return Undo("none", "the old object was already waiting to be deleted")
    if name := next((name for name in facts.file_backed if is_set(_dotted(before, name))), None):
        return Undo("none", f"its content came from the local file in {name}")
    return None


def _one_way(facts: Facts, before: Attributes, after: Attributes) -> Undo | None:
    def changes(name: str) -> bool:
        return bool(_dotted(before, name) != _dotted(after, name))

    if name := next(filter(changes, facts.one_way), None):
        return Undo("none", f"a change of {name} is one-way")
    for name, senders in facts.file_backed.items():
        from_file = is_set(_dotted(before, name)) or is_set(_dotted(after, name))
        if from_file and (not senders or any(map(changes, (name, *senders)))):
            return Undo("none", f"its content comes from the local file in {name}")
    return None


def is_fresh(facts: Facts, after: Attributes) -> bool:
    return facts.fresh and not any(is_set(_dotted(after, name)) for name in facts.overwrite_switches)


def took_over(effect: Effect, facts: Facts, after: Attributes) -> bool:
    """Whether the create changed an object that was there, which is then to be put back and not deleted."""
    return effect.overwrote is not None and not is_fresh(facts, after)


def _dotted(attributes: Attributes, name: str) -> Value | None:
    """A nested block's attribute is that of its first block."""
    value: Value = attributes
    for step in name.split("."):
        value = at(
            value,
            (0, step) if isinstance(value, list) and not step.isdigit() else (int(step) if step.isdigit() else step,),
        )
        if value is None or type(value) is Null:
            return None
    return value


def is_set(value: Value | None) -> bool:
    return type(value) is not Null and bool(value)


def changed_attributes(before: Attributes, after: Attributes) -> set[str]:
    return {name for name, value in before.items() if value != after.get(name)}


def identifiers(attributes: Attributes) -> set[str]:
    return {value for name in IDENTIFIERS if type(value := attributes.get(name)) is str and value}


def names_of(attributes: Attributes) -> set[str]:
    """All that something which hangs on the object could know it by."""
    return identifiers(attributes) | set(strings_in(attributes.get("name")))


def fingerprint(stored: StoredObject) -> Hashable | None:
    """Equal for two records, of one type, of the same object. None if it has nothing to be known by."""
    names = identifiers(attributes_of(stored))
    return (stored.provider, frozenset(names)) if names else None


def strings_in(value: Value) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
