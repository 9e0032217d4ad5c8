"""moto, the AWS emulator, and the environment that keeps every AWS client on it."""

import contextlib
import http.client
import sys
import zlib
from pathlib import Path

from tests.lab.servers import LOOPBACK, accepts_connections, free_port, serve

REGION = "us-east-1"
KEY = "testing"


class Moto:
    def __init__(self, port):
        self.port = port
        self.url = f"http://{LOOPBACK}:{port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_S3_USE_PATH_STYLE": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            # S3 Control puts the account id in front of the host name, and only a proxy keeps that on loopback.
            "HTTP_PROXY": self.url,
            # moto does not tunnel, so a client that ignores the endpoint fails here and never reaches AWS.
            "HTTPS_PROXY": self.url,
            "NO_PROXY": f"{LOOPBACK},localhost",
        }

    def client(self, service, region=REGION):
        """A botocore client, to arrange or inspect live objects from a test."""
        import botocore.config
        import botocore.session

        return botocore.session.Session().create_client(
            service,
            region_name=region,
            endpoint_url=self.url,
            aws_access_key_id=KEY,
            aws_secret_access_key=KEY,
            config=botocore.config.Config(proxies={}, s3={"addressing_style": "path"}),
        )

    def reset(self, regions=()):
        """Empty the account. In `regions`, the default network comes back with the same ids every time."""
        if regions:
            self.client("ec2", regions[0]).describe_vpcs()  # moto draws extra random numbers when it first loads EC2.
        self._post("reset")
        for region in regions:
            self._post(f"seed?a={zlib.crc32(region.encode())}")
            self.client("ec2", region).describe_vpcs()

    def _post(self, action):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=120)) as connection:
            connection.request("POST", f"/moto-api/{action}")
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"moto refused {action}: {response.read()!r}")


@contextlib.contextmanager
def run_moto(lab):
    port = free_port()
    with serve(
        [sys.executable, "-P", Path(__file__).with_name("moto_server.py"), "-H", LOOPBACK, "-p", str(port)],
        env=lab.bare_environment() | {"MOTO_IAM_LOAD_MANAGED_POLICIES": "true"},
        log=lab.scratch / f"moto-{port}.log",
        ready=lambda: accepts_connections(port),
    ):
        yield Moto(port)
