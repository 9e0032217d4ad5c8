"""One PostgreSQL session, opened on first use and again when it is lost, and the tables that the settings name."""

from __future__ import annotations

import time
from collections.abc import Mapping
from threading import RLock
from typing import Any

from msgspec import Struct

from berm.diagnostics import BermError, needing_extra
from berm.store.backends.faults import failed, misconfigured

with needing_extra("the pg backend", "pg"):
    import psycopg
    from psycopg import errors, pq, sql
    from psycopg.conninfo import conninfo_to_dict

_RECONNECT_PAUSES = (0, 0.2, 1, 3)
# Keepalives let both ends notice a dead link, and so free its lock.
_DEFAULTS = {"connect_timeout": "30", "keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "6"}
# Concurrent CREATE ... IF NOT EXISTS can fail. A pair of keys never collides with the peers' single ones.
_ONE_CREATOR = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(1650815597, 1); END $$"
# A server's defaults could end the session that holds the lock, or lose a write that it had confirmed.
_SAFE_SESSION = """
    SELECT set_config(name, CASE name WHEN 'synchronous_commit' THEN 'on' ELSE '0' END, false) FROM pg_settings
    WHERE (name = 'idle_session_timeout' AND setting <> '0') OR (name = 'synchronous_commit' AND setting = 'off')
"""

Row = tuple[Any, ...]


class PgSettings(Struct):
    conn_str: str = ""
    schema_name: str = "terraform_remote_state"
    table_name: str = "states"
    index_name: str = "states_by_name"
    skip_schema_creation: bool = False
    skip_table_creation: bool = False
    skip_index_creation: bool = False


class NoTable(Exception):
    """The statement names a table that does not exist."""


class Database:
    def __init__(self, settings: PgSettings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self._parameters = given = _parameters(settings.conn_str, environment)
        host = given.get("host") or given.get("hostaddr") or given.get("service", "")
        name = given.get("dbname") or given.get("user", "")
        self.location = (
            f"postgres://{host}:{given.get('port', 5432)}/{name}/{settings.schema_name}.{settings.table_name}"
        )
        self.session = 0
        """Counts connections. Advisory locks end with the one that took them."""
        self.exclusive = RLock()
        """Held around statements that belong together."""
        self._connection: psycopg.Connection[Row] | None = None
        self._names = {
            "schema": sql.Identifier(settings.schema_name),
            "states": sql.Identifier(settings.schema_name, settings.table_name),
            "sides": sql.Identifier(settings.schema_name, f"berm_v1_{settings.table_name}"),
            "index": sql.Identifier(settings.index_name),
        }

    def run(self, statement: str, *values: object, session: int | None = None) -> list[Row]:
        """`statement` must be safe to repeat. With `session`, it runs in that session or fails."""
        with self.exclusive:
            pauses = iter(_RECONNECT_PAUSES if self.session and session is None else ())
            while True:
                if session is not None and not self.is_open(session):
                    raise failed("use", self.location, "the connection that held the lock was lost")
                try:
                    connection = self._connect()
                    # A raw cursor takes $1 for a value, and so leaves a % in a name alone.
                    query = sql.SQL(statement).format(**self._names)
                    cursor = psycopg.RawCursor(connection).execute(query, values or None, binary=bool(values))
                    return cursor.fetchall() if cursor.description else []
                except (errors.UndefinedTable, errors.InvalidSchemaName):
                    raise NoTable from None
                except psycopg.Error as cause:
                    if self.is_open(self.session) or (pause := next(pauses, None)) is None:
                        raise self._explain(cause) from None
                    time.sleep(pause)

    def rows(self, statement: str, *values: object) -> list[Row]:
        """Like `run`, with a missing table as good as an empty one."""
        try:
            return self.run(statement, *values)
        except NoTable:
            return []

    def is_open(self, session: int) -> bool:
        return session == self.session and self._connection is not None and not self._connection.closed

    def create_states(self) -> None:
        settings = self.settings
        if settings.skip_table_creation:
            raise misconfigured(f'{self.location} does not exist, and "skip_table_creation" is set. Create the table.')
        statements = self._schema_statements()
        if self.run("SELECT to_regclass('public.global_states_id_seq') IS NULL")[0][0]:
            statements.append("CREATE SEQUENCE IF NOT EXISTS public.global_states_id_seq AS bigint")
        statements.append(
            "CREATE TABLE IF NOT EXISTS {states} (id bigint NOT NULL DEFAULT nextval('public.global_states_id_seq') "
            "PRIMARY KEY, name text UNIQUE, data text)"
        )
        if not settings.skip_index_creation:
            statements.append("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {states} (name)")
        self.run("; ".join(statements))

    def create_sides(self) -> None:
        if self.settings.skip_table_creation:
            raise failed("keep a journal beside", self.location, '"skip_table_creation" is set', denied=True)
        columns = "workspace text, name text, data bytea NOT NULL, PRIMARY KEY (workspace, name)"
        self.run("; ".join([*self._schema_statements(), f"CREATE TABLE IF NOT EXISTS {{sides}} ({columns})"]))

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _schema_statements(self) -> list[str]:
        name = self.settings.schema_name
        # IF NOT EXISTS asks for the right to create even when there is nothing to create.
        if self.run("SELECT 1 FROM pg_namespace WHERE nspname = $1", name):
            return [_ONE_CREATOR]
        if self.settings.skip_schema_creation:
            raise misconfigured(f'There is no schema "{name}", and "skip_schema_creation" is set. Create the schema.')
        return [_ONE_CREATOR, "CREATE SCHEMA IF NOT EXISTS {schema}"]

    def _connect(self) -> psycopg.Connection[Row]:
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
            self.session += 1
            self._connection.execute(_SAFE_SESSION)
        return self._connection

    def _explain(self, cause: psycopg.Error) -> BermError:
        # The rest of a server's message may quote the row, and so the state.
        reason = cause.diag.message_primary or str(cause)
        if password := self._parameters.get("password"):
            reason = reason.replace(password, "...")
        return failed("use", self.location, reason, denied=isinstance(cause, errors.InsufficientPrivilege))


def _parameters(conn_str: str, environment: Mapping[str, str]) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(conn_str)
    except psycopg.Error:
        given = None
    # An @ or / that was not escaped leaves part of the password where messages would show it.
    if given is None or any("@" in str(given.get(name, "")) for name in ("host", "port", "dbname")):
        raise misconfigured(
            '"conn_str" is not a connection string. Write postgres://USER:PASSWORD@HOST/DATABASE, with special '
            "characters percent-encoded and only libpq's parameters."
        )
    variables = {option.keyword.decode(): option.envvar.decode() for option in pq.Conninfo.parse(b"") if option.envvar}
    inherited = {name: environment[variable] for name, variable in variables.items() if environment.get(variable)}
    parameters = _DEFAULTS | inherited | given | {"client_encoding": "utf8"}
    # libpq would fall back to plain text, which the peers' driver never does.
    return parameters if "service" in parameters else {"sslmode": "require"} | parameters
