"""Runs the Kubernetes operator, which starts a Job whenever a Stack or a cloud resource needs work."""

from berm.cli.call import Call
from berm.cli.flags import Flag, positive
from berm.cli.shared_flags import LISTEN, OPERATOR_IMAGE, OPERATOR_NAMESPACE
from berm.diagnostics import error
from berm.operator.api import Api
from berm.operator.service import Operator
from berm.reconcile.log import Log
from berm.reconcile.monitoring import serving

OPERANDS = ""
FLAGS = (
    OPERATOR_IMAGE,
    OPERATOR_NAMESPACE,
    Flag("-max-runs=N", "Run at most N Jobs at once in each namespace (default 10).", positive, default=10),
    LISTEN,
)


def run(call: Call) -> int:
    flags, log = call.flags, Log(call.terminal.write)
    if not flags["image"]:
        raise error("No image", 'Name the image for runs with -image. See also "berm operator manifests -help".')
    operator = Operator(Api(call.environment), flags["namespace"], flags["image"], flags["max-runs"], log.say)
    with serving(flags["listen"], operator.is_ready, operator.metrics) as url:
        try:
            log.say(f"Started. Metrics are at {url}/metrics" if url else "Started")
            operator.run()
        except KeyboardInterrupt:
            log.say("Stopped")
    return 0
