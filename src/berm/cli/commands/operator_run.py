"""Does one run for a Stack or a cloud resource, and reports in its status. The operator's Jobs run this."""

from pathlib import Path
from tempfile import TemporaryDirectory

from berm.cli.call import Call
from berm.operator.objects import Identity
from berm.operator.run import Run
from berm.reconcile.log import Log

OPERANDS = "KIND NAMESPACE NAME RUN_ID"
FLAGS = ()


def run(call: Call) -> int:
    kind, namespace, name, run_id = call.operands
    with TemporaryDirectory(prefix="berm-") as home:
        work = Run(Identity(kind, namespace, name), Path(home), call.environment, Log(call.terminal.write))
        call.on_interrupt = work.interrupt
        return 0 if work.perform(run_id) else 1
