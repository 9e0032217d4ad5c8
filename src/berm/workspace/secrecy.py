"""The rule on secrets: with no key, no new secret is written until someone has chosen a key or plaintext."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from berm.diagnostics import Diagnostic, error, warning
from berm.install.files import explaining, write_atomically
from berm.model.plans import Plan
from berm.store.encryption.cipher import Cipher
from berm.store.files import read_file
from berm.workspace import approval
from berm.workspace.settings_file import SETTINGS_FILE
from berm.workspace.storage import Storage, rename_providers

_NAMED = 8
_CHOICES = (
    "  key:       encrypt the state with a new key, which you must back up. Terraform cannot read it; OpenTofu can.\n"
    f"  plaintext: store secrets as Terraform does, and record that in {SETTINGS_FILE}."
)
_ADVICE = (
    "Choose one:\n"
    '  - Encrypt: run "berm state encrypt", set BERM_PASSPHRASE, or add an encryption block.\n'
    f'  - Keep plaintext, as Terraform does: set BERM_SECRETS=plaintext, or secrets = "plaintext" in {SETTINGS_FILE}.'
)


def is_undecided(storage: Storage, cipher: Cipher) -> bool:
    return not cipher.encrypts and storage.directory.settings.secrets != "plaintext"


def settle(storage: Storage, cipher: Cipher, find: Callable[[], Sequence[str]], plan: Plan | None = None) -> None:
    """Returns once the secrets that `find` gives may be written. `plan` stays current if a key is made meanwhile."""
    places = find() if is_undecided(storage, cipher) else ()
    if not places:
        return
    found = _listed(places)
    interface, answer = storage.directory.interface, ""
    if interface.ask and interface.is_attended:
        try:
            answer = interface.ask("\nHow should secrets be stored?", f"{found}\n{_CHOICES}", False).strip().lower()
        except EOFError:
            answer = ""
    if answer == "key":
        _make_key(storage, plan)
    elif answer == "plaintext":
        _record_plaintext(storage)
    else:
        raise error("New secrets would be stored in plaintext", f"{found}\nNothing was changed. {_ADVICE}")


def forewarn(storage: Storage, find: Callable[[], Sequence[str]]) -> list[Diagnostic]:
    """For a plan: what `settle` will stop its apply for."""
    places = find() if is_undecided(storage, storage.encryption.state) else ()
    if not places:
        return []
    detail = f"{_listed(places)}\nAn apply asks how to store them, or stops if nobody can answer. {_ADVICE}"
    return [warning("Applying this plan needs a choice about secrets", detail)]


def _listed(places: Sequence[str]) -> str:
    lines = [f"  - {place}" for place in places[:_NAMED]]
    if len(places) > _NAMED:
        lines.append(f"  - and {len(places) - _NAMED} more")
    return "\n".join(["No key is configured, and these new secrets would be stored in plaintext:", *lines])


def _make_key(storage: Storage, plan: Plan | None) -> None:
    from berm.store.encryption.conversion import make_key

    directory, store = storage.directory, storage.store
    with storage.locked("state-encryption"):
        if plan:
            approval.check_current(plan, rename_providers(store.read(), directory.requirements))
        text, storage.encryption = make_key(storage.configure_encryption, directory.root)
        directory.interface.say(f"Back up this key now. Without it the state cannot be read.\n\n{text}")
        store.reseal(storage.encryption.state)
        if plan:
            sealed = store.read()
            for state in (plan.base, plan.prior):
                state.lineage, state.serial = sealed.lineage, sealed.serial


def _record_plaintext(storage: Storage) -> None:
    import re

    directory = storage.directory
    path = directory.root / SETTINGS_FILE
    # A top-level key has to come before any table.
    rest = re.sub(rb"(?m)^secrets[ \t]*=.*\n?", b"", (read_file(path) or b"").removeprefix(b"\xef\xbb\xbf"))
    with explaining(f"Failed to write {SETTINGS_FILE}"):
        write_atomically(path, b'secrets = "plaintext"' + (b"\r\n" if b"\r\n" in rest else b"\n") + rest)
    directory.settings = replace(directory.settings, secrets="plaintext")
