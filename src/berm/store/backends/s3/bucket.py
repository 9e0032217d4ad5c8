"""Objects in one S3 bucket, all with the same encryption and ACL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from berm.diagnostics import BermError
from berm.store.backends.faults import Conflict
from berm.store.backends.objects import ABSENT, Stored, for_each
from berm.store.backends.options import decode_aes_key
from berm.store.backends.s3.account import Account, Answered
from berm.store.backends.s3.settings import S3Settings

_KEYS_PER_DELETE = 1000
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "OperationAborted", "NoSuchKey")


class Bucket:
    def __init__(self, account: Account, settings: S3Settings) -> None:
        self._account = account
        self._name = settings.bucket
        self._tags = settings.state_tags
        self._reading: dict[str, Any] = {}
        self._writing: dict[str, Any] = {"ACL": settings.acl} if settings.acl else {}
        if settings.sse_customer_key:
            key = decode_aes_key("sse_customer_key", settings.sse_customer_key)
            self._reading = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": key}
            self._writing |= self._reading
        elif settings.kms_key_id:
            self._writing |= {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": settings.kms_key_id}
        elif settings.encrypt:
            self._writing["ServerSideEncryption"] = "AES256"

    def get(self, key: str, known: Stored | None = None) -> Stored:
        """Does not download `known` again."""
        unless = {"IfNoneMatch": known.version} if known and known.version else {}
        try:
            reply = self._call("get_object", key, ("NoSuchKey", "304", "NotModified"), **self._reading, **unless)
        except Answered as answer:
            return known if known and answer.code != "NoSuchKey" else Stored()
        return Stored(reply["Body"], reply["ETag"])

    def put(self, key: str, data: bytes, version: str | None = None, tags: Mapping[str, str] | None = None) -> str:
        """With `version`, raises `Conflict` unless that is the stored one."""
        arguments = self._writing | {"Body": data, "ContentType": "application/json"}
        if tags := self._tags if tags is None else tags:
            arguments["Tagging"] = urlencode(tags, quote_via=quote)
        if version == ABSENT:
            try:
                return self._call("put_object", key, _CONFLICTS, IfNoneMatch="*", **arguments)["ETag"]
            except Answered:
                raise Conflict from None
        return self._if_match("put_object", key, version, **arguments)["ETag"]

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
        self._if_match("delete_object", key, version)

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _KEYS_PER_DELETE):
            batch = keys[start : start + _KEYS_PER_DELETE]
            # Some compatible stores refuse batches. Single deletes then work, or say what is wrong.
            with suppress(BermError):
                if len(batch) > 1:
                    request = {"Objects": [{"Key": key} for key in batch], "Quiet": True}
                    reply = self._call_bucket("delete_objects", batch[0], Delete=request)
                    batch = [problem["Key"] for problem in reply.get("Errors", ())]
            for_each(self.remove, batch)

    def keys(self, prefix: str) -> list[str]:
        keys: list[str] = []
        page: dict[str, str] = {}
        while True:
            reply = self._call_bucket("list_objects_v2", prefix, (), Prefix=prefix, **page)
            keys += (item["Key"] for item in reply.get("Contents", ()))
            if not reply.get("IsTruncated"):
                return keys
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def _if_match(self, operation: str, key: str, version: str | None, **arguments: Any) -> Any:
        if version:
            try:
                return self._call(operation, key, (*_CONFLICTS, "NotImplemented"), IfMatch=version, **arguments)
            except Answered as answer:
                # Some compatible stores lack If-Match, or refuse even the right version.
                if answer.code not in ("NotImplemented", "PreconditionFailed") or self.get(key).version != version:
                    raise Conflict from None
        return self._call(operation, key, **arguments)

    def _call(self, operation: str, key: str, expected: tuple[str, ...] = (), **arguments: Any) -> Any:
        return self._call_bucket(operation, key, expected, Key=key, **arguments)

    def _call_bucket(self, operation: str, shown: str, expected: tuple[str, ...] = (), **arguments: Any) -> Any:
        place = f"s3://{self._name}/{shown}"
        return self._account.call("s3", operation, place, expected, Bucket=self._name, **arguments)
