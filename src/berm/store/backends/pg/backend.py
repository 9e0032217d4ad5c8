"""The peers' table of workspaces and their advisory locks, with side objects in a table of Berm's own.

A workspace is locked by its row's id. The peers lock one that has no row with a lock on the whole database, which
would stop every other workspace while a first plan awaits approval. Berm inserts a placeholder and locks that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from berm.diagnostics import BermError
from berm.store.backends.faults import Conflict
from berm.store.backends.objects import ABSENT, GuardedState, Stored, workspace_list
from berm.store.backends.options import read_options
from berm.store.backends.pg.database import Database, NoTable, PgSettings
from berm.store.backends.protocol import Backend, LockHeld, LockInfo

_TERRAFORM_CREATION_LOCK = -1
# The peers fail on a row with no state, so a placeholder that a crash leaves behind must be an empty state to them.
_PLACEHOLDER = '{"berm_placeholder": 1, "version": 4, "serial": 0, "resources": [], "lineage": '
_HOLDERS = """
    SELECT application_name, concat(usename, '@', coalesce(host(client_addr), 'local')), held.pid
    FROM pg_locks AS held LEFT JOIN pg_stat_activity AS activity ON activity.pid = held.pid
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND ((classid::bigint << 32) | objid::bigint) = ANY($1)
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_ROW_ID = "SELECT id FROM {states} WHERE name = $1"


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    variables = {name: f"PG_{name.upper()}" for name in PgSettings.__struct_fields__}
    return PgBackend(read_options(PgSettings, settings, 'the "pg" backend', environment, **variables), environment)


class PgBackend:
    def __init__(self, settings: PgSettings, environment: Mapping[str, str]) -> None:
        self._database = Database(settings, environment)
        self._held: dict[str, _Held] = {}

    def slot(self, workspace: str) -> PgSlot:
        return PgSlot(self._database, workspace, self._held)

    def workspaces(self) -> list[str]:
        rows = self._database.rows("SELECT name FROM {states} WHERE NOT starts_with(data, $1)", _PLACEHOLDER)
        return workspace_list(name for (name,) in rows)

    def delete_workspace(self, workspace: str) -> None:
        self._database.rows("DELETE FROM {states} WHERE name = $1", workspace)

    def close(self) -> None:
        self._database.close()


class _Held(Struct, frozen=True):
    info: LockInfo
    row: int
    session: int


