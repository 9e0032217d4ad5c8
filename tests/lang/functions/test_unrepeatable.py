"""Functions whose results depend on the moment, on chance or on a fresh key, and so cannot be recorded as cases."""

import re
from base64 import b64encode
from datetime import UTC, datetime

import bcrypt
import pytest
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from berm.lang.compiler import make_host
from berm.lang.functions.library import find
from berm.values.core import is_unknown

APPLYING = make_host(".", applying=True, plan_timestamp="2020-01-02T03:04:05Z")


def test_timestamps():
    before = datetime.now(UTC).replace(microsecond=0)
    assert before <= datetime.fromisoformat(find("timestamp").call(APPLYING, [])) <= datetime.now(UTC)
    assert find("plantimestamp").call(APPLYING, []) == "2020-01-02T03:04:05Z"
    assert is_unknown(find("plantimestamp").call(make_host("."), []))


def test_uuid():
    first, second = (find("uuid").call(APPLYING, []) for _ in range(2))
    assert first != second
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", first)


def test_bcrypt():
    hashed = find("bcrypt").call(APPLYING, ["pässword", 4])
    assert hashed.startswith("$2a$04$")
    assert bcrypt.checkpw("pässword".encode(), hashed.encode())


@pytest.mark.parametrize("form", [PrivateFormat.TraditionalOpenSSL, PrivateFormat.PKCS8, PrivateFormat.OpenSSH])
def test_rsadecrypt(form):
    key = rsa.generate_private_key(65537, 2048)
    ciphertext = b64encode(key.public_key().encrypt(b"message", padding.PKCS1v15())).decode()
    pem = key.private_bytes(Encoding.PEM, form, NoEncryption()).decode()
    assert find("rsadecrypt").call(APPLYING, [ciphertext, pem]) == "message"
