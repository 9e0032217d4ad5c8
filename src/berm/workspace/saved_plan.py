"""The saved plan's file: a plan, the configuration that made it, and what ties it to one state and its providers."""

from __future__ import annotations

import os
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, SourceFile, error
from berm.install.layout import LOCK_FILE
from berm.install.lock_file import read_locks
from berm.model.plans import Plan
from berm.store.encryption.cipher import Cipher, is_sealed
from berm.store.files import read_file, reporting, write_file
from berm.store.statefile import read_stamp, without_bom
from berm.values.core import BadValue, Value
from berm.values.equality import same
from berm.version import VERSION
from berm.workspace.directory import Directory, Frozen
from berm.workspace.plan_codec import Packer, Unpacker, layout
from berm.workspace.storage import Storage

FORMAT_VERSION = 1
_MAGIC = b"berm-plan "
_ZIP = b"PK\x03\x04"


class _Body(Struct, kw_only=True):
    layout: dict[str, list[str]]
    workspace: str
    backend: str
    default_registry: str
    selections: dict[str, str]
    providers: dict[str, tuple[str, list[str]]]
    modules: list[tuple[tuple[str, ...], str]]
    files: dict[str, int]
    sources: list[tuple[str, str]]
    types: list[Any]
    plan: Any


class SavedPlan(Struct, frozen=True):
    plan: Plan
    configuration: Frozen
    workspace: str
    backend: str
    providers: dict[str, tuple[str, list[str]]]


def save(path: Path, plan: Plan, storage: Storage) -> None:
    directory = storage.directory
    packer = Packer()
    files = {name: packer.pack(source)[1] for name, source in directory.configuration.files.items()}
    # A warning can point into a variables file, whose text may hold ephemeral and undeclared values.
    saved = {source.name for source in packer.sources}
    placed = [each if not each.span or each.span.source.name in saved else _unplaced(each) for each in plan.diagnostics]
    packed = packer.pack(replace(plan, diagnostics=placed))
    body = _Body(
        layout=layout(),
        workspace=directory.workspace_name,
        backend=storage.identity,
        default_registry=directory.default_registry,
        selections=dict(directory.host.selections),
        providers=_selections(directory),
        modules=[(each.path, each.module.directory) for each in directory.configuration.walk()],
        files=files,
        sources=[(source.name, source.text) for source in packer.sources],
        types=packer.types,
        plan=packed,
    )
    encoded = msgspec.msgpack.encode(body)
    header = _MAGIC + f"{FORMAT_VERSION} {VERSION} {sha256(encoded).hexdigest()}\n".encode()
    data = storage.encryption.plan.seal(header + encoded)
    if path.exists() and not path.is_file():
        # Such as /dev/null, which must not be replaced.
        with reporting("write", path):
            path.write_bytes(data)
    elif (stamp := read_stamp(read_file(path) or b"")) and stamp.lineage:
        raise error("Cannot save the plan", f"{directory.shown(path)} is a state file. Choose another name.")
    elif directory.shown(os.path.normpath(path)) in files:
        raise error("Cannot save the plan", f"{directory.shown(path)} is a configuration file. Choose another name.")
    else:
        write_file(path.resolve(), data)


def _unplaced(diagnostic: Diagnostic) -> Diagnostic:
    return replace(diagnostic, span=None, detail=f"{diagnostic.span}: {diagnostic.detail}")


def is_state(data: bytes) -> bool:
    """As opposed to a plan. Of encrypted files, only a state shows a lineage."""
    if not without_bom(data).lstrip().startswith(b"{"):
        return False
    stamp = read_stamp(data)
    return not is_sealed(data) or bool(stamp and stamp.lineage)


def decode(data: bytes, name: str, cipher: Cipher) -> SavedPlan:
    if not data.startswith(_ZIP):
        data = cipher.open(data, name)
    if data.startswith(_ZIP):
        raise _refusal(name, "was saved by Terraform or OpenTofu, whose plan files only they can read")
    if not data.startswith(_MAGIC):
        raise _refusal(name, "is not a saved plan")
    header, _, encoded = data.partition(b"\n")
    words = header[:200].decode(errors="replace").split(" ")
    if len(words) >= 3 and words[1:3] != [str(FORMAT_VERSION), VERSION]:
        raise _refusal(name, f"was saved by Berm {words[2]} in format {words[1]}, and this is Berm {VERSION}")
    if words[3:] != [sha256(encoded).hexdigest()]:
        raise _refusal(name, "is damaged or cut short")
    try:
        body = msgspec.msgpack.decode(encoded, type=_Body)
        if body.layout != layout():
            raise _refusal(name, "was saved by another build of Berm")
        sources = [SourceFile(*source) for source in body.sources]
        plan = Unpacker(sources, body.types).unpack(body.plan)
        files = {file: sources[index] for file, index in body.files.items()}
        frozen = Frozen(files, dict(body.modules), body.default_registry, plan.variables, body.selections)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, BadValue) as cause:
        raise _refusal(name, "is damaged") from cause
    return SavedPlan(plan, frozen, body.workspace, body.backend, body.providers)


def check_belongs(saved: SavedPlan, storage: Storage) -> None:
    """Raises unless the plan was made for this state, with these providers and variables."""
    directory = storage.directory
    if saved.workspace != directory.workspace_name:
        detail = f'The plan is for the workspace "{saved.workspace}", but "{directory.workspace_name}" is selected.'
        raise error("Saved plan is for another workspace", f"{detail} Select it, or plan again.")
    if saved.backend != storage.identity:
        detail = f"The plan is for the state at {saved.backend}, but this directory uses {storage.identity}."
        raise error("Saved plan is for another backend", f"{detail} Plan again.")
    for name, value in directory.options.selections.items():
        if saved.configuration.selections.get(name) != value:
            raise error("Can't change a saved plan", f"The plan was not made with -{name}={value}. Give that to plan.")
    now = _selections(directory)
    for source, (version, hashes) in saved.providers.items():
        now_version, now_hashes = now.get(source, ("", []))
        if now_version != version or (hashes and set(hashes).isdisjoint(now_hashes)):
            detail = f"The plan was made with {source} {version}, and {LOCK_FILE} no longer selects that package."
            raise error("Inconsistent dependency lock file", f"{detail} Restore the lock file, or plan again.")
    _check_variables(saved.plan, directory)


def _check_variables(plan: Plan, directory: Directory) -> None:
    if not (directory.options.variable_arguments or directory.options.variables):
        return
    ambient = directory.given_variables(explicit=False)
    for name, value in directory.given_variables().items():
        variable = directory.module.variables[name]
        if variable.ephemeral or (name in ambient and same(ambient[name], value)):
            continue
        planned: Value = plan.variables.get(name)
        if planned is None or not same(variable.constraint.apply(planned), variable.constraint.apply(value)):
            detail = f'The plan was made with another value for "{name}". Leave the variable out, or plan again.'
            raise error("Can't change variable when applying a saved plan", detail)


def _selections(directory: Directory) -> dict[str, tuple[str, list[str]]]:
    return {
        str(source): (str(lock.version), sorted(lock.hashes)) for source, lock in read_locks(directory.root).items()
    }


def _refusal(name: str, problem: str) -> BermError:
    return error("Failed to load the plan", f'{name} {problem}. Make a new one with "berm plan -out".')
