"""A directory's state: finding its backend and keys, holding its lock, and reading other configurations' outputs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, reduce
from typing import TYPE_CHECKING

from msgspec.structs import replace

from berm.diagnostics import BermError, error
from berm.install.hosts import known_as
from berm.model.addresses import ProviderSource
from berm.model.events import Notice
from berm.model.state import State
from berm.store.backends.protocol import Backend, LockInfo
from berm.store.backends.table import open_backend
from berm.store.encryption.cipher import PLAINTEXT, Cipher
from berm.store.encryption.configuration import Encryption, configure_encryption
from berm.store.snapshots import open_snapshot
from berm.store.store import StateStore
from berm.values.core import Value
from berm.values.json_codec import parse_json, to_json
from berm.workspace.backend_settings import BackendSettings, in_use
from berm.workspace.directory import Directory
from berm.workspace.state_files import NO_BACKUP, ChosenFiles

if TYPE_CHECKING:
    from berm.model.runs import Applied


class Storage:
    def __init__(self, directory: Directory, settings: BackendSettings | None = None) -> None:
        """Without `settings`, the backend is the one that `init` set up."""
        self.directory = directory
        self._settings = settings
        self._connections = ExitStack()
        self._is_locked = False

    def close(self) -> None:
        self._connections.close()

    @cached_property
    def settings(self) -> BackendSettings:
        return self._settings or in_use(self.directory)

    @cached_property
    def encryption(self) -> Encryption:
        return self.configure_encryption()

    def configure_encryption(self) -> Encryption:
        directory = self.directory
        return configure_encryption(
            directory.state_module.encryption,
            evaluate=lambda expression: directory.evaluate_early(expression),  # Getting it loads the root module.
            environment=directory.environment,
            directory=directory.home,
        )

    def read_state_file(self, data: bytes, name: str) -> State:
        """A state from elsewhere, plain or encrypted."""
        return open_snapshot(data, self.encryption.state.falling_back_to(PLAINTEXT), name).state

    @cached_property
    def backend(self) -> Backend:
        directory, options = self.directory, self.directory.options
        backend = self._connections.enter_context(closing(self._connect(self.settings)))
        is_local = self.settings.type == "local"
        backup = options.backup_path if is_local or options.backup_path != NO_BACKUP else ""
        if not (options.state_path or options.state_out_path or backup):
            return backend
        if not is_local:
            detail = f'-state, -state-out and -backup name local files, but the backend is "{self.settings.type}".'
            raise error("Option needs local state", f"{detail} Remove the option.")
        source = options.state_path or backend.slot(directory.workspace_name).location
        return ChosenFiles(directory.root, source, options.state_out_path, backup)

    @cached_property
    def store(self) -> StateStore:
        """Of the selected workspace."""
        return self.store_of(self.directory.workspace_name)

    def store_of(self, workspace: str, backend: Backend | None = None, cipher: Cipher | None = None) -> StateStore:
        return StateStore(
            backend or self.backend,
            workspace,
            cipher or self.encryption.state,
            directory=self.directory.home,
            history_limit=self.directory.settings.history,
        )

    @property
    def identity(self) -> str:
        """Tells this state from any other, wherever the directory has been copied to."""
        return f"{self.settings.type}:{self.directory.shown(self.store.location)}"

    @contextmanager
    def locked(self, operation: str) -> Iterator[None]:
        """Hold the selected workspace's lock. Blocks may nest."""
        if self._is_locked:
            yield
            return
        with self.lock(self.store, operation):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    @contextmanager
    def applying(self) -> Iterator[Callable[[Applied], Applied]]:
        """Hold the lock. A result passed to the yielded function is not hidden by a failure to unlock, but gains it."""
        results: list[Applied] = []

        def reported(applied: Applied) -> Applied:
            results.append(applied)
            return applied

        with ExitStack() as held:
            held.enter_context(self.locked("OperationTypeApply"))
            self.store.expect_run()
            yield reported
            try:
                held.close()
            except BermError as failure:
                if not results:
                    raise
                results[0].diagnostics += failure.diagnostics

    @contextmanager
    def lock(self, store: StateStore, operation: str) -> Iterator[None]:
        options = self.directory.options
        with ExitStack() as held:
            if options.lock:
                held.enter_context(store.locked(operation, options.lock_timeout, self._announce_wait))
            yield

    def finish_writing(self) -> None:
        if isinstance(self.backend, ChosenFiles):
            self.backend.fill_destination()

    def remote_outputs(self, backend_type: str, config: Value, workspace: str) -> Mapping[str, Value]:
        """For `terraform_remote_state`. Its provider does not know the block's name, so every block's key is tried."""
        keys = self.encryption
        cipher = reduce(Cipher.falling_back_to, keys.named_remote_states.values(), keys.other_remote_states)
        with closing(self._connect(BackendSettings(backend_type, parse_json(to_json(config))))) as backend:
            store = self.store_of(workspace, backend, cipher)
            state = store.read()
        if not state.lineage and not state.outputs:
            detail = f'There is no state for the workspace "{workspace}" at {store.location}. Apply it first.'
            raise error("Unable to find remote state", detail)
        return {name: output.value for name, output in state.outputs.items()}

    def _connect(self, settings: BackendSettings) -> Backend:
        directory = self.directory
        folder = directory.home if settings.type == "local" else directory.root
        return open_backend(settings.type, settings.config, directory=folder, environment=directory.environment)

    def _announce_wait(self, holder: LockInfo) -> None:
        interface = self.directory.interface
        with interface.running:
            interface.listener(Notice(f"Waiting for the state lock, which {holder.who or 'another run'} holds..."))


def state_providers(state: State) -> set[ProviderSource]:
    objects = [*state.objects.values(), *(doubt.planned or doubt.before for doubt in state.doubts.values())]
    return {address.source for address in {stored.provider for stored in objects if stored}}


def rename_providers(state: State, known: Container[ProviderSource]) -> State:
    """Give the providers of a state that was written under the other public registry their names in `known`."""
    renamed = {source: name for source in state_providers(state) if (name := known_as(source, known)) != source}
    if renamed:
        for address, stored in state.objects.items():
            if name := renamed.get(stored.provider.source):  # type: ignore[assignment]
                state.objects[address] = replace(stored, provider=replace(stored.provider, source=name))
    return state
