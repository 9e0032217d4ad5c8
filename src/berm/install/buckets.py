"""Reads module packages from S3 and Google Cloud Storage, with each cloud's own chain of credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote, urlencode, urlsplit

from msgspec import Struct

from berm.diagnostics import Diagnostic, error, needing_extra
from berm.install.module_sources import S3_BUCKET_HOST, redact, take_parameters
from berm.install.session import Session, Unreachable
from berm.install.web import MAX_DOWNLOAD_BYTES, bearer

_S3_PARAMETERS = ("aws_access_key_id", "aws_access_key_secret", "aws_access_token", "aws_profile", "region", "version")


class Bucket(Protocol):
    key: str
    """What the address names: an archive, or the folder that a module's files are in."""

    def keys(self, prefix: str) -> Iterator[str]: ...

    def download(self, key: str, path: Path) -> None: ...


class S3Bucket:
    def __init__(self, url: str) -> None:
        with needing_extra("modules in S3", "aws"):
            import botocore.config
            import botocore.session
        url, parameters = take_parameters(url, *_S3_PARAMETERS)
        address = urlsplit(url)
        host, path = address.netloc, unquote(address.path)
        if bucket_first := re.fullmatch(S3_BUCKET_HOST, host):
            host, path = bucket_first[2], f"/{bucket_first[1]}{path}"
        self._bucket, _, self.key = path[1:].partition("/")
        self._version = {"VersionId": parameters["version"]} if "version" in parameters else {}
        aws = re.fullmatch(r"s3(?:[.-]([a-z0-9-]+))?\.amazonaws\.com(?:\.cn)?", host)
        with self._explaining():
            self._client = botocore.session.Session(profile=parameters.get("aws_profile")).create_client(
                "s3",
                region_name=(aws and aws[1]) or parameters.get("region") or "us-east-1",
                endpoint_url=None if aws else f"{address.scheme}://{host}",
                aws_access_key_id=parameters.get("aws_access_key_id"),
                aws_secret_access_key=parameters.get("aws_access_key_secret"),
                aws_session_token=parameters.get("aws_access_token"),
                config=botocore.config.Config(retries={"mode": "standard"}),
            )

    def keys(self, prefix: str) -> Iterator[str]:
        with self._explaining():
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix):
                yield from (item["Key"] for item in page.get("Contents", ()))

    def download(self, key: str, path: Path) -> None:
        with self._explaining():
            reply = self._client.get_object(Bucket=self._bucket, Key=key, **(self._version if key == self.key else {}))
            if reply["ContentLength"] > MAX_DOWNLOAD_BYTES:
                raise error("Response too large", f"{key} is over {MAX_DOWNLOAD_BYTES >> 20} MB, which is the limit.")
            with path.open("wb") as file:
                file.writelines(reply["Body"].iter_chunks(1 << 20))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from botocore import exceptions

        try:
            yield
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as cause:
            problem = Diagnostic("Failed to download module", f"s3://{self._bucket}/{self.key}: {redact(str(cause))}")
            if isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError):
                raise Unreachable(problem) from None
            raise error(problem.summary, problem.detail) from None


class _Object(Struct):
    name: str


class _Listing(Struct, rename="camel"):
    items: list[_Object] = []
    next_page_token: str = ""


class GcsBucket:
    def __init__(self, url: str, session: Session) -> None:
        address = urlsplit(url)
        path = re.fullmatch(r"/storage/v\w+/([^/]+)/(.*)", address.path)
        if path is None or not (address.hostname or "").endswith(".googleapis.com"):
            raise error(
                "Invalid module source address", "Write gcs::https://www.googleapis.com/storage/v1/BUCKET/PATH."
            )
        self.key = unquote(path[2])
        self._generation = {"generation": address.fragment} if address.fragment else {}
        self._web = session.web
        environment = session.config.environment
        emulator = environment.get("STORAGE_EMULATOR_HOST", "")
        endpoint = (
            emulator if "://" in emulator else f"http://{emulator}" if emulator else "https://storage.googleapis.com"
        )
        self._objects = f"{endpoint.rstrip('/')}/storage/v1/b/{path[1]}/o"
        token = environment.get("GOOGLE_OAUTH_ACCESS_TOKEN") or ("" if emulator else _default_google_token())
        self._authorization = bearer(token)

    def keys(self, prefix: str) -> Iterator[str]:
        query = {"prefix": prefix}
        while True:
            listing = self._web.get(f"{self._objects}?{urlencode(query)}", self._authorization).decode(_Listing)
            yield from (item.name for item in listing.items)
            if not listing.next_page_token:
                return
            query["pageToken"] = listing.next_page_token

    def download(self, key: str, path: Path) -> None:
        query = urlencode({"alt": "media"} | (self._generation if key == self.key else {}))
        self._web.download(f"{self._objects}/{quote(key, safe='')}?{query}", path, key, self._authorization)


def _default_google_token() -> str:
    with needing_extra("modules in Google Cloud Storage", "gcp"):
        import google.auth
        from google.auth import exceptions
        from google.auth.transport.requests import Request
    try:
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/devstorage.read_only"])
        credentials.refresh(Request())  # type: ignore[no-untyped-call]
    except exceptions.TransportError as cause:
        raise Unreachable(Diagnostic("Network request failed", redact(str(cause)))) from None
    except exceptions.GoogleAuthError as cause:
        raise error("No Google credentials", f"{cause} Or set GOOGLE_OAUTH_ACCESS_TOKEN.") from None
    return str(credentials.token)
