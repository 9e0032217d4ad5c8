"""The example's plans against a real PostgreSQL, killed while each waits for a locked table."""

import os
import shutil
from pathlib import Path

import psycopg

from tests.runbook.writing import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples/postgres-backup"
ROWS = "SELECT count(*), sum(id), max(name) FROM orders"


def kill_at_the_lock(berm, postgres, mode, *words):
    with psycopg.connect(postgres.url) as blocker:
        blocker.execute(f"LOCK TABLE orders IN {mode} MODE")
        with berm.start("run", *words, "-auto-approve") as process:
            wait_for(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'orders'::regclass"))
            process.kill()


def test_backup_and_restore_move_rows_and_resume_after_kill(berm, lab, postgres):
    shutil.copytree(EXAMPLE, berm.directory, dirs_exist_ok=True)
    berm.env |= {"TF_VAR_database": postgres.url, "PATH": f"{lab.program('psql').parent}{os.pathsep}{berm.env['PATH']}"}
    backups = berm.directory / "backups"
    postgres.sql("CREATE TABLE orders AS SELECT id, 'née ' || id AS name FROM generate_series(1, 1000) id")

    kill_at_the_lock(berm, postgres, "ACCESS EXCLUSIVE", "backup")
    assert list(backups.glob("*.dump")) == []
    resumed = berm("run", "backup", "-auto-approve").stdout
    assert "name/name: Running" not in resumed
    [backup] = backups.iterdir()

    postgres.sql("DELETE FROM orders WHERE id > 10")
    kill_at_the_lock(berm, postgres, "ACCESS SHARE", "restore", f"-var=file={backup}")
    [safety] = set(backups.iterdir()) - {backup}
    resumed = berm("run", "restore", "-auto-approve", f"-var=file={backup}").stdout
    assert [line.partition(":")[0] for line in resumed.splitlines() if line.endswith("Running...")] == [
        "restore/restore/load/load",
        "restore/restore/analyze/analyze",
    ]
    assert postgres.sql(ROWS) == "1000|500500|née 999"
    assert set(backups.iterdir()) == {backup, safety}

    berm("run", "restore", "-auto-approve", f"-var=file={safety}")
    assert postgres.sql(ROWS) == "10|55|née 9"
