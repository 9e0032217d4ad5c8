"""Puts code and templates in S3, and reads templates from it.

Keys come from content, so that an undo finds the earlier ones still there.
"""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from botocore.exceptions import BotoCoreError

from berm.aws import archives
from berm.aws.account import Account, CallFailed
from berm.diagnostics import BermError, SourceFile, error
from berm.providers.cloudformation.schema import Stack, parse

MAX_INLINE_BYTES = 51_200
_MAX_STORED_BYTES = 1 << 20
_URL = r"https://(?:([^/]+)\.)?s3(?:[.-][a-z0-9-]+)*\.amazonaws\.com(?:\.cn)?/([^?]+)(?:\?versionId=([^&]+))?"


class Uploads:
    def __init__(self, stack: Stack, account: Account, root: Path, say: Callable[[str], None]) -> None:
        """`account` has the caller's own credentials."""
        self._stack = stack
        self._account = account
        self._root = root
        self._say = say

    def template_argument(self) -> dict[str, Any]:
        """A change set needs the nested templates in place, and this one too if it is large."""
        for artifact in self._stack.listed("artifacts"):
            if "body" in artifact:
                self._publish(artifact)
        text = self._stack.text("template")
        if len(text.encode()) <= MAX_INLINE_BYTES:
            return {"TemplateBody": text}
        bucket = self._stack.text("artifact_bucket") or archives.ARTIFACT_BUCKET
        key = f"{hashlib.sha256(text.encode()).hexdigest()}.template"
        self._publish({"bucket": bucket, "key": key, "body": text, "role": self._stack.text("artifact_role_arn")})
        return {"TemplateURL": self._account.filled(f"https://s3.${{AWS::Region}}.${{AWS::URLSuffix}}/{bucket}/{key}")}

    def publish_code(self) -> None:
        for artifact in self._stack.listed("artifacts"):
            if "body" not in artifact:
                self._publish(artifact)

    def _publish(self, artifact: Mapping[str, str]) -> None:
        account = self._account.assuming(artifact.get("role", ""))
        place = {"Bucket": self._account.filled(artifact["bucket"]), "Key": self._account.filled(artifact["key"])}
        if artifact["bucket"] == archives.ARTIFACT_BUCKET or artifact.get("role"):
            place["ExpectedBucketOwner"] = account.id  # Anyone can take a name that is this easy to guess.
        if _exists(account, "head_object", place):
            return
        if artifact["bucket"] == archives.ARTIFACT_BUCKET:
            self._make_bucket(account, place["Bucket"])
        if "body" in artifact:
            account.call("s3", "put_object", Body=artifact["body"].encode(), **place)
            return
        self._say(f"uploading {artifact['path']}")
        try:
            with self._content(artifact) as content:
                account.call("s3", "put_object", Body=content, **place)
        except OSError as cause:
            raise error("Failed to package", f"{cause.filename} cannot be read: {cause.strerror}.") from None

    def _content(self, artifact: Mapping[str, str]) -> IO[bytes]:
        path, digest = self._root / artifact["path"], artifact.get("digest")
        if digest and archives.digest(path) != digest:
            raise error("Code has changed", f"{artifact['path']} is no longer what was planned. Plan again.")
        if artifact["packaging"] != "zip":
            return open(path, "rb")
        content = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        archives.write_zip(path, content, archives.LEFT_OUT if digest else ())
        content.seek(0)
        return content

    def _make_bucket(self, account: Account, bucket: str) -> None:
        if _exists(account, "head_bucket", {"Bucket": bucket}):
            return
        self._say(f"creating the bucket {bucket} for uploads")
        region = account.region
        where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        try:
            account.call("s3", "create_bucket", Bucket=bucket, **where)
        except CallFailed as failure:
            if failure.code != "BucketAlreadyOwnedByYou":
                raise


def stored_template(account: Account, url: Any) -> Any:
    """None if it cannot be read."""
    if not (found := re.fullmatch(_URL, str(url))):
        return None
    bucket, _, key = unquote("/".join(filter(None, found.group(1, 2)))).partition("/")
    version = {"VersionId": unquote(found[3])} if found[3] else {}
    try:
        with closing(account.call("s3", "get_object", Bucket=bucket, Key=key, **version)["Body"]) as body:
            content = body.read(_MAX_STORED_BYTES + 1)
        template = parse(SourceFile.decode(key, content).text) if len(content) <= _MAX_STORED_BYTES else None
    except (BermError, BotoCoreError):
        return None
    return template if isinstance(template, dict) else None


def _exists(account: Account, operation: str, place: Mapping[str, str]) -> bool:
    """Whoever may not list a bucket is told 403 for a missing key. If that was not the reason, the upload says so."""
    try:
        account.call("s3", operation, **place)
    except CallFailed as failure:
        if failure.status not in (403, 404):
            raise
        return False
    return True
