"""A configured, empty backend on one of the lab's servers, which tests open as many colleagues would."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from berm.diagnostics import BermError
from berm.store.backends.table import open_backend
from berm.store.store import StateStore

_HOLD_THE_LOCK = """
import json, pathlib, sys
from berm.store.backends.table import open_backend
from berm.store.store import StateStore

kind, settings, env = json.loads(sys.argv[1])
here = pathlib.Path.cwd()
with StateStore(open_backend(kind, settings, directory=here, environment=env), directory=here).locked("held"):
    print("locked", flush=True)
    sys.stdin.read()
"""


class Place:
    def __init__(self, type, settings, env, folder, server=None):
        self.type, self.settings, self.env, self.folder, self.server = type, settings, env, folder, server
        self._opened = []

    def backend(self, env=None, **settings):
        environment = self.env | (env or {})
        self._opened.append(
            open_backend(self.type, self.settings | settings, directory=self.folder, environment=environment)
        )
        return self._opened[-1]

    def store(self, workspace="default", env=None, **settings):
        """With a connection and a working directory of its own."""
        directory = Path(tempfile.mkdtemp(dir=self.folder))
        return StateStore(self.backend(env, **settings), workspace, directory=directory)

    def locking_process(self):
        arguments = [sys.executable, "-c", _HOLD_THE_LOCK, json.dumps([self.type, self.settings, self.env])]
        process = subprocess.Popen(arguments, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"locked\n"
        return process

    def configure(self, command, resources=None, **settings):
        """Give a peer, or Berm's own command, a directory that uses this backend."""
        command = command.at(command.name)
        command.env |= self.env
        blocks = {"terraform": {"backend": {self.type: self.settings | settings}}}
        command.write({"backend.tf.json": json.dumps(blocks), "main.tf": resources or ""})
        return command

    def close(self):
        for backend in self._opened:
            backend.close()


def failure(action, *arguments, **options):
    """The message of the `BermError` that the call must raise."""
    with pytest.raises(BermError) as raised:
        action(*arguments, **options)
    return str(raised.value)


def lock_briefly(store, timeout=0):
    with store.locked("brief", timeout):
        pass
