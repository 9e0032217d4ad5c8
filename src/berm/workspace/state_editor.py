"""Changes to the stored state outside an apply, each made whole and under the lock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from berm.diagnostics import Diagnostic, error
from berm.model.addresses import Address, ProviderSource, Target
from berm.model.state import State
from berm.workspace import surgery
from berm.workspace.state_files import ChosenFiles
from berm.workspace.storage import Storage


class StateEditor:
    def __init__(self, storage: Storage, on_new_keys: Callable[[], None]) -> None:
        self._storage = storage
        self._on_new_keys = on_new_keys

    @contextmanager
    def editing(self, operation: str, dry_run: bool = False) -> Iterator[State]:
        """The state, which is written back if the block ends without an error."""
        with self._storage.locked(operation):
            state = self._storage.store.read()
            yield state
            if not dry_run and state.lineage:
                self._storage.store.write(state)
                self._storage.finish_writing()

    def remove(self, targets: Sequence[Target], *, dry_run: bool = False) -> list[Address]:
        """Forget objects without deleting them."""
        if not targets:
            raise error("Nothing to remove", "Name at least one resource or module.")
        with self.editing("state-rm", dry_run) as state:
            return surgery.remove(state, targets)

    def move(
        self, source: Target, destination: Target, *, dry_run: bool = False, into_file: str = "", backup: str = ""
    ) -> dict[Address, Address]:
        """With `into_file`, the objects go to that state file, whose earlier content is kept in `backup`."""
        storage, directory = self._storage, self._storage.directory
        with self.editing("state-mv", dry_run) as state:
            path = (directory.root / into_file).resolve()
            if not into_file or path == (directory.root / storage.store.location).resolve():
                return surgery.move(state, source, destination, state)
            other = storage.store_of(directory.workspace_name, ChosenFiles(directory.root, into_file, backup=backup))
            with storage.lock(other, "state-mv"):
                into = other.read()
                moves = surgery.move(state, source, destination, into)
                if not dry_run:
                    # First, so that a failure leaves the objects in both states and not in neither.
                    other.write(into)
            return moves

    def taint(self, address: Address, *, tainted: bool = True, allow_missing: bool = False) -> bool:
        """False if the object is missing and that is allowed."""
        with self.editing("taint" if tainted else "untaint") as state:
            if allow_missing and address not in state.objects:
                return False
            surgery.set_tainted(state, address, tainted)
            return True

    def replace_provider(
        self, old: ProviderSource, new: ProviderSource, approve: Callable[[list[Address]], bool] = lambda _: True
    ) -> list[Address]:
        with self.editing("state-replace-provider") as state:
            addresses = surgery.using_provider(state, old)
            if addresses and not approve(addresses):
                raise error("Cancelled replacing providers", "Nothing was changed.")
            surgery.set_provider(state, addresses, new)
            return addresses

    def pull(self) -> bytes:
        """In plaintext. Empty if there is no state."""
        return self._storage.store.pull()

    def push(self, data: bytes, *, force: bool = False, name: str = "The state to push") -> None:
        with self._storage.locked("state-push"):
            self._storage.store.push(data, force, name)

    def encrypt(self) -> str | None:
        """Every workspace, making a key if there is none. Returns the text to back up, if the key is Berm's own."""
        from berm.store.encryption.conversion import encrypt_state

        storage, directory = self._storage, self._storage.directory
        timeout = directory.options.lock_timeout
        try:
            return encrypt_state(
                storage.backend, storage.configure_encryption, directory=directory.root, timeout=timeout
            )
        finally:
            self._on_new_keys()

    def decrypt(self) -> list[Diagnostic]:
        """Every workspace. Returns the warnings."""
        from berm.store.encryption.conversion import decrypt_state

        storage, directory = self._storage, self._storage.directory
        timeout = directory.options.lock_timeout
        try:
            return decrypt_state(storage.backend, storage.encryption, directory=directory.root, timeout=timeout)
        finally:
            self._on_new_keys()

    def force_unlock(self, lock_id: str) -> None:
        self._storage.store.force_unlock(lock_id)
