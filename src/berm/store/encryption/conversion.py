"""`berm state encrypt` and `berm state decrypt`. Each converts every workspace, and can be run again if cut short."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from berm.diagnostics import Diagnostic, error, warning
from berm.store.backends.protocol import Backend
from berm.store.encryption import key_file
from berm.store.encryption.cipher import PLAINTEXT, Cipher
from berm.store.encryption.configuration import Encryption
from berm.store.store import StateStore


def encrypt_state(
    backend: Backend, configure: Callable[[], Encryption], *, directory: Path, timeout: float = 0
) -> str | None:
    """Makes a key if none is configured. Returns the text to back up if the key is the key file's.

    `configure` is `configure_encryption` with its arguments; it is called again once there is a key.
    """
    encryption = configure()
    with ExitStack() as locks:
        stores = _open_all(backend, encryption.state, directory, timeout, locks)
        text = None
        if not encryption.has_key or encryption.source == key_file.NAME:
            text, encryption = make_key(configure, directory)
        for store in stores:
            store.reseal(encryption.state)
    return text


def make_key(configure: Callable[[], Encryption], directory: Path) -> tuple[str, Encryption]:
    """The text to back up, and the encryption that now applies. A store that is open takes it through `reseal`."""
    text = key_file.ensure(directory)
    encryption = configure()
    if not encryption.has_key:
        key_file.retire(directory)
        detail = 'The encryption configuration chooses the "unencrypted" method for the state. Remove that first.'
        raise error("Cannot encrypt the state", detail)
    return text, encryption


def decrypt_state(backend: Backend, encryption: Encryption, *, directory: Path, timeout: float = 0) -> list[Diagnostic]:
    """Returns a warning if a key stays configured."""
    if encryption.is_enforced:
        raise error("Cannot decrypt the state", "The encryption configuration has `enforced = true`. Remove it first.")
    with ExitStack() as locks:
        for store in _open_all(backend, encryption.state, directory, timeout, locks):
            store.reseal(PLAINTEXT)
        key_file.retire(directory)
    if encryption.source in ("", key_file.NAME):
        return []
    detail = f"Remove {encryption.source} now, or the next command will refuse the plain state or encrypt it again."
    return [warning("A key is still configured", detail)]


def _open_all(
    backend: Backend, cipher: Cipher, directory: Path, timeout: float, locks: ExitStack
) -> Sequence[StateStore]:
    """Locks and reads every workspace first, so that a held lock or a wrong key changes nothing."""
    cipher = cipher.falling_back_to(PLAINTEXT)
    stores = [StateStore(backend, workspace, cipher, directory=directory) for workspace in backend.workspaces()]
    for store in stores:
        locks.enter_context(store.locked("state-encryption", timeout))
        store.read()
    return stores
