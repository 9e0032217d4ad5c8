"""The history of applies: its stored format, and which entry a rollback means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import error
from berm.engine.dependency_table import DependencyTable, extract, restore
from berm.model.runs import Effect, Run
from berm.model.state import Store, StoredOutput
from berm.values.json_codec import from_plain, parse_json, to_plain
from berm.values.types import DYNAMIC

FORMAT_VERSION = 1


class _Document(Struct):
    version: int
    run: msgspec.Raw
    dependencies: msgspec.Raw = msgspec.Raw(b"{}")


def save_run(store: Store, run: Run) -> None:
    effects, table = extract(run.effects)
    document = {"version": FORMAT_VERSION, "run": replace(run, effects=effects), "dependencies": table}
    store.add_history(run.id, msgspec.json.encode(document))


def load_run(store: Store, run_id: str) -> Run:
    try:
        document = msgspec.json.decode(store.read_history(run_id), type=_Document)
        if document.version != FORMAT_VERSION:
            raise error(
                "Unsupported history format", f"The entry {run_id} was written by a newer Berm. Upgrade to read it."
            )
        run = msgspec.json.decode(document.run, type=Run)
        restore(run.effects, msgspec.json.decode(document.dependencies, type=DependencyTable))
        return run
    except (msgspec.DecodeError, IndexError, AttributeError, TypeError) as cause:
        raise error("Damaged history", f"The entry {run_id} cannot be read: {cause}.") from None


def newest_first(store: Store) -> Iterator[Run]:
    return (load_run(store, run_id) for run_id in reversed(store.history_ids()))


def run_to_undo(store: Store, run_id: str | None, lineage: str) -> Run:
    """By default the last apply that has not been rolled back, so that asking again goes further back."""
    if run_id is None:
        run = next(
            (each for each in newest_first(store) if each.kind != "rollback" and each.status != "rolled back"), None
        )
        if run is None:
            raise error("Nothing to roll back", "The history has no apply that is still in effect.")
    else:
        run = load_run(store, run_id)
    if run.kind == "rollback":
        raise error("Cannot roll back a rollback", "Apply the configuration again instead.")
    if run.lineage != lineage:
        detail = (
            f"The apply {run.id} changed a state that has since been deleted or replaced. Restore that state first."
        )
        raise error("Cannot roll back this apply", detail)
    if run.status == "rolled back":
        raise error("Already rolled back", f"The apply {run.id} has been rolled back.")
    if run.status == "unfinished" and store.history_ids()[-1] != run.id:
        detail = (
            f"The apply {run.id} was killed, and later applies have hidden how far it got. Roll those back instead."
        )
        raise error("Cannot roll back this apply", detail)
    return run


def changed_since(store: Store, run: Run) -> Iterator[Effect]:
    """What later applies did, unless it has been rolled back."""
    for later in (load_run(store, each) for each in store.history_ids() if each > run.id):
        if later.status != "rolled back":
            yield from later.effects


def encode_outputs(outputs: Mapping[str, StoredOutput]) -> bytes:
    return msgspec.json.encode(
        {name: [to_plain(each.value, DYNAMIC), each.sensitive] for name, each in outputs.items()}
    )


def decode_outputs(text: bytes) -> dict[str, StoredOutput]:
    return {
        name: StoredOutput(from_plain(value, DYNAMIC), secret) for name, (value, secret) in parse_json(text).items()
    }
