"""Brings a stored state up to date with the journals that runs left behind.

If the state is one that the run began from or wrote, its records apply as they are. Otherwise another tool has written
since. Then nothing in the state is changed or removed: objects that the run created are added where they are missing,
and become doubts where they clash. A refresh finds the run's updates and deletes again, and a plan its moves.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from zlib import crc32

from berm.diagnostics import error
from berm.model.addresses import Address
from berm.model.state import Intent, State, StoredObject
from berm.store.comparison import canonical_json
from berm.store.journal import Checkpoint, Journal, Version
from berm.values.json_codec import parse_json


def replay(state: State, version: Version, journals: Sequence[Journal]) -> None:
    """Changes `state`, which was stored as `version`."""
    overtaken = []
    settled: set[str] = set()
    for journal in journals:
        if not journal.entries:
            continue
        if journal.base.lineage != version.lineage:
            raise error(
                "Journal of another state",
                f"{journal.name} is of an unfinished apply on a state with the lineage "
                f"{journal.base.lineage}, which has been removed or replaced. Restore that state, or delete the "
                "journal if the objects that it tracked no longer matter.",
            )
        held = [checkpoint.count for checkpoint in _checkpoints(journal) if checkpoint.version == version]
        is_exact = bool(held) or journal.base == version
        start = max(held, default=0) if is_exact else len(journal.entries)
        for index, entry in enumerate(journal.entries):
            if entry.intent:
                state.take(entry.intent)
            elif entry.outcome:
                settled.add(entry.outcome.settles)
                if index >= start:
                    state.take(entry.outcome)
        if not is_exact:
            overtaken.append(journal)
    for journal in overtaken:
        _merge(state, _created(journal, version))
    for intent_id in settled:
        state.doubts.pop(intent_id, None)


def _checkpoints(journal: Journal) -> Iterator[Checkpoint]:
    return (entry.checkpoint for entry in journal.entries if entry.checkpoint)


def _created(journal: Journal, version: Version) -> dict[Address, StoredObject]:
    """What the run created and still had, and never got into the line of states that leads to `version`."""
    saved = [c.count for c in _checkpoints(journal) if c.written and c.version.serial < version.serial]
    actions = {entry.intent.id: entry.intent.action for entry in journal.entries if entry.intent}
    created: dict[Address, StoredObject] = {}
    for entry in islice(journal.entries, max(saved, default=0), None):
        if outcome := entry.outcome:
            # An intent from an earlier run is a doubt, and what settles one with an object is an adoption.
            creates = bool(outcome.settles) and actions.get(outcome.settles, "create") == "create"
            earlier = [created.pop(address) for address, _ in outcome.writes if address in created]
            for address, stored in outcome.writes:
                if stored and (earlier or (creates and address == outcome.writes[-1][0])):
                    created[address] = stored
    return created


def _merge(state: State, created: dict[Address, StoredObject]) -> None:
    types = {address.type for address in created}
    namesakes: dict[tuple[str, str], list[StoredObject]] = {}
    for address, stored in state.objects.items():
        if address.mode == "managed" and address.type in types and (name := _id(stored)):
            namesakes.setdefault((address.type, name), []).append(stored)
    for address, stored in created.items():
        name = _id(stored)
        present = state.objects.get(address)
        rivals = [present] if present else namesakes.get((address.type, name), [])
        if not rivals:
            state.objects[address] = stored
        elif not (present and name and _id(present) == name) and not any(_alike(stored, rival) for rival in rivals):
            # Two objects for one address, or perhaps two addresses for one object: only a person can say which.
            doubt_id = f"clash-{crc32(str(address).encode()):08x}{crc32(stored.attributes):08x}"
            state.take(Intent(id=doubt_id, address=address, action="create", planned=stored))


def _id(stored: StoredObject) -> str:
    attributes = parse_json(stored.attributes) if stored.attributes else stored.flat_attributes or {}
    name = attributes.get("id")
    # Every random_password has the id "none".
    return name if isinstance(name, str) and name != "none" else ""


def _alike(left: StoredObject, right: StoredObject) -> bool:
    return canonical_json(left.attributes) == canonical_json(right.attributes)
