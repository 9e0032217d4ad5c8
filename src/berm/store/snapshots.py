"""The stored state itself: reading it, knowing which version was last seen, and replacing only that version."""

from __future__ import annotations

from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, error
from berm.model.state import State
from berm.store.backends.protocol import KeepsBackup, Slot
from berm.store.encryption.cipher import PLAINTEXT, Cipher
from berm.store.journal import Version
from berm.store.passengers import Passengers
from berm.store.statefile import Stamp, decode_state, encode_state, read_stamp


class Snapshot(Struct, frozen=True):
    """A state as it is stored, with no journal replayed. Nothing changes `state`."""

    state: State
    version: Version = Version()
    data: bytes = b""
    """The stored bytes. Empty if there are none."""
    is_current: bool = True
    """False if it is protected otherwise than the configuration now asks."""
    passengers: Passengers = field(default_factory=Passengers)


def open_snapshot(data: bytes, cipher: Cipher, name: str) -> Snapshot:
    opened = cipher.unseal(data, name)
    passengers = Passengers()
    state = decode_state(opened.data, name, passengers)
    if opened.data is not data and read_stamp(data) not in (Stamp(), Stamp(state.lineage, state.serial)):
        detail = f"The serial or lineage of {name} differs from the one in its encrypted part. Restore an earlier copy."
        raise error("Decryption failed", detail)
    return Snapshot(
        state, Version(state.lineage, state.serial, crc32(opened.data)), data, opened.is_current, passengers
    )


def make_snapshot(state: State, cipher: Cipher, passengers: Passengers | None = None) -> Snapshot:
    passengers = passengers or Passengers()
    document = encode_state(state, passengers)
    data = cipher.seal(document, Stamp(state.lineage, state.serial))
    return Snapshot(state, Version(state.lineage, state.serial, crc32(document)), data, True, passengers)


def resealed(data: bytes, cipher: Cipher, name: str) -> bytes:
    """A copy of a state, protected as `cipher` now would. One that it cannot read is returned as it is."""
    try:
        opened = cipher.falling_back_to(PLAINTEXT).unseal(data, name)
    except BermError:
        return data
    return data if opened.is_current else cipher.seal(opened.data, read_stamp(opened.data))


def load(slot: Slot, cipher: Cipher) -> Snapshot:
    data = slot.read()
    if data is None:
        return Snapshot(State())
    if not data or data.isspace():
        if backup := _good_backup(slot):
            raise error(
                "Empty state file",
                f"{slot.location} is empty, but {backup} holds a state, so a write was probably cut short. Copy the "
                "backup over the empty file. To start again with no resources, delete the empty file instead.",
            )
        return Snapshot(State())
    try:
        return open_snapshot(data, cipher, slot.location)
    except BermError as failure:
        first = failure.diagnostics[0]
        if first.summary == "Invalid state file" and (backup := _good_backup(slot)):
            raise BermError(Diagnostic(first.summary, f"{first.detail} There is one in {backup}.")) from None
        raise


class Replacer:
    """Writes states over the one that was last seen, and over no other."""

    def __init__(self, slot: Slot, seen: Snapshot) -> None:
        self._slot = slot
        self._unconfirmed: set[int] = set()
        self._see(seen, crc32(seen.data))

    @property
    def is_certain(self) -> bool:
        """False after a write that reported failure, since it may have arrived all the same."""
        return not self._unconfirmed

    @property
    def next_serial(self) -> int:
        return self.seen.version.serial + len(self._unconfirmed) + 1

    def check_unmoved(self) -> bytes:
        """Guards the backends that have no lock, and runs under -lock=false. Returns what is stored."""
        data = self._slot.read() or b""
        if crc32(data) in (self._checksum, *self._unconfirmed):
            return data
        # A server may lay the JSON out anew, so only the stamp tells.
        stamp = read_stamp(data) if data.strip() else Stamp()
        if stamp != Stamp(self.seen.version.lineage, self.seen.version.serial):
            detail = f"Something else has written {self._slot.location} since Berm read it, so Berm left it as it is."
            raise error("State changed during the command", detail)
        return data

    def replace(self, snapshot: Snapshot) -> None:
        self._unconfirmed.add(checksum := crc32(snapshot.data))
        self._slot.write(snapshot.data)
        self._unconfirmed.clear()
        self._see(snapshot, checksum)

    def _see(self, snapshot: Snapshot, checksum: int) -> None:
        self.seen: Snapshot = replace(snapshot, data=b"")
        """Without its bytes, which can be hundreds of megabytes."""
        self.exists = bool(snapshot.data)
        self._checksum = checksum


def _good_backup(slot: Slot) -> str:
    if isinstance(slot, KeepsBackup) and read_stamp(slot.read_backup() or b"") not in (None, Stamp()):
        return slot.backup_location
    return ""
