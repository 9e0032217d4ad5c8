"""One state's two items in the peers' DynamoDB table: its lock, and the digest of its content."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from berm.store.backends.faults import Conflict
from berm.store.backends.protocol import LockInfo
from berm.store.backends.s3.account import Account
from berm.store.backends.s3.calls import Answered
from berm.store.backends.web import Reply


class _Found(Struct, rename="pascal"):
    item: dict[str, dict[str, Any]] | None = None


class TableItems:
    def __init__(self, account: Account, table: str, path: str) -> None:
        self._account = account
        self._table = table
        self.digest_id = f"{path}-md5"
        self._lock_key = {"LockID": {"S": path}}
        self._digest_key = {"LockID": {"S": self.digest_id}}

    def create(self, info: LockInfo) -> str:
        text = info.encode().decode()
        item = self._lock_key | {"Info": {"S": text}}
        self._call("PutItem", Item=item, ConditionExpression="attribute_not_exists(LockID)")
        return text

    def find(self) -> tuple[LockInfo, str] | None:
        text = self._attribute(self._lock_key, "Info")
        return None if text is None else (LockInfo.decode(text), text)

    def remove(self, version: str) -> None:
        self._call(
            "DeleteItem",
            Key=self._lock_key,
            ConditionExpression="Info = :info OR attribute_not_exists(Info)",
            ExpressionAttributeValues={":info": {"S": version}},
        )

    def digest(self) -> str:
        return self._attribute(self._digest_key, "Digest") or ""

    def set_digest(self, digest: str) -> None:
        self._call("PutItem", Item=self._digest_key | {"Digest": {"S": digest}})

    def drop_digest(self) -> None:
        self._call("DeleteItem", Key=self._digest_key)

    def _attribute(self, key: dict[str, dict[str, str]], name: str) -> str | None:
        item = self._call("GetItem", Key=key, ConsistentRead=True).decode(_Found).item
        return str(item.get(name, {}).get("S", "")) if item else None

    def _call(self, operation: str, **arguments: Any) -> Reply:
        place = f"the DynamoDB table {self._table}"
        expected = ("ConditionalCheckFailedException",)
        try:
            return self._account.ask("dynamodb", operation, place, expected, TableName=self._table, **arguments)
        except Answered:
            raise Conflict from None
