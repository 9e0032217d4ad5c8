"""One run's journal: how its records are written as side objects, and read back (docs/formats.md)."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import groupby
from sys import intern
from threading import Lock

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from berm.model.state import Intent, Outcome
from berm.store.backends.protocol import Side
from berm.store.encryption.cipher import PLAINTEXT, Cipher
from berm.store.files import Folder
from berm.store.frames import damaged, frame, payloads
from berm.store.sides import Sides

_PREFIX = "journal/"
_PARALLEL_READS = 16


class Version(Struct, frozen=True):
    """One stored state, exactly. Another tool can write the same lineage and serial, but not the same checksum."""

    lineage: str = ""
    serial: int = 0
    checksum: int = 0


class Checkpoint(Struct, frozen=True):
    """Says that `version` holds the first `count` entries. Journalled before that state is written, and after."""

    count: int
    version: Version
    written: bool = False


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    """Has exactly one field."""

    intent: Intent | None = None
    outcome: Outcome | None = None
    checkpoint: Checkpoint | None = None


class _Batch(Struct, gc=False):
    run: str
    base: Version
    start: int
    entries: list[Entry]


def new_run_id() -> str:
    """The time in UTC, to the microsecond, so that ids sort by age."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{microseconds:06}"


class Journal:
    """Entries may be added, and flushed, from any thread."""

    def __init__(self, side: Side, cipher: Cipher, base: Version, run: str = "") -> None:
        self.side = side
        self.base = base
        self.run = run or new_run_id()
        self.name = f"The journal {self.run}"
        self.entries: list[Entry] = []
        self._cipher = cipher
        self._segments: list[str] = []
        self._flushed = 0
        self._attempted = False
        self._flushing = Lock()

    @classmethod
    def read_all(cls, sides: Sides, cipher: Cipher | None) -> list[Journal]:
        """Oldest first. With no `cipher` their entries are not read, and they can only be dropped."""
        journals = []
        for side, names in sides.named(_PREFIX):
            for run, segments in groupby(names, lambda name: name.split("/")[1]):
                journal = cls(side, cipher or PLAINTEXT, Version(), run)
                journal.name = f"The journal {run} {sides.describe(side)}"
                journal._segments = list(segments)
                if cipher:
                    journal._load()
                journals.append(journal)
        return sorted(journals, key=lambda journal: journal.run)

    def flush(self, durable: bool) -> None:
        """Write the entries added since the last flush that succeeded."""
        with self._flushing:
            entries = self.entries[self._flushed :]
            data = b""
            if entries:
                batch = _Batch(self.run, self.base, self._flushed, entries)
                data = frame(self._cipher.seal(msgspec.msgpack.encode(batch)))
            if self._segments and isinstance(self.side, Folder):
                self.side.append(self._segments[0], data, durable)
            elif data:
                name = self._segment_name(len(self._segments))
                self._attempted = True
                self.side.put(name, data)
                self._segments.append(name)
                self._attempted = False
            self._flushed += len(entries)

    def drop(self) -> None:
        # A put that reported failure may have arrived all the same.
        names = self._segments + [self._segment_name(len(self._segments))] * self._attempted
        # Without its first segment a journal no longer counts, so a crash among the other deletes does no harm.
        for part in (names[:1], names[1:]):
            if part:
                self.side.delete(part)

    def _segment_name(self, number: int) -> str:
        return f"{_PREFIX}{self.run}/{number:08}"

    def _load(self) -> None:
        name = self.name
        if self._segments[0] != self._segment_name(0):
            return
        contents = _get_all(self.side, self._segments)
        if None in contents and self.side.get(self._segments[0]) is None:
            # Its run finished while a command that takes no lock was reading.
            return
        for content in contents:
            for payload in payloads(content or b"", name):
                try:
                    batch = msgspec.msgpack.decode(self._cipher.open(payload, name), type=_Batch)
                except msgspec.DecodeError:
                    raise damaged(name) from None
                if batch.run != self.run or batch.start > len(self.entries):
                    raise damaged(name)
                self.base = batch.base
                _share_dependencies(batch.entries)
                self.entries[batch.start :] = batch.entries


def _share_dependencies(entries: list[Entry]) -> None:
    """As in a state that was read, the objects of a long chain then hold one copy of each name."""
    for entry in entries:
        objects = [stored for _, stored in entry.outcome.writes] if entry.outcome else []
        for stored in (entry.intent.before, entry.intent.planned) if entry.intent else objects:
            if stored and stored.dependencies:
                force_setattr(stored, "dependencies", tuple(map(intern, stored.dependencies)))


def _get_all(side: Side, names: Sequence[str]) -> list[bytes | None]:
    if len(names) == 1:
        return [side.get(names[0])]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        return list(pool.map(side.get, names))
