"""A throwaway PostgreSQL server."""

import contextlib
import itertools
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.lab.install import relocate
from tests.lab.servers import LOOPBACK, free_port, serve

USER = "berm"


class Database:
    def __init__(self, lab, port, name):
        self.host, self.port, self.user, self.name = LOOPBACK, port, USER, name
        self.url = f"postgres://{USER}@{LOOPBACK}:{port}/{name}?sslmode=disable"
        self._lab = lab
        self._numbers = itertools.count()

    def sql(self, statement):
        """Run a statement and return its rows as text, with `|` between columns."""
        arguments = [self._lab.program("psql"), "-XAtq", "-c", statement, self.url]
        result = subprocess.run(arguments, env=self._lab.bare_environment(), capture_output=True, text=True)
        if result.returncode:
            raise ConnectionError(result.stderr)
        return result.stdout.strip()

    def new_database(self):
        name = f"{self.name}_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return Database(self._lab, self.port, name)


@contextlib.contextmanager
def run_postgres(lab):
    with tempfile.TemporaryDirectory(prefix="berm-postgres-") as temporary:
        folder = Path(temporary)
        prefix = lab.prefix("postgresql")
        options = {"cwd": folder, "env": lab.bare_environment()}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and nobody else may enter root's cache folder.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            prefix = relocate(prefix, folder / "programs")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [prefix / "bin/initdb", "-D", "data", "-U", USER, "--auth=trust", "--no-sync", "--no-locale", "-EUTF8"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        database = Database(lab, free_port(), "postgres")
        with serve(
            [prefix / "bin/postgres", "-D", "data", "-h", LOOPBACK, "-p", str(database.port), "-k", "", "-F"],
            log=lab.scratch / "postgres.log",
            ready=lambda: database.sql("SELECT 1"),
            stop_signal=signal.SIGQUIT,
            **options,
        ):
            yield database
