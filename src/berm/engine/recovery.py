"""Steps that are in doubt after a crash. A create is adopted where there is proof, or named until a person decides."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Diagnostics, warning
from berm.engine.applying import new_deposed_key
from berm.engine.instances import Live, decoded, live_object
from berm.engine.lookups import Lookups
from berm.engine.refresh import read_live, schema_for, upgraded
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Skip
from berm.engine.undo.rules import attributes_of, fingerprint
from berm.lang.explain import describe
from berm.model.addresses import ProviderAddress
from berm.model.schemas import Schemas
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import Intent, Outcome, State, StoredObject
from berm.values.core import BadValue, is_null
from berm.values.marks import mark_paths


def doubtful_creates(state: State) -> list[Intent]:
    return [intent for intent in state.doubts.values() if intent.action == "create"]


def doubted_providers(state: State) -> set[ProviderAddress]:
    return {stored.provider for each in state.doubts.values() if (stored := each.planned or each.before)}


async def settle_by_reading(runtime: Runtime, state: State, record: Callable[[Outcome], None]) -> None:
    """Settles the updates and deletes that are in doubt. One whose object cannot be read stays so."""
    for intent in list(state.doubts.values()):
        address, stored = intent.address, state.objects.get(intent.address)
        if intent.action == "create" or stored is None:
            continue
        with suppress(BermError, Skip):
            provider = await runtime.pool.configured(stored.provider)
            schema = schema_for(runtime.schemas, stored.provider, address)
            last = await upgraded(provider, schema, address.type, stored, Diagnostics())
            live = await read_live(provider, schema, address.type, last, None, Diagnostics())
            record(Outcome(((address, live.stored if live else None),), intent.id))


async def adopt_proven(runtime: Runtime, state: State) -> list[Diagnostic]:
    """A matching name alone may be someone else's: the object must also have been absent just before the create."""
    schemas, pool, notes = runtime.schemas, runtime.pool, []
    lookups = Lookups(schemas, runtime.context.directory)
    for intent in doubtful_creates(state):
        if not intent.absent_before or intent.planned is None:
            continue
        owner, address = intent.planned.provider, intent.address
        try:
            schema, facts = schema_for(schemas, owner, address), runtime.knowledge.of(owner.source, address.type)
            planned = decoded(schema, intent.planned).remote.value
            seen = await lookups.look(await pool.configured(owner), owner, schema, address.type, facts, planned)
        except (BermError, BadValue, Skip):
            continue
        if seen.absent and facts.named:
            del state.doubts[intent.id]
        if seen.found is None or _is_tracked(state, address.type, seen.found.stored):
            continue  # What has its name now may have been made since, under another address.
        if adopt(state, schemas, intent, seen.found, tainted=not facts.self_completing):
            detail = f"{address} was being created when an apply was cut off. It exists, and is now tracked"
            detail += "." if facts.self_completing else " as tainted."
            notes.append(warning("Recovered an interrupted create", detail))
    return notes


def _is_tracked(state: State, type_name: str, found: StoredObject) -> bool:
    others = (stored for address, stored in state.objects.items() if address.type == type_name)
    return fingerprint(found) is not None and fingerprint(found) in map(fingerprint, others)


def adopt(state: State, schemas: Schemas, intent: Intent, found: Live, tainted: bool) -> bool:
    """False if another object has taken the address since."""
    assert intent.planned
    address, planned = intent.address, intent.planned
    current = state.objects.get(address)
    if current is None or attributes_of(current).get("id") != found.remote.value.get("id"):
        if current and not planned.create_before_destroy:
            return False
        if current:
            state.objects[address.with_deposed(new_deposed_key())] = current
        schema = schema_for(schemas, planned.provider, address)
        like = replace(planned, tainted=tainted or planned.tainted)
        state.objects[address] = live_object(
            schema, found.remote, decode_sensitive_paths(planned.sensitive_attributes), like
        ).stored
    del state.doubts[intent.id]
    return True


def planned_values(intent: Intent) -> tuple[tuple[str, str], ...]:
    """What would help a person to find the object, without secrets."""
    if intent.planned is None:
        return ()
    values = mark_paths(attributes_of(intent.planned), decode_sensitive_paths(intent.planned.sensitive_attributes))
    shown = []
    for name, value in sorted(values.items()):
        if isinstance(value, dict) and value:
            shown += [(f"{name}.{key}", describe(item)) for key, item in sorted(value.items()) if not is_null(item)]
        elif not is_null(value) and value not in ("", [], {}):
            shown.append((name, describe(value)))
    return tuple(shown)


def doubt_diagnostics(state: State, severity: str) -> list[Diagnostic]:
    def one(intent: Intent) -> Diagnostic:
        address = str(intent.address.with_deposed(""))
        values = "".join(f"\n  {name} {description}" for name, description in planned_values(intent))
        detail = (
            f"A run was cut off while creating {address}, which may or may not exist. It was planned so:{values}\n"
            f"Look for it, then run one of these:\n  berm recover '{address}' ID\n  berm recover -absent '{address}'"
        )
        return Diagnostic("A create is in doubt", detail, None, "error" if severity == "error" else "warning", address)

    return [one(intent) for intent in doubtful_creates(state)]
