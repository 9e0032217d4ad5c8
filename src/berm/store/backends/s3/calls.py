"""One signed request to AWS, with its retries, its checksums and its errors.

Berm sends these itself, since loading botocore and a client of it takes longer than a whole small plan.
"""

from __future__ import annotations

import hashlib
import time
import zlib
from binascii import b2a_base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError
from berm.net.client import Client, Response
from berm.net.retries import Passing, Retries
from berm.store.backends.faults import failed
from berm.store.backends.s3.endpoints import Endpoint
from berm.store.backends.s3.settings import S3Settings
from berm.store.backends.s3.signing import Keys, signed
from berm.store.backends.web import MOST_REPLY_BYTES, Reply, reaching
from berm.version import VERSION

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_THROTTLED = ("Throttl", "SlowDown", "ProvisionedThroughputExceeded", "RequestLimitExceeded", "TooManyRequests")
_PASSING = (
    *("RequestTimeout", "PriorRequestNotComplete", "InternalError", "IDPCommunicationError"),
    *("BadDigest", "XAmzContentSHA256Mismatch"),
    *("OperationAborted", "ConditionalRequestConflict", "Transaction", "ReplicatedWriteConflict"),
)
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 20
_THROTTLED_SECONDS = 1.0


class Call(Struct, frozen=True, kw_only=True):
    operation: str
    place: str
    """What messages call the thing that is asked for."""
    endpoint: Endpoint
    method: str = "POST"
    target: str = "/"
    """The path and query, percent-encoded."""
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    expected: tuple[str, ...] = ()
    """Error codes that raise `Answered`."""


class Answered(Exception):
    """The service gave one of the error codes that the caller expects."""

    def __init__(self, code: str) -> None:
        self.code = code


class _Problem(Struct):
    code: str = msgspec.field(default="", name="__type")
    message: str = ""
    capitalized: str = msgspec.field(default="", name="Message")


class Caller:
    def __init__(self, client: Client, settings: S3Settings, environment: Mapping[str, str]) -> None:
        self._client = client
        self._retries = Retries(settings.max_retries, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self._is_adaptive = settings.retry_mode == "adaptive"
        self._agent = f"berm/{VERSION} {environment.get('TF_APPEND_USER_AGENT', '')}".strip()
        self._resume_at = 0.0
        self._clock_offset = 0.0

    def send(self, call: Call, keys: Callable[[], Keys] | None) -> Reply:
        """Without `keys` the request is not signed."""
        with reaching(call.place):
            return self._retries.run(lambda is_last: self._attempt(call, keys, is_last))

    def close(self) -> None:
        self._client.close()

    def _attempt(self, call: Call, keys: Callable[[], Keys] | None, is_last: bool) -> Reply:
        if (pause := self._resume_at - time.monotonic()) > 0:
            time.sleep(pause)
        endpoint, headers = call.endpoint, dict(call.headers)
        url = endpoint.url + call.target
        if keys:
            scope = (keys(), endpoint.service, endpoint.region)
            headers = signed(*scope, call.method, url, headers, call.body or b"", time.time() + self._clock_offset)
        headers["user-agent"] = self._agent
        with self._client.open(call.method, url, headers, call.body, redirects=False) as response:
            data = b"".join(response.chunks(MOST_REPLY_BYTES))
        if 200 <= response.status < 300 and not _is_late_error(call, data):
            _verify(response.headers, data)
            return Reply(response.status, response.headers, data, call.place)
        code, message = _problem(response.status, data)
        if code in call.expected:
            raise Answered(code)
        if not is_last:
            self._raise_if_passing(response, code, message)
        raise _refusal(call, response, code, message)

    def _raise_if_passing(self, response: Response, code: str, message: str) -> None:
        is_throttled = response.status == 429 or any(word in code for word in _THROTTLED)
        if is_throttled and self._is_adaptive:
            self._resume_at = time.monotonic() + _THROTTLED_SECONDS
        if code == "RequestTimeTooSkewed" or message.startswith(("Signature expired", "Signature not yet current")):
            from email.utils import parsedate_to_datetime

            with suppress(ValueError):
                self._clock_offset = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() - time.time()
                raise Passing(code)
        response.raise_if_passing()
        if is_throttled or code.startswith(_PASSING):
            raise Passing(code)


def checksum(algorithm: str, data: bytes) -> str:
    """As the headers give it."""
    is_crc = algorithm == "crc32"
    digest = zlib.crc32(data).to_bytes(4) if is_crc else hashlib.new(algorithm, data, usedforsecurity=False).digest()
    return b2a_base64(digest, newline=False).decode()


def read_xml(reply: Reply, root: str) -> Element:
    """With the namespace taken off every tag. A proxy's page must not pass for an empty answer."""
    document = _parse_xml(reply.data)
    if document is None or document.tag != root:
        raise failed("use", reply.place, "the reply is not in the form that this service uses")
    return document


def _parse_xml(data: bytes) -> Element | None:
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        document = fromstring(data.strip())
    except (ParseError, LookupError, ValueError):
        return None
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    return document


def _is_late_error(call: Call, data: bytes) -> bool:
    """S3 may fail after it has sent the status 200. Only an object's own content can be anything at all."""
    if call.operation == "GetObject" or b"<Error" not in data[:200]:
        return False
    return (document := _parse_xml(data)) is not None and document.tag == "Error"


def _verify(headers: Mapping[str, str], data: bytes) -> None:
    """Only a download has a body and such a header. That of an object uploaded in parts ends in `-PARTS`."""
    is_intact = headers.get("x-amz-crc32") is None or headers["x-amz-crc32"] == str(zlib.crc32(data))
    for algorithm in ("crc32", "sha1", "sha256") if data else ():
        if (stated := headers.get(f"x-amz-checksum-{algorithm}")) and "-" not in stated:
            is_intact = is_intact and stated == checksum(algorithm, data)
    if not is_intact:
        raise Passing("sent a reply that does not match its own checksum")


def _problem(status: int, data: bytes) -> tuple[str, str]:
    """The error's code, which is the status where the reply names none, and its message."""
    if data.lstrip().startswith(b"{"):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            problem = msgspec.json.decode(data, type=_Problem)
            return problem.code.rpartition("#")[2] or str(status), problem.message or problem.capitalized
    elif data and (document := _parse_xml(data)) is not None:
        return document.findtext(".//Code") or str(status), document.findtext(".//Message") or ""
    return str(status), ""


def _refusal(call: Call, response: Response, code: str, message: str) -> BermError:
    region = response.headers.get("x-amz-bucket-region")
    if region and region != call.endpoint.region:
        message = f'The bucket is in {region}, not {call.endpoint.region}. Correct "region"'
    elif code.startswith("ExpiredToken"):
        message = "The credentials have expired. A profile with a role, SSO or a process renews its own"
    elif "Signature" in code or "Authorization" in code:
        # Complaints about a signature quote the request that was signed, with its session token.
        message = "Check the credentials, the region and the clock"
    denied = call.endpoint.service.startswith("s3") and code in ("AccessDenied", "Forbidden", "403")
    return failed("use", call.place, f"{call.operation} was answered with {code}. {message[:2000]}", denied)
