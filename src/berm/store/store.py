"""One workspace's state with its lock, journal, history and encryption: the model's `Store`, over any backend.

Every write keeps one order, so that a crash at any point loses nothing: doubts that stay open are journalled anew, the
state is replaced, and only then are the journals that it supersedes dropped.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, error
from berm.model.state import State
from berm.store import history, locking
from berm.store.backends.protocol import DEFAULT_WORKSPACE, Backend, KeepsBackup, LockHeld, LockInfo
from berm.store.comparison import same_content
from berm.store.encryption.cipher import PLAINTEXT, Cipher, is_sealed
from berm.store.errands import Errands
from berm.store.files import Folder, read_file, write_file
from berm.store.journal import Checkpoint, Entry, Journal, Version
from berm.store.replay import replay
from berm.store.sides import Sides
from berm.store.snapshots import Replacer, Snapshot, load, make_snapshot, open_snapshot, resealed
from berm.store.statefile import encode_state

if TYPE_CHECKING:
    from berm.store.recording import Run

CHECKPOINT_SECONDS = 20.0
HISTORY_LIMIT = 20
# Where the state is the only place that outcomes can reach, they reach it this soon.
_STATE_AS_JOURNAL_SECONDS = 1.0


class StateStore:
    def __init__(
        self,
        backend: Backend,
        workspace: str = DEFAULT_WORKSPACE,
        cipher: Cipher = PLAINTEXT,
        *,
        directory: Path,
        history_limit: int = HISTORY_LIMIT,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
    ) -> None:
        """`directory` is the working directory, which gets `errored.tfstate` and what cannot go beside the state."""
        if workspace in (".", "..") or not re.fullmatch(r"[A-Za-z0-9._~$&+=:@-]+", workspace):
            detail = f'"{workspace}" cannot name a workspace. Use letters, digits, dashes, underscores and dots.'
            raise error("Invalid workspace name", detail)
        self._backend = backend
        self._workspace = workspace
        self._cipher = cipher
        self._directory = directory
        self._history_limit = history_limit
        self._checkpoint_seconds = checkpoint_seconds
        self._slot = backend.slot(workspace)
        self._sides = Sides(self._slot, directory)
        self._replacer: Replacer | None = None
        self._leftovers: list[Journal] = []
        self._lock_id: str | None = None
        self._is_backed_up = False
        self._last_added = ""
        self._errands = Errands()
        self._overlaps = self._is_tidying = False
        self._is_listed = False
        """Whether the side objects were listed under this lock, with no history added since."""

    @property
    def location(self) -> str:
        return self._slot.location

    @contextmanager
    def locked(
        self, operation: str, timeout: float = 0, on_wait: Callable[[LockInfo], None] | None = None
    ) -> Iterator[None]:
        """`operation` is for others to see, such as `OperationTypeApply`. Blocks for up to `timeout` seconds."""
        self._lock_id = locking.acquire(self._slot, operation, timeout, on_wait)
        self._is_backed_up = self._is_listed = False
        try:
            yield
        except BaseException:
            with suppress(BermError):
                self._unlock(self._lock_id)
            raise
        self._unlock(self._lock_id)

    def expect_run(self) -> None:
        """From now until the lock is released, overlap round trips, and first the probe with the plan's."""
        self._overlaps = self._lock_id is not None and not isinstance(self._slot.side, Folder)
        if self._overlaps:
            self._sides.probe_early(self._errands)

    def force_unlock(self, lock_id: str) -> None:
        locking.force_unlock(self._slot, lock_id)

    def lock_holder(self) -> LockInfo | None:
        return self._slot.holder()

    def read(self) -> State:
        if self._is_tidying:
            self._errands.finish()
        # Journals first: for a reader with no lock, a run that ends in between then leaves nothing out.
        self._leftovers = Journal.read_all(self._sides, self._cipher)
        self._is_tidying, self._is_listed = False, self._lock_id is not None
        self._replacer = Replacer(self._slot, load(self._slot, self._cipher))
        state = self._replacer.seen.state.copy()
        replay(state, self._replacer.seen.version, self._leftovers)
        return state

    def write(self, state: State) -> None:
        """Also creates the workspace. A state that is protected otherwise than is now asked counts as different."""
        self._settle(state, self._save(state))

    async def begin(self, state: State) -> Run:
        """Stores a copy of `state` first, so that the journal always continues a stored state."""
        import asyncio

        from berm.store.recording import Run

        state = state.copy()
        journal = await asyncio.to_thread(self._start, state)
        beside = self._sides.are_beside_state
        interval = self._checkpoint_seconds if beside else min(self._checkpoint_seconds, _STATE_AS_JOURNAL_SECONDS)
        return Run(state, journal, self, interval, state_is_journal=not beside)

    def pull(self) -> bytes:
        """The state in plaintext, with any journal replayed. Empty if there is none."""
        state = self.read()
        return encode_state(state, self._stored.seen.passengers) if self._stored.exists else b""

    def push(self, data: bytes, force: bool = False, name: str = "The state to push") -> None:
        """Replace the state with a given one, plain or encrypted. Without `force` it must continue the stored one."""
        snapshot = open_snapshot(data, self._cipher.falling_back_to(PLAINTEXT), name)
        pushed = snapshot.state
        try:
            current = self.read()
        except BermError:
            if not force:
                raise
            current = self._read_past_damage()
        if not force and self._stored.exists:
            _check_continues(pushed, current)
        if pushed.lineage == current.lineage:
            still_open = {key: doubt for key, doubt in current.doubts.items() if doubt.address not in pushed.objects}
            pushed.doubts = still_open | pushed.doubts
        self._settle(pushed, self._save(pushed, pushed=snapshot))

    def copy_from(self, source: StateStore) -> None:
        """Become a copy of `source`, with its history and notes. It can be repeated if it is cut short."""
        lineage = self.read().lineage
        # Two places of one name share their folder in `.berm/`, so what is in it may be the source's.
        if lineage != source.read().lineage and (lineage or self.location != source.location):
            # Rolling back what was done to another state would change objects that this one never had.
            history.clear(self._sides)
        self.push(source.pull(), force=True)
        history.copy(source._sides, self._sides, self._cipher)

    def delete_workspace(self, force: bool = False, timeout: float = 0, lock: bool = True) -> None:
        """Takes the lock itself. Without `force`, refuses a workspace that tracks anything."""
        if self._workspace == DEFAULT_WORKSPACE:
            raise error("Cannot delete the default workspace", "Every backend has it.")
        with self.locked("workspace-delete", timeout) if lock else nullcontext():
            state = State() if force else self.read()
            if state.doubts or any(address.mode == "managed" for address in state.objects):
                raise error(
                    "Workspace is not empty",
                    f'The workspace "{self._workspace}" tracks objects that would be left with no state. Destroy them '
                    "first, or pass -force.",
                )
            for side, names in self._sides.named(""):
                side.delete(names)
        self._backend.delete_workspace(self._workspace)

    def reseal(self, cipher: Cipher) -> None:
        """Change to another key, or to none, converting the state, its older copies and its history."""
        self._cipher = cipher.falling_back_to(self._cipher)
        state = self.read()
        history.reseal(self._sides, self._cipher)
        if self._stored.exists:
            self.write(state)
        if isinstance(self._slot, KeepsBackup) and (backup := self._slot.read_backup()):
            self._slot.write_backup(resealed(backup, self._cipher, self._slot.backup_location))
        for path in self._directory.glob("errored*.tfstate"):
            write_file(path, resealed(read_file(path) or b"", self._cipher, path.name))

    def add_history(self, run_id: str, document: bytes) -> None:
        """`run_id` is a `Run.id`, or comes from `journal.new_run_id`. An entry with the same id is replaced."""
        if self._history_limit:
            history.add(self._sides, self._cipher, run_id, document)
        if run_id != self._last_added:
            history.expire(self._sides, self._history_limit, run_id, may_lag=self._is_listed)
            self._last_added, self._is_listed = run_id, False

    def history_ids(self) -> list[str]:
        """Oldest first."""
        return history.ids(self._sides)

    def read_history(self, run_id: str) -> bytes:
        return history.read(self._sides, self._cipher, run_id)

    def read_note(self, name: str) -> bytes | None:
        return history.read_note(self._sides, self._cipher, name)

    def write_note(self, name: str, document: bytes | None) -> None:
        """Durably, and protected like the state. None deletes it. May be called from any thread."""
        self.check_lock()
        history.write_note(self._sides, self._cipher, name, document)

    # What a `Run` calls, from its threads.

    def check_lock(self) -> None:
        if self._lock_id is not None and not self._slot.holds(self._lock_id):
            detail = f"The lock on {self.location} was released or taken by something else, so Berm stopped."
            raise error("State lock lost", detail)

    def checkpoint(self, snapshot: State, journal: Journal, count: int) -> None:
        draft = self._draft(snapshot)
        if draft is None:
            return
        journal.entries.append(Entry(checkpoint=Checkpoint(count, draft.version)))
        journal.flush(durable=True)
        self._commit(draft)
        journal.entries.append(Entry(checkpoint=Checkpoint(count, draft.version, written=True)))
        journal.flush(durable=False)

    def conclude(self, state: State, journal: Journal) -> None:
        try:
            doubts = self._save(state, journal)
        except BermError as failure:
            raise BermError(*failure.diagnostics, self._rescue(state, journal)) from failure
        self._leftovers.append(journal)
        # A journal that stays behind does no harm now, and the next write drops it.
        with suppress(BermError):
            self._settle(state, doubts, may_wait=self._overlaps)

    @property
    def _stored(self) -> Replacer:
        if self._replacer is None:
            self.read()
        assert self._replacer
        return self._replacer

    def _unlock(self, lock_id: str) -> None:
        try:
            self._errands.finish()
        finally:
            self._lock_id, self._is_listed, self._overlaps = None, False, False
            with suppress(LockHeld):
                self._slot.unlock(lock_id)

    def _check_lock_and_state(self) -> bytes:
        """Returns what is stored."""
        if not self._overlaps:
            self.check_lock()
            return self._stored.check_unmoved()
        lock_checked = self._errands.start(self.check_lock)
        try:
            return self._stored.check_unmoved()
        finally:
            lock_checked()

    def _start(self, state: State) -> Journal:
        side = self._sides.writable
        self.write(state)
        # Gets the key now, so that no flush has to.
        self._cipher.seal(b"")
        return Journal(side, self._cipher, self._stored.seen.version)

    def _save(self, state: State, journal: Journal | None = None, pushed: Snapshot | None = None) -> list[Journal]:
        """Store `state`, which holds all of `journal`. Returns the journal of its doubts, if it has any."""
        draft = self._draft(state, pushed)
        if draft is None and not (journal or self._leftovers or state.doubts):
            return []
        if state.doubts:
            self.check_lock()
        if draft and journal and journal.entries:
            journal.entries.append(Entry(checkpoint=Checkpoint(len(journal.entries), draft.version)))
            with suppress(BermError):
                journal.flush(durable=True)
        kept = []
        if state.doubts:
            kept.append(Journal(self._sides.writable, self._cipher, (draft or self._stored.seen).version))
            kept[0].entries += map(Entry, state.doubts.values())
            kept[0].flush(durable=True)
        if draft:
            self._commit(draft)
        elif journal or self._leftovers:
            self._check_lock_and_state()
        return kept

    def _settle(self, state: State, doubts: list[Journal], may_wait: bool = False) -> None:
        version = self._stored.seen.version
        state.lineage, state.serial = version.lineage, version.serial
        superseded, self._leftovers = self._leftovers, doubts

        def drop() -> None:
            for journal in superseded:
                journal.drop()

        if may_wait:
            self._is_tidying = True
            self._errands.start(drop)
        else:
            drop()

    def _draft(self, state: State, pushed: Snapshot | None = None) -> Snapshot | None:
        """What to store for `state`, or None if that is stored already. A state that is `pushed` keeps its stamp."""
        seen = self._stored.seen
        state = state.copy()
        if state.doubts and self._sides.are_beside_state:
            state.doubts = {}
        lineage = (pushed and state.lineage) or seen.version.lineage or state.lineage or locking.new_uuid()
        serial = state.serial if pushed else 0
        passengers = (pushed or seen).passengers
        is_alike = self._stored.exists and seen.is_current and passengers == seen.passengers
        is_stored = is_alike and lineage == seen.version.lineage and serial <= seen.version.serial
        if is_stored and self._stored.is_certain and same_content(state, seen.state):
            return None
        state.lineage, state.serial = lineage, max(serial, self._stored.next_serial)
        return make_snapshot(state, self._cipher, passengers)

    def _commit(self, draft: Snapshot) -> None:
        seen = self._stored.seen
        data = self._check_lock_and_state()
        if not seen.is_current:
            # Once the state has the new key, nothing shows any more that the old one is needed.
            history.reseal(self._sides, self._cipher)
        if self._stored.exists and not self._is_backed_up and isinstance(self._slot, KeepsBackup):
            self._slot.write_backup(data if seen.is_current else resealed(data, self._cipher, self.location))
        self._is_backed_up = True
        del data
        self._stored.replace(draft)

    def _read_past_damage(self) -> State:
        """Prepare to overwrite a state or journal that cannot be read, unless all that is missing is the key."""
        data = self._slot.read() or b""
        if is_sealed(data):
            self._cipher.open(data, self.location)
        self._leftovers = Journal.read_all(self._sides, None)
        try:
            seen = open_snapshot(data, self._cipher, self.location)
        except BermError:
            seen = Snapshot(State(), Version(), data)
            # The backup is worth more than what would replace it.
            self._is_backed_up = True
        self._replacer = Replacer(self._slot, seen)
        return seen.state

    def _rescue(self, state: State, journal: Journal) -> Diagnostic:
        """Keep a run's results after the state could not be written."""
        import tempfile

        # Whoever took the lock may have dropped the journal, and a failed flush leaves it short.
        copy = Journal(journal.side, self._cipher, journal.base)
        copy.entries += journal.entries
        try:
            copy.flush(durable=True)
            advice = "The journal has every change, and the next command takes them up by itself."
        except BermError:
            advice = "The journal names each change that was started, but may lack results."
        stamped = replace(state, lineage=journal.base.lineage, serial=self._stored.next_serial)
        data = make_snapshot(stamped, self._cipher, self._stored.seen.passengers).data
        own_name = f"errored.{journal.run}.tfstate"
        usual = self._directory / "errored.tfstate"
        for path in (self._directory / own_name if usual.exists() else usual, None):
            with suppress(BermError, OSError):
                path = path or Path(tempfile.gettempdir(), own_name)
                write_file(path, data)
                advice += f" The state was saved as {path}, which `berm state push` accepts."
                break
        return Diagnostic("Failed to save state", f"{self.location} does not hold this run's results. {advice}")


def _check_continues(pushed: State, current: State) -> None:
    if pushed.lineage != current.lineage:
        problem = f"has the lineage {pushed.lineage}, and the stored one {current.lineage}: they are unrelated"
    elif pushed.serial < current.serial:
        problem = f"has serial {pushed.serial}, and the stored one is newer, with serial {current.serial}"
    elif pushed.serial == current.serial and not same_content(pushed, current):
        problem = f"differs from the stored one but has the same serial, {current.serial}"
    else:
        return
    raise error("Failed to write state", f"The state to push {problem}. Pass -force to overwrite it all the same.")
