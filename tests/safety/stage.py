"""Real applies on moto that can be cut off at a chosen request, with their state in any backend."""

import contextlib
import http.client
import shutil
import time
from collections import Counter
from urllib.parse import urlencode

import psutil

from berm.engine.undo.rules import attributes_of
from berm.workspace.options import Options
from berm.workspace.workspace import Workspace
from tests.lab.servers import LOOPBACK
from tests.lab.web_server import WebServer

BACKENDS = ("local", "s3", "s3, its key only", "pg")
BUCKET, KEY = "states", "app.tfstate"
DENIED = (403, b"<Error><Code>AccessDenied</Code></Error>")
UNAVAILABLE = (503, b"<Error><Code>ServiceUnavailable</Code></Error>")
WINDOW = 4

# A VPC gets a random id, so nothing can look for it. A user has a name, so a lookup can.
_RESOURCES = """
locals { names = toset([for n in range(%d, %d) : "n${n}"]) }
resource "aws_vpc" "each" {
  for_each   = local.names
  cidr_block = "10.0.0.0/16"
  tags       = { Name = each.key }
}
resource "aws_iam_user" "each" {
  for_each = local.names
  name     = each.key
  tags     = { Vpc = aws_vpc.each[each.key].id }
}
"""


class Front(WebServer):
    """Passes requests on to moto, one at a time."""

    def __init__(self, moto):
        super().__init__()
        self._port = moto.port

    def answer(self, request):
        if len(request.body) < int(request.headers.get("Content-Length", 0)):
            return UNAVAILABLE  # Its sender was killed.
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self._port)) as connection:
            # S3 marks a batch of deletes by a parameter with no value, which `query` lacks.
            query = "delete" if request.method == "POST" and request.path != "/" else urlencode(request.query)
            connection.request(request.method, f"{request.path}?{query}", request.body, dict(request.headers))
            reply = connection.getresponse()
            return reply.status, reply.read(), {n: v for n, v in reply.getheaders() if n in ("ETag", "Content-Type")}


class Stage:
    def __init__(self, berm, moto, front, backend, database):
        self.moto = moto
        self.database = database
        self.first = 0
        """The configuration has the `WINDOW` names from this number on."""
        self.process = None
        self._front = front
        self._backend = backend
        self._watch = lambda request: None
        self._ec2, self._iam = moto.client("ec2"), moto.client("iam")
        self.berm = berm.at("work")
        self.berm.env |= {"AWS_ENDPOINT_URL": front.url}
        moto.client("s3").create_bucket(Bucket=BUCKET)
        front.interfere = self._interfere
        self._write()
        self.berm.init()
        self._initialised = shutil.copytree(self.berm.directory, berm.directory / "initialised", symlinks=True)

    def _interfere(self, request):
        is_beside_state = request.path.startswith(f"/{BUCKET}") and not request.path.endswith((KEY, f"{KEY}.tflock"))
        return DENIED if is_beside_state and self._backend == "s3, its key only" else self._watch(request)

    def _write(self):
        if self._backend == "local":
            backend = 'backend "local" {}'
        elif self._backend == "pg":
            backend = f'backend "pg" {{ conn_str = "{self.database.url}" }}'
        else:
            settings = (
                f'bucket = "{BUCKET}"\nkey = "{KEY}"\nuse_lockfile = true\nuse_path_style = true\nmax_retries = 1'
            )
            backend = f'backend "s3" {{\n{settings}\n}}'
        self.berm.write(f"terraform {{\n{backend}\n}}\n" + _RESOURCES % (self.first, self.first + WINDOW))

    def apply(self, watch):
        """`watch` sees each request before moto does, and may reply instead. Returns the exit code and output."""
        self._write()
        with self._front.turn:
            self.process = self.berm.start("apply", "-auto-approve", "-no-color", "-parallelism=3", "-lock-timeout=1m")
            self._watch = watch
        with self.process:
            output = "".join(self.process.communicate(timeout=self.berm.timeout))
        with self._front.turn:
            self._watch = lambda request: UNAVAILABLE
        self._check_no_process_is_left()
        with self._front.turn:
            self._watch = lambda request: None
        return self.process.returncode, output

    def _check_no_process_is_left(self):
        deadline, here = time.monotonic() + 60, str(self.berm.directory)
        while left := [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == here]:
            assert time.monotonic() < deadline, f"still running: {left}"
            time.sleep(0.05)

    def change_machine(self):
        if self._backend != "local":
            shutil.rmtree(self.berm.directory)
            shutil.copytree(self._initialised, self.berm.directory, symlinks=True)
            self._write()

    def live(self):
        """The type, name and id of each object that moto has."""
        vpcs = [each for each in self._ec2.describe_vpcs()["Vpcs"] if not each["IsDefault"]]
        users = [each["UserName"] for each in self._iam.list_users()["Users"]]
        return [("aws_vpc", each["Tags"][0]["Value"], each["VpcId"]) for each in vpcs] + [
            ("aws_iam_user", name, name) for name in users
        ]

    def check_and_recover(self):
        """Every object is tracked or named. Answers `berm recover` as a person would, and returns how often."""
        live = self.live()
        assert max(Counter(each[:2] for each in live).values(), default=1) == 1, f"duplicates: {live}"
        with Workspace(self.berm.directory, Options(lock_timeout=60), environment=self.berm.env) as workspace:
            state = workspace.state()
            tracked = {attributes_of(stored)["id"] for stored in state.objects.values()}
            untracked = {(type_name, name): id for type_name, name, id in live if id not in tracked}
            doubts = [intent for intent in state.doubts.values() if intent.action == "create"]
            assert untracked.keys() <= {(each.address.type, each.address.key) for each in doubts}, "a silent orphan"
            # The next apply adopts by itself what a lookup proves.
            found = {each.address: untracked.get((each.address.type, each.address.key)) for each in doubts}
            asked = [each.address for each in doubts if not (each.absent_before and found[each.address])]
            for address in asked:
                workspace.recover(address, found[address])
        return len(asked)

    def check_converges(self):
        status, output = self.apply(lambda request: None)
        assert status == 0, output
        assert self.check_and_recover() == 0
        names = [f"n{number}" for number in range(self.first, self.first + WINDOW)]
        expected = [(type_name, name) for type_name in ("aws_iam_user", "aws_vpc") for name in names]
        assert sorted(each[:2] for each in self.live()) == sorted(expected)
