"""The named workspaces of a backend, and which of them a directory has selected."""

from __future__ import annotations

from collections.abc import Callable

from berm.diagnostics import did_you_mean, error
from berm.install.files import explaining, write_atomically
from berm.model.state import State
from berm.workspace.storage import Storage


class Names:
    def __init__(self, storage: Storage, on_select: Callable[[], None]) -> None:
        self._storage = storage
        self._directory = storage.directory
        self._on_select = on_select

    @property
    def selected(self) -> str:
        return self._directory.workspace_name

    @property
    def is_overridden(self) -> bool:
        return bool(self._directory.environment.get("TF_WORKSPACE"))

    def list(self) -> list[str]:
        return self._storage.backend.workspaces()

    def create(self, name: str, state: bytes | None = None) -> None:
        """And select it."""
        self._check_not_overridden(name)
        store = self._storage.store_of(name)
        if name in self.list():
            raise error("Workspace already exists", f'Workspace "{name}" already exists. Select it instead.')
        if state is not None:
            # A refusal under the lock would leave an empty workspace behind.
            self._storage.read_state_file(state, "The given state")
        with self._storage.lock(store, "workspace-new"):
            if state is not None:
                store.push(state, name="The given state")
            elif not store.read().lineage:
                store.write(State())
        self._record(name)

    def select(self, name: str) -> None:
        self._check_not_overridden(name)
        self._check_exists(name, f' Create it with "berm workspace new {name}".')
        self._record(name)

    def delete(self, name: str, *, force: bool = False) -> None:
        self._check_exists(name, "")
        if name == self.selected:
            raise error("Workspace is in use", f'"{name}" is the selected workspace. Select another one first.')
        options = self._directory.options
        self._storage.store_of(name).delete_workspace(force, options.lock_timeout, options.lock)

    def _check_exists(self, name: str, advice: str) -> None:
        if name not in (names := self.list()):
            raise error("No such workspace", f'Workspace "{name}" doesn\'t exist.{did_you_mean(name, names) or advice}')

    def _check_not_overridden(self, name: str) -> None:
        if self.is_overridden and name != self.selected:
            detail = f'TF_WORKSPACE selects "{self.selected}", whatever is chosen here. Change or unset it.'
            raise error("The selected workspace is overridden", detail)

    def _record(self, name: str) -> None:
        with explaining("Failed to select the workspace"):
            self._directory.data.mkdir(parents=True, exist_ok=True)
            write_atomically(self._directory.selection_file, name.encode())
        self._on_select()
