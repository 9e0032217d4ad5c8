"""A moto whose CloudFormation can be made slow, failing or throttled, and given the replies that it lacks."""

import contextlib
import json
import sys
import uuid
from pathlib import Path

from tests.lab.aws import Moto
from tests.lab.servers import LOOPBACK, accepts_connections, free_port, serve


class ScriptedMoto(Moto):
    def __init__(self, port, path):
        super().__init__(port)
        self._path = path
        self.script()

    def script(self, *, seconds=0, failing=None, rollback_fails=False, errors=None, replies=None):
        """Holds until the next call, and empties the log.

        `seconds` is how long an operation takes. `failing` gives reasons by logical id. By action, `errors` has the
        codes for its first calls (None lets one through), and `replies` the answer, which must fit botocore's model.
        """
        for action, reply in (replies or {}).items():
            _check_reply(self.client("cloudformation").meta.service_model.operation_model(action), reply)
        plan = {"seconds": seconds, "failing": failing or {}, "rollback_fails": rollback_fails}
        plan |= {"id": uuid.uuid4().hex, "errors": errors or {}, "replies": replies or {}}
        pending = self._path.with_suffix(".new")
        pending.write_text(json.dumps(plan))
        pending.replace(self._path)
        self._path.with_suffix(".log").write_text("")

    def calls(self, action):
        """Each has `time` and `parameters`. The action "Finished" stands for the end of a stack operation."""
        entries = map(json.loads, self._path.with_suffix(".log").read_text().splitlines())
        return [entry for entry in entries if entry["action"] == action]

    def reset(self, regions=()):
        super().reset(regions)
        self.script()

    def bootstrap_cdk(self):
        """As much of `cdk bootstrap` as a deployment to moto needs."""
        self.client("ssm").put_parameter(Name="/cdk-bootstrap/hnb659fds/version", Value="30", Type="String")
        self.client("s3").create_bucket(Bucket="cdk-hnb659fds-assets-123456789012-us-east-1")


def _check_reply(operation, reply):
    from botocore.validate import validate_parameters

    def check_enums(shape, value):
        if shape.type_name == "structure":
            for name, item in value.items():
                check_enums(shape.members[name], item)
        elif shape.type_name == "list":
            for item in value:
                check_enums(shape.member, item)
        elif getattr(shape, "enum", None):
            assert value in shape.enum, f"{value} is not a {shape.name}"

    validate_parameters(reply, operation.output_shape)
    check_enums(operation.output_shape, reply)


@contextlib.contextmanager
def run_scripted_moto(lab):
    port = free_port()
    path = lab.scratch / f"cloudformation-{port}.json"
    moto = ScriptedMoto(port, path)
    with serve(
        [sys.executable, "-P", Path(__file__).with_name("cloudformation_server.py"), "-H", LOOPBACK, "-p", str(port)],
        env=lab.bare_environment() | {"LAB_CLOUDFORMATION": str(path)},
        log=lab.scratch / f"moto-{port}.log",
        ready=lambda: accepts_connections(port),
    ):
        yield moto
