"""A `modules.v1` registry on loopback that serves the git tags of checkouts, as the public registries do."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.servers import LOOPBACK
from tools.corpus import find_checkout, git

ROUTE = re.compile(
    r"/v1/modules/(?P<namespace>[\w-]+)/(?P<name>[\w-]+)/(?P<system>\w+)/"
    r"(?:versions|(?P<version>[\w.-]+)/(?P<action>download|source\.tar\.gz))"
)
VERSION_TAG = re.compile(r"v?\d+\.\d+\.\d+(-[\w.]+)?")


@contextlib.contextmanager
def run_module_registry(checkouts):
    """Yield the service's URL, for a `host` block of the CLI configuration."""
    with ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        server.checkouts = checkouts
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/v1/modules/"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = _answer(self.server.checkouts, self.path.partition("?")[0])
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Requests are not worth a line each in the comparison's output."""


def _answer(checkouts, path):
    route = ROUTE.fullmatch(path)
    checkout = route and find_checkout(checkouts, "{namespace}/terraform-{system}-{name}".format_map(route))
    if not checkout:
        return 404, {}, b""
    tags = {tag.removeprefix("v"): tag for tag in git(checkout, "tag").decode().split() if VERSION_TAG.fullmatch(tag)}
    if route["version"] is None:
        listing = {"modules": [{"versions": [{"version": version} for version in tags]}]}
        return 200, {"Content-Type": "application/json"}, json.dumps(listing).encode()
    if route["version"] not in tags:
        return 404, {}, b""
    if route["action"] == "download":
        return 204, {"X-Terraform-Get": "./source.tar.gz"}, b""
    archive = git(checkout, "archive", "--format=tar.gz", tags[route["version"]])
    return 200, {"Content-Type": "application/gzip"}, archive
