"""Objects in one bucket, through the JSON API. An object's version is its generation."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from msgspec import Struct

from berm.diagnostics import BermError
from berm.store.backends.faults import Conflict, failed
from berm.store.backends.gcs.settings import GcsSettings
from berm.store.backends.objects import Stored, for_each
from berm.store.backends.options import decode_aes_key, read_named_file, resolve
from berm.store.backends.web import Reply, Web


class _Object(Struct):
    name: str = ""
    generation: str = ""


class _Listing(Struct, rename="camel"):
    items: list[_Object] = []
    next_page_token: str = ""


class _Problem(Struct):
    message: str = ""


class _Failure(Struct):
    error: _Problem


class Bucket:
    def __init__(self, settings: GcsSettings, directory: Path, environment: Mapping[str, str], web: Web) -> None:
        self._name = settings.bucket
        self._web = web
        emulator = environment.get("STORAGE_EMULATOR_HOST", "")
        endpoint = settings.storage_custom_endpoint or emulator or f"storage.{settings.universe_domain}"
        scheme, host = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")[:2]
        self._origin = f"{scheme or ('http' if endpoint == emulator else 'https')}://{host}"
        self._path = f"/storage/v1/b/{quote(settings.bucket, safe='')}/o"
        self._key_headers = _key_headers(settings.encryption_key, directory, environment)
        self._kms = {"kmsKeyName": settings.kms_encryption_key} if settings.kms_encryption_key else {}
        self._authorization: Callable[[], dict[str, str]] = dict
        if settings.access_token and not settings.impersonate_service_account:
            self._authorization = {"Authorization": f"Bearer {settings.access_token.strip()}"}.copy
        elif endpoint != emulator:
            from berm.store.backends.gcs.identity import Identity

            self._authorization = Identity(settings, directory, environment).headers

    def get(self, key: str, known: Stored | None = None, with_key: bool = True) -> Stored:
        """Does not download `known` again."""
        query = {"alt": "media"} | ({"ifGenerationNotMatch": known.version} if known and known.version else {})
        reply = self._send("GET", self._object(key), key, query, self._key_headers if with_key else {}, (304, 404))
        if reply.status != 200:
            return known if known and reply.status == 304 else Stored()
        if not (generation := reply.headers.get("x-goog-generation")):
            raise failed("use", reply.place, "the reply does not name the object's generation")
        return Stored(reply.data, generation)

    def put(self, key: str, data: bytes, version: str | None = None, with_key: bool = True) -> str:
        """With `version`, raises `Conflict` unless that is the stored one."""
        query = {"uploadType": "media", "name": key} | (self._kms if with_key else {}) | _condition(version)
        headers = {"Content-Type": "application/json"} | (self._key_headers if with_key else {})
        return self._send("POST", f"/upload{self._path}", key, query, headers, body=data).decode(_Object).generation

    def remove(self, key: str, version: str | None = None) -> None:
        self._send("DELETE", self._object(key), key, _condition(version), {}, (404,))

    def delete(self, keys: Sequence[str]) -> None:
        for_each(self.remove, keys)

    def keys(self, prefix: str, delimiter: str = "") -> list[str]:
        query = {"prefix": prefix, "delimiter": delimiter, "fields": "items/name,nextPageToken"}
        keys: list[str] = []
        while True:
            listing = self._send("GET", self._path, prefix, query, {}).decode(_Listing)
            keys += (item.name for item in listing.items)
            if not listing.next_page_token:
                return keys
            query["pageToken"] = listing.next_page_token

    def _object(self, key: str) -> str:
        return f"{self._path}/{quote(key, safe='')}"

    def _send(
        self,
        method: str,
        path: str,
        key: str,
        query: Mapping[str, str],
        headers: dict[str, str],
        expected: tuple[int, ...] = (),
        body: bytes | None = None,
    ) -> Reply:
        url = f"{self._origin}{path}?{urlencode({name: value for name, value in query.items() if value})}"
        reply = self._web.request(method, url, f"gs://{self._name}/{key}", headers | self._authorization(), body)
        lacks_bucket = reply.status == 404 and b"bucket does not exist" in reply.data
        if reply.status in (200, 204, *expected) and not lacks_bucket:
            return reply
        if reply.status == 412 and "ifGenerationMatch" in query:
            raise Conflict
        # Downloads fail in plain text, and all else in JSON.
        message = reply.data[:300].decode(errors="replace")
        with suppress(BermError):
            message = reply.decode(_Failure).error.message
        raise failed("use", reply.place, f"HTTP {reply.status}. {message}", denied=reply.status == 403)


def _condition(version: str | None) -> dict[str, str]:
    return {} if version is None else {"ifGenerationMatch": version or "0"}


def _key_headers(given: str, directory: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """`given` is the key, or the path of a file that holds it."""
    if not given:
        return {}
    text = given.encode()
    with suppress(BermError):
        text = read_named_file("encryption_key", resolve(directory, given, environment))
    key = decode_aes_key("encryption_key", text)
    return {
        "x-goog-encryption-algorithm": "AES256",
        "x-goog-encryption-key": b64encode(key).decode(),
        "x-goog-encryption-key-sha256": b64encode(sha256(key).digest()).decode(),
    }
