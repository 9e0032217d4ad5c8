import pytest

from berm.store.store import StateStore
from tests.store.backends.places import failure, lock_briefly
from tests.store.memory import apply, create, creating, ids, store_things


def test_names_are_quoted(pg):
    names = {"schema_name": 'My "schema"; %s', "table_name": "{states} $1", "index_name": "select"}
    apply(pg.store(**names), lambda run: create(run, "a"))
    assert ids(pg.store(**names).read()) == {"a": "a"}
    assert pg.server.sql('SELECT name FROM "My ""schema""; %s"."{states} $1"') == "default"


def test_reading_creates_nothing(pg):
    assert pg.store().pull() == b""
    assert pg.server.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'terraform_remote_state'") == "0"
    assert "skip_table_creation" in failure(lock_briefly, pg.store(skip_table_creation=True))
    assert "skip_schema_creation" in failure(lock_briefly, pg.store(env={"PG_SKIP_SCHEMA_CREATION": "T"}))


def test_libpq_variables_work_and_tls_is_required_by_default(pg):
    server = pg.server
    env = {"PGHOST": server.host, "PGPORT": str(server.port), "PGUSER": server.user, "PGDATABASE": server.name}
    assert "SSL was required" in failure(pg.store(env=env, conn_str=None).read)
    store_things(pg.store(env=env | {"PGSSLMODE": "disable"}, conn_str=None), a="1")
    assert ids(pg.store().read()) == {"a": "1"}


def test_a_role_with_only_the_table_of_states_loses_no_open_create(pg):
    store_things(pg.store(), a="1")
    role = f"narrow_{pg.server.name}"
    pg.server.sql(
        f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA terraform_remote_state TO {role}; "
        f"GRANT ALL ON terraform_remote_state.states TO {role}"
    )
    apply(pg.store(conn_str=f"{pg.server.url}&user={role}"), lambda run: run.intend(creating("b")), finish=False)
    assert list(pg.store().read().doubts) == ["create-b"]


def test_two_stores_on_one_connection_exclude_each_other(pg):
    backend = pg.backend()
    with StateStore(backend, directory=pg.folder).locked("first"):
        assert "is locked" in failure(lock_briefly, StateStore(backend, directory=pg.folder))


@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_a_crash_before_the_first_write_does_not_stop_a_peer(pg, name, request):
    with pg.locking_process() as process:
        process.kill()
    peer = pg.configure(request.getfixturevalue(name), 'resource "terraform_data" "a" {}')
    peer.init()
    peer.apply("-lock-timeout=30s")
    assert list(ids(pg.store().read())) == ["a"]


def test_the_servers_defaults_cost_neither_the_lock_nor_a_write(pg):
    for setting in ("idle_session_timeout = '1h'", "synchronous_commit = off"):
        pg.server.sql(f"ALTER DATABASE {pg.server.name} SET {setting}")
    query = "SELECT current_setting('idle_session_timeout'), current_setting('synchronous_commit')"
    assert pg.backend()._database.run(query) == [("0", "on")]
