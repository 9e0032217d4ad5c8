"""One Google Cloud Storage bucket, written from the API's documentation, with Google's token endpoints beside it.

The emulator on PyPI has no generation preconditions, on which every lock depends. Both peers work against this one.
"""

import itertools
import json
from typing import NamedTuple
from urllib.parse import unquote

from tests.lab.web_server import WebServer

BUCKET = "states"
TOKEN = "lab-access-token"
# Far below the real 1,000, so that every listing of any size needs paging.
_PAGE = 3


class Blob(NamedTuple):
    data: bytes
    generation: int
    key_digest: str | None
    kms_key: str | None


class Gcs(WebServer):
    def __init__(self):
        super().__init__()
        self.objects = {}
        self._generations = itertools.count(1_700_000_000_000_001)
        self.settings = {"bucket": BUCKET, "storage_custom_endpoint": f"{self.url}/storage/v1/"}
        # A client that looks for Google, or for its metadata server, finds only this.
        self.env = {"HTTP_PROXY": self.url, "HTTPS_PROXY": self.url, "GCE_METADATA_HOST": self.host}

    def answer(self, request):
        if request.path == "/token":
            return 200, {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return _failure(401, "Invalid Credentials")
        match request.method, request.path.split("/")[1:]:
            case "POST", ["upload", "storage", "v1", "b", bucket, "o"]:
                action, name = self._upload, request.query["name"]
            case "GET", ["storage", "v1", "b", bucket, "o"]:
                action, name = self._list, ""
            case method, ["storage", "v1", "b", bucket, "o", name]:
                action, name = self._delete if method == "DELETE" else self._get, unquote(name)
            case "GET", [bucket, *parts]:
                action, name, request.query["alt"] = self._get, unquote("/".join(parts)), "media"
            case _:
                return _failure(400, "Unknown request")
        if bucket != BUCKET:
            return _failure(404, "The specified bucket does not exist.")
        found = self.objects.get(name)
        if not found and action in (self._get, self._delete):
            return _failure(404, f"No such object: {bucket}/{name}")
        generation = str(found.generation if found else 0)
        if request.query.get("ifGenerationMatch", generation) != generation:
            return _failure(412, "At least one of the pre-conditions you specified did not hold.")
        if request.query.get("ifGenerationNotMatch") == generation:
            return 304, b""
        return action(request, name)

    def _upload(self, request, name):
        data = request.body
        if request.query["uploadType"] == "multipart":
            media = data.split(f"--{request.headers.get_boundary()}".encode())[2]
            data = media.partition(b"\r\n\r\n")[2].removesuffix(b"\r\n")
        key_digest = request.headers["x-goog-encryption-key-sha256"]
        self.objects[name] = Blob(data, next(self._generations), key_digest, request.query.get("kmsKeyName"))
        return 200, self._resource(name)

    def _get(self, request, name):
        blob = self.objects[name]
        if request.query.get("alt") != "media":
            return 200, self._resource(name)
        if request.headers["x-goog-encryption-key-sha256"] != blob.key_digest:
            return 400, b"The provided encryption key is incorrect."
        return 200, blob.data, {"x-goog-generation": blob.generation}

    def _delete(self, request, name):
        del self.objects[name]
        return 204, b""

    def _list(self, request, name):
        prefix, delimiter, after = (request.query.get(key, "") for key in ("prefix", "delimiter", "pageToken"))
        names = sorted(name for name in self.objects if name.startswith(prefix) and name > after)
        page = names[:_PAGE]
        items = [self._resource(name) for name in page if not (delimiter and delimiter in name[len(prefix) :])]
        reply = {"items": items, "nextPageToken": page[-1] if names[_PAGE:] else None}
        return 200, {key: value for key, value in reply.items() if value}

    def _resource(self, name):
        blob = self.objects[name]
        return {"bucket": BUCKET, "name": name, "generation": str(blob.generation), "size": str(len(blob.data))}


def _failure(status, message):
    return status, json.dumps({"error": {"code": status, "message": message}}).encode()
