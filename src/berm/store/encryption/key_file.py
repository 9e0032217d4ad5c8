"""The key that `berm state encrypt` makes: a random passphrase, kept in the working directory and out of git."""

from __future__ import annotations

import os
import re
from pathlib import Path

from berm.diagnostics import SourceFile, error
from berm.store.files import read_file, reporting, write_file
from berm.store.journal import new_run_id

NAME = ".berm/keys/state.key"
PROVIDER = "key_provider.pbkdf2.berm"
"""Written into every encrypted file, so it can never change."""

_TEXT = """\
# Berm state key, format 1. Berm and OpenTofu both accept this text as TF_ENCRYPTION.
key_provider "pbkdf2" "berm" {{
  passphrase = "{passphrase}"
}}
method "aes_gcm" "berm" {{
  keys = key_provider.pbkdf2.berm
}}
state {{
  method = method.aes_gcm.berm
}}
plan {{
  method = method.aes_gcm.berm
}}
"""


def read_passphrase(directory: Path) -> str | None:
    content = read_file(directory / NAME)
    if content is None:
        return None
    text = SourceFile.decode(NAME, content).text
    found = re.search(r'passphrase\s*=\s*"([0-9a-f]{64})"', text)
    if not found or text.split() != _TEXT.format(passphrase=found[1]).split():
        detail = f"{NAME} is not as `berm state encrypt` wrote it. Restore it from its backup."
        raise error("Invalid key file", detail)
    return found[1]


def ensure(directory: Path) -> str:
    """Make the key file unless there is one. Returns its text, for the user to back up."""
    passphrase = read_passphrase(directory)
    text = _TEXT.format(passphrase=passphrase or os.urandom(32).hex())
    if not passphrase:
        write_file((directory / NAME).with_name(".gitignore"), b"*\n")
        write_file(directory / NAME, text.encode())
    return text


def retire(directory: Path) -> None:
    """The file is kept under another name, since saved plans and a bucket's old versions may still need it."""
    path = directory / NAME
    with reporting("rename", path):
        if path.exists():
            path.rename(path.with_name(f"retired-{new_run_id()}.key"))