class PgSlot:
    def __init__(self, database: Database, workspace: str, held: dict[str, _Held]) -> None:
        """`held` has all locks of the session, by workspace: the server would grant it each of them again."""
        self.location = f"{database.location}/{workspace}"
        self.side = _SideRows(database, workspace)
        self._database = database
        self._workspace = workspace
        self._held = held
        self._own: _Held | None = None
        self._state = GuardedState(self.location, self._fetch, self._store)

    def read(self) -> bytes | None:
        return self._state.read()

    def write(self, data: bytes) -> None:
        self._state.write(data)

    def lock(self, info: LockInfo) -> str:
        database = self._database
        with database.exclusive:
            if held := self._held_here():
                raise LockHeld(held.info)
            while True:
                row = self._row(info.id)
                self._check_no_peer_is_creating()
                if not database.run("SELECT pg_try_advisory_lock($1)", row)[0][0]:
                    raise LockHeld(self.holder() or LockInfo())
                held = _Held(info, row, database.session)
                # The last holder may have removed the row since it was looked up.
                named = "SELECT set_config('application_name', $1, false) FROM {states} WHERE id = $2"
                if database.run(named, f"berm {info.id}", row, session=held.session):
                    self._own = self._held[self._workspace] = held
                    return info.id
                database.run("SELECT pg_advisory_unlock($1)", row)

    def holds(self, lock_id: str) -> bool:
        held = self._held_here()
        if held is None or held.info.id != lock_id:
            return False
        try:
            return bool(self._database.run("SELECT 1 FROM {states} WHERE id = $1", held.row, session=held.session))
        except (BermError, NoTable):
            return False

    def unlock(self, lock_id: str) -> None:
        """Only its holder can release the lock, and the server does so when the holder's connection ends."""
        database = self._database
        with database.exclusive:
            held = self._held_here()
            if self._own and self._own.info.id == lock_id:
                self._own = None
            if held is None or held.info.id != lock_id:
                if holder := self.holder():
                    raise LockHeld(holder)
                return
            del self._held[self._workspace]
            with suppress(BermError, NoTable):
                unused = "DELETE FROM {states} WHERE id = $1 AND starts_with(data, $2)"
                database.run(unused, held.row, _PLACEHOLDER, session=held.session)
            with suppress(BermError):
                database.run("SELECT pg_advisory_unlock($1)", held.row, session=held.session)

    def holder(self) -> LockInfo | None:
        if held := self._held_here():
            return held.info
        return self._holder_of([row for (row,) in self._database.rows(_ROW_ID, self._workspace)])

    def _holder_of(self, locks: list[int]) -> LockInfo | None:
        for application, who, process in self._database.run(_HOLDERS, locks):
            lock_id = application.removeprefix("berm ") if (application or "").startswith("berm ") else ""
            return LockInfo(id=lock_id, who=who, path=self.location, info=f"PostgreSQL server process {process}")
        return None

    def _check_no_peer_is_creating(self) -> None:
        locks = [_TERRAFORM_CREATION_LOCK, _opentofu_creation_lock(self._database.settings)]
        if holder := self._holder_of(locks):
            raise LockHeld(holder)

    def _held_here(self) -> _Held | None:
        held = self._held.get(self._workspace)
        return held if held and self._database.is_open(held.session) else None

    def _row(self, lineage: str) -> int:
        while not (rows := self._database.rows(_ROW_ID, self._workspace)):
            self._check_no_peer_is_creating()
            self._insert(f'{_PLACEHOLDER}"{lineage}"}}')
        return rows[0][0]

    def _insert(self, text: str) -> list[tuple[Any, ...]]:
        insert = "INSERT INTO {states} (name, data) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING xmin::text"
        try:
            return self._database.run(insert, self._workspace, text)
        except NoTable:
            self._database.create_states()
            return self._database.run(insert, self._workspace, text)

    def _fetch(self, known: Stored) -> Stored:
        # xmin, the transaction that wrote a row, is its version whichever tool wrote it.
        select = "SELECT xmin::text, CASE WHEN xmin::text <> $2 THEN data END FROM {states} WHERE name = $1"
        for version, text in self._database.rows(select, self._workspace, known.version):
            if version == known.version:
                return known
            return Stored(text.encode() if text and not text.startswith(_PLACEHOLDER) else b"", version)
        return Stored()

    def _store(self, data: bytes, version: str) -> str:
        rows = []
        if version == ABSENT:
            rows = self._insert(data.decode())
        else:
            update = "UPDATE {states} SET data = $1 WHERE name = $2 AND xmin::text = $3 RETURNING xmin::text"
            session = self._own.session if self._own else None
            with suppress(NoTable):
                rows = self._database.run(update, data.decode(), self._workspace, version, session=session)
        if not rows:
            raise Conflict
        return rows[0][0]


class _SideRows:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    def names(self) -> list[str]:
        rows = self._database.rows("SELECT name FROM {sides} WHERE workspace = $1", self._workspace)
        return [name for (name,) in rows]

    def get(self, name: str) -> bytes | None:
        rows = self._database.rows("SELECT data FROM {sides} WHERE workspace = $1 AND name = $2", self._workspace, name)
        return rows[0][0] if rows else None

    def put(self, name: str, data: bytes) -> None:
        upsert = "INSERT INTO {sides} VALUES ($1, $2, $3) ON CONFLICT (workspace, name) DO UPDATE SET data = $3"
        try:
            self._database.run(upsert, self._workspace, name, data)
        except NoTable:
            self._database.create_sides()
            self._database.run(upsert, self._workspace, name, data)

    def delete(self, names: Sequence[str]) -> None:
        delete = "DELETE FROM {sides} WHERE workspace = $1 AND name = ANY($2)"
        self._database.rows(delete, self._workspace, list(names))


def _opentofu_creation_lock(settings: PgSettings) -> int:
    """The negated FNV-1 hash of the table's name."""
    value = 0x811C9DC5
    for byte in f"{settings.schema_name}\0{settings.table_name}".encode():
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return -value
