"""AWS's Signature Version 4. The tests compare it with botocore's."""

from __future__ import annotations

import hmac
import time
from collections.abc import Mapping
from hashlib import sha256
from urllib.parse import quote, urlsplit

from msgspec import Struct


class Keys(Struct, frozen=True):
    id: str
    secret: str
    token: str = ""

    def __repr__(self) -> str:
        return "Keys(...)"


def signed(
    keys: Keys, service: str, region: str, method: str, url: str, headers: Mapping[str, str], body: bytes, now: float
) -> dict[str, str]:
    """`headers` with those that sign the request. The path and query of `url` are percent-encoded already."""
    address = urlsplit(url)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    payload = sha256(body).hexdigest()
    is_s3 = service.startswith("s3")
    host = address.netloc.removesuffix(":443" if address.scheme == "https" else ":80")
    covered = {name.lower(): " ".join(value.split()) for name, value in headers.items()}
    covered |= {"host": host, "x-amz-date": stamp}
    if keys.token:
        covered["x-amz-security-token"] = keys.token
    if is_s3:
        covered["x-amz-content-sha256"] = payload
    names = sorted(covered)
    parameters = sorted(pair.partition("=")[::2] for pair in address.query.split("&") if pair)
    request = (
        method,
        (address.path if is_s3 else quote(address.path)) or "/",
        "&".join(map("=".join, parameters)),
        *(f"{name}:{covered[name]}" for name in names),
        "",
        ";".join(names),
        payload,
    )
    scope = (stamp[:8], region, service, "aws4_request")
    statement = ("AWS4-HMAC-SHA256", stamp, "/".join(scope), sha256("\n".join(request).encode()).hexdigest())
    signature = f"AWS4{keys.secret}".encode()
    for part in (*scope, "\n".join(statement)):
        signature = hmac.digest(signature, part.encode(), "sha256")
    proof = f"Credential={keys.id}/{'/'.join(scope)}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    return covered | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}
