"""The documents of the last applies, kept with the journal and protected like the state. Their content is opaque."""

from __future__ import annotations

import re

from berm.diagnostics import BermError, error
from berm.store.backends.protocol import Side
from berm.store.encryption.cipher import PLAINTEXT, Cipher
from berm.store.frames import damaged, frame, payloads
from berm.store.sides import Sides

_PREFIX = "history/"
_NOTES = "notes/"


def add(sides: Sides, cipher: Cipher, run_id: str, document: bytes) -> None:
    if not re.fullmatch(r"[a-z0-9-]{1,80}", run_id):
        raise ValueError(f"{run_id!r} cannot be a run id")
    sides.writable.put(_PREFIX + run_id, frame(cipher.seal(document)))


def expire(sides: Sides, limit: int, added: str, may_lag: bool) -> None:
    """Keep the newest `limit` entries. With `may_lag`, nothing but `added` has come since the last listing."""
    places = list(sides.named(_PREFIX, may_lag))
    kept = sorted({_PREFIX + added, *(name for _, names in places for name in names)}, reverse=True)[:limit]
    for side, names in places:
        if side is sides.writable and (expired := [name for name in names if name not in kept]):
            side.delete(expired)


def ids(sides: Sides) -> list[str]:
    return sorted({name.removeprefix(_PREFIX) for _, names in sides.named(_PREFIX) for name in names})


def read(sides: Sides, cipher: Cipher, run_id: str) -> bytes:
    name = _PREFIX + run_id
    for side, names in sides.named(_PREFIX):
        if name in names:
            return cipher.open(*_sealed(sides, side, name))
    raise error("No such apply", f'The history has no apply "{run_id}". `berm history` lists those that it has.')


def read_note(sides: Sides, cipher: Cipher, name: str) -> bytes | None:
    """A note is a document that is replaced as things go on, such as the progress of a day-2 plan."""
    for side, names in sides.named(_NOTES):
        if _NOTES + name in names:
            return cipher.open(*_sealed(sides, side, _NOTES + name))
    return None


def write_note(sides: Sides, cipher: Cipher, name: str, document: bytes | None) -> None:
    if document is None:
        sides.writable.delete([_NOTES + name])
    else:
        sides.writable.put(_NOTES + name, frame(cipher.seal(document)))


def reseal(sides: Sides, cipher: Cipher) -> None:
    """Protect every document as `cipher` now would. One that it cannot read is left as it is."""
    for side, names in _documents(sides):
        for name in names:
            sealed, shown = _sealed(sides, side, name)
            if (current := _resealed(sealed, shown, cipher)) is not sealed:
                side.put(name, frame(current))


def copy(source: Sides, destination: Sides, cipher: Cipher) -> None:
    """Where a document is in two places, the one that a reader would find is written last."""
    for side, names in reversed(_documents(source)):
        for name in names:
            destination.writable.put(name, frame(_resealed(*_sealed(source, side, name), cipher)))


def clear(sides: Sides) -> None:
    for side, names in _documents(sides):
        side.delete(names)


def _documents(sides: Sides) -> list[tuple[Side, list[str]]]:
    return list(sides.named((_PREFIX, _NOTES)))


def _resealed(sealed: bytes, shown: str, cipher: Cipher) -> bytes:
    try:
        opened = cipher.falling_back_to(PLAINTEXT).unseal(sealed, shown)
    except BermError:
        return sealed
    return sealed if opened.is_current else cipher.seal(opened.data)


def _sealed(sides: Sides, side: Side, name: str) -> tuple[bytes, str]:
    """The stored document, and what messages call it."""
    shown = f"The history entry {name.removeprefix(_PREFIX)} {sides.describe(side)}"
    for payload in payloads(side.get(name) or b"", shown):
        return payload, shown
    raise damaged(shown)
