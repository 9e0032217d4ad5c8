"""Objects in one S3 bucket, all with the same encryption and ACL."""

from __future__ import annotations

from binascii import b2a_base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote, unquote_plus, urlencode

from berm.diagnostics import BermError
from berm.store.backends.faults import Conflict, failed
from berm.store.backends.objects import ABSENT, Stored, for_each
from berm.store.backends.options import decode_aes_key
from berm.store.backends.s3.account import Account
from berm.store.backends.s3.calls import Answered, Call, checksum, read_xml
from berm.store.backends.s3.settings import S3Settings
from berm.store.backends.web import Reply

_KEYS_PER_DELETE = 1000
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "OperationAborted", "NoSuchKey")
_ENCRYPTION = "x-amz-server-side-encryption"


class Bucket:
    def __init__(self, account: Account, settings: S3Settings) -> None:
        self._account = account
        self._name = settings.bucket
        self._endpoint = account.endpoints.bucket(settings.bucket)
        self._tags = settings.state_tags
        self._has_checksums = not settings.skip_s3_checksum
        self._reading = {"x-amz-checksum-mode": "ENABLED"} if self._has_checksums else {}
        self._writing = {"Content-Type": "application/json"} | ({"x-amz-acl": settings.acl} if settings.acl else {})
        if settings.sse_customer_key:
            key = decode_aes_key("sse_customer_key", settings.sse_customer_key)
            own_key = {
                f"{_ENCRYPTION}-customer-algorithm": "AES256",
                f"{_ENCRYPTION}-customer-key": b2a_base64(key, newline=False).decode(),
                f"{_ENCRYPTION}-customer-key-md5": checksum("md5", key),
            }
            self._reading |= own_key
            self._writing |= own_key
        elif settings.kms_key_id:
            self._writing |= {_ENCRYPTION: "aws:kms", f"{_ENCRYPTION}-aws-kms-key-id": settings.kms_key_id}
        elif settings.encrypt:
            self._writing[_ENCRYPTION] = "AES256"

    def get(self, key: str, known: Stored | None = None) -> Stored:
        """Does not download `known` again."""
        unless = {"If-None-Match": known.version} if known and known.version else {}
        try:
            reply = self._on_object("GET", key, self._reading | unless, ("NoSuchKey", *["304"] * bool(unless)))
        except Answered as answer:
            return known if known and answer.code == "304" else Stored()
        return Stored(reply.data, _version(reply))

    def put(self, key: str, data: bytes, version: str | None = None, tags: Mapping[str, str] | None = None) -> str:
        """With `version`, raises `Conflict` unless that is the stored one."""
        headers = dict(self._writing)
        if self._has_checksums:
            headers |= {"x-amz-sdk-checksum-algorithm": "CRC32", "x-amz-checksum-crc32": checksum("crc32", data)}
        if tags := self._tags if tags is None else tags:
            headers["x-amz-tagging"] = urlencode(tags, quote_via=quote)
        if version != ABSENT:
            return _version(self._if_match("PUT", key, version, headers, data))
        try:
            return _version(self._on_object("PUT", key, headers | {"If-None-Match": "*"}, _CONFLICTS, data))
        except Answered:
            raise Conflict from None

    def replace(self, key: str, data: bytes, version: str) -> str:
        """A conditional `put` that also works, with a check just before it, on stores that have no conditions."""
        try:
            return self.put(key, data, version)
        except BermError as failure:
            if "NotImplemented" not in str(failure):
                raise
        if self.get(key).version != version:
            raise Conflict
        return self.put(key, data)

    def remove(self, key: str, version: str | None = None) -> None:
        self._if_match("DELETE", key, version, {})

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _KEYS_PER_DELETE):
            batch = keys[start : start + _KEYS_PER_DELETE]
            # Some compatible stores refuse batches. Single deletes then work, or say what is wrong.
            with suppress(BermError):
                if len(batch) > 1:
                    batch = self._delete_together(batch)
            for_each(self.remove, batch)

    def keys(self, prefix: str) -> list[str]:
        keys: list[str] = []
        query = {"list-type": "2", "encoding-type": "url", "prefix": prefix}
        while True:
            reply = self._send("ListObjectsV2", "GET", prefix, f"/?{urlencode(query, quote_via=quote)}", {})
            page = read_xml(reply, "ListBucketResult")
            decode = unquote_plus if page.findtext("EncodingType") == "url" else str
            keys += (decode(item.findtext("Key", "")) for item in page.findall("Contents"))
            if page.findtext("IsTruncated", "").lower() != "true":
                return keys
            token = page.findtext("NextContinuationToken")
            if not token or token == query.get("continuation-token"):
                raise failed("use", reply.place, "the store cut a listing short, and gave no way to continue it")
            query["continuation-token"] = token

    def _delete_together(self, keys: Sequence[str]) -> list[str]:
        """Returns those that are left."""
        escaped = (key.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for key in keys)
        listed = "".join(f"<Object><Key>{key}</Key></Object>" for key in escaped)
        body = f'<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{listed}<Quiet>true</Quiet></Delete>'.encode()
        headers = {"Content-Type": "application/xml", "Content-MD5": checksum("md5", body)}
        reply = self._send("DeleteObjects", "POST", keys[0], "/?delete", headers, (), body)
        return [problem.findtext("Key", "") for problem in read_xml(reply, "DeleteResult").findall("Error")]

    def _if_match(
        self, method: str, key: str, version: str | None, headers: dict[str, str], body: bytes | None = None
    ) -> Reply:
        if version:
            try:
                expected = (*_CONFLICTS, "NotImplemented")
                return self._on_object(method, key, headers | {"If-Match": version}, expected, body)
            except Answered as answer:
                # Some compatible stores lack If-Match, or refuse even the right version.
                if answer.code not in ("NotImplemented", "PreconditionFailed") or self.get(key).version != version:
                    raise Conflict from None
        return self._on_object(method, key, headers, (), body)

    def _on_object(
        self, method: str, key: str, headers: dict[str, str], expected: tuple[str, ...], body: bytes | None = None
    ) -> Reply:
        return self._send(f"{method.title()}Object", method, key, f"/{quote(key)}", headers, expected, body)

    def _send(
        self,
        operation: str,
        method: str,
        shown: str,
        target: str,
        headers: dict[str, str],
        expected: tuple[str, ...] = (),
        body: bytes | None = None,
    ) -> Reply:
        # Where the path names the bucket, the bucket itself has no slash after it.
        is_in_path = self._endpoint.url.count("/") > 2
        call = Call(
            operation=operation,
            place=f"s3://{self._name}/{shown}",
            endpoint=self._endpoint,
            method=method,
            target=target[1:] if is_in_path and target.startswith("/?") else target,
            headers=headers,
            body=body,
            expected=expected,
        )
        return self._account.send(call)


def _version(reply: Reply) -> str:
    if not (version := reply.headers.get("ETag")):
        raise failed("use", reply.place, "the reply does not give the object's ETag")
    return version
