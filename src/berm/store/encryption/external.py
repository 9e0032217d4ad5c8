"""Keys from a program that speaks OpenTofu's protocol for external key providers."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from berm.store.encryption.keys import key_error

SIGN_IN = ""

_MAGIC = "OpenTofu-External-Key-Provider"
_TIMEOUT_SECONDS = 60


class Settings(Struct):
    command: Annotated[list[str], Meta(min_length=1)]


class _Header(Struct):
    magic: str
    version: int


class _Metadata(Struct):
    external_data: dict[str, Any] | None = None


class _Keys(Struct):
    encryption_key: bytes | None = None
    decryption_key: bytes | None = None


class _Reply(Struct):
    keys: _Keys
    meta: _Metadata | None = None


class Service:
    def __init__(
        self, settings: Settings, sign_in: dict[str, Any], directory: Path, environment: Mapping[str, str]
    ) -> None:
        self._command = settings.command
        self._directory = directory
        self._environment = environment
        # Its arguments and its output may hold secrets, so messages show neither.
        self._name = f'The key provider program "{settings.command[0]}"'

    def generate(self) -> tuple[bytes, bytes]:
        reply = self._call(msgspec.json.encode(_Metadata()))
        if not reply.keys.encryption_key:
            raise key_error(f"{self._name} returned no encryption_key.")
        return reply.keys.encryption_key, msgspec.json.encode(reply.meta or _Metadata())

    def recover(self, stored: bytes) -> bytes:
        key = self._call(stored).keys.decryption_key
        if not key:
            raise key_error(f"{self._name} returned no decryption_key.")
        return key

    def _call(self, request: bytes) -> _Reply:
        try:
            ended = subprocess.run(
                self._command,
                input=request,
                capture_output=True,
                cwd=self._directory,
                env=self._environment,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise key_error(f"{self._name} gave no answer in {_TIMEOUT_SECONDS} seconds.") from None
        except (OSError, ValueError) as cause:
            raise key_error(f"{self._name} cannot be started: {cause}.") from None
        if ended.returncode:
            raise key_error(f"{self._name} ended with status {ended.returncode}. Run it by hand to see its messages.")
        header, _, reply = ended.stdout.partition(b"\n")
        try:
            if msgspec.json.decode(header, type=_Header) == _Header(_MAGIC, 1):
                return msgspec.json.decode(reply, type=_Reply)
            problem = "the header has another magic or version"
        except (msgspec.DecodeError, UnicodeError, RecursionError) as cause:
            problem = str(cause)
        raise key_error(f"{self._name} does not follow version 1 of the {_MAGIC} protocol: {problem}.")
