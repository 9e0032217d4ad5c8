"""Hashes, UUIDs and decryption."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from berm.lang.functions.encodings import from_base64, to_base64, utf8_text
from berm.lang.functions.files import opened
from berm.lang.functions.signature import ArgumentError, Catalogue, Host, whole_number
from berm.values.core import BadValue, Value
from berm.values.types import NUMBER, STRING

FUNCTIONS = Catalogue()

_NAMESPACES = {"dns": "0", "url": "1", "oid": "2", "x500": "4"}
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def _define_hash(name: str, algorithm: str, as_text: Callable[[bytes], str]) -> None:
    start: Callable[..., Any] = partial(hashlib.new, algorithm, usedforsecurity=False)

    @FUNCTIONS.define(STRING, name=name, str_=STRING)
    def of_text(text: str) -> str:
        return as_text(start(text.encode()).digest())

    @FUNCTIONS.define(STRING, name=f"file{name}", hosted=True, path=STRING)
    def of_file(host: Host, path: str) -> str:
        """A piece at a time, since it may be a disk image."""
        with opened(host, path) as stream:
            return as_text(hashlib.file_digest(stream, start).digest())


for _algorithm in ("md5", "sha1", "sha256", "sha512"):
    _define_hash(_algorithm, _algorithm, bytes.hex)
for _algorithm in ("sha256", "sha512"):
    _define_hash(f"base64{_algorithm}", _algorithm, to_base64)


@FUNCTIONS.define(STRING, variadic=True, impure=True, str_=STRING, cost=NUMBER)
def bcrypt(host: Host, text: str, *costs: Value) -> Value:
    if not host.applying:
        return STRING.unknown
    from bcrypt import gensalt, hashpw

    if len(costs) > 1:
        raise BadValue("too many arguments: it takes one or two")
    cost = costs[0] if costs and whole_number(costs[0], 1) >= 4 else 10
    if cost > 31:
        raise ArgumentError(1, "the cost must not be over 31")
    if len(text.encode()) > 72:
        raise ArgumentError(0, "the password must not be longer than 72 bytes")
    return hashpw(text.encode(), gensalt(cost, b"2a")).decode()


@FUNCTIONS.define(STRING, ciphertext=STRING, privatekey=STRING)
def rsadecrypt(ciphertext: str, private_key: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key

    content = from_base64(ciphertext)
    load = load_ssh_private_key if "BEGIN OPENSSH PRIVATE KEY" in private_key else load_pem_private_key
    try:
        key = load(private_key.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ArgumentError(1, "an RSA private key in PEM form, with no passphrase, is required")
    try:
        return utf8_text(key.decrypt(content, PKCS1v15()))
    except (ValueError, BadValue):
        raise BadValue("failed to decrypt: the ciphertext is not text that was encrypted for this key") from None


def _uuid_text(content: bytes | bytearray) -> str:
    digits = content.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"


@FUNCTIONS.define(STRING, impure=True)
def uuid(host: Host) -> Value:
    return _uuid_text(os.urandom(16)) if host.applying else STRING.unknown


@FUNCTIONS.define(STRING, namespace=STRING, name_=STRING)
def uuidv5(namespace: str, name: str) -> str:
    if namespace in _NAMESPACES:
        namespace = f"6ba7b81{_NAMESPACES[namespace]}-9dad-11d1-80b4-00c04fd430c8"
    if not re.fullmatch(rf"(?i)(urn:uuid:)?{_UUID}|\{{{_UUID}\}}|[0-9a-f]{{32}}", namespace):
        raise ArgumentError(0, 'the namespace must be "dns", "url", "oid", "x500" or a UUID')
    digits = re.sub(r"(?i)urn:uuid:|[-{}]", "", namespace)
    digest = bytearray(hashlib.sha1(bytes.fromhex(digits) + name.encode(), usedforsecurity=False).digest())
    digest[6] = digest[6] & 0x0F | 0x50
    digest[8] = digest[8] & 0x3F | 0x80
    return _uuid_text(digest)
