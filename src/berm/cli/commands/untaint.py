"""Takes the mark of being damaged off an object, so that the next apply keeps it."""

from berm.cli.call import Call
from berm.cli.commands import taint

OPERANDS = taint.OPERANDS
FLAGS = taint.FLAGS


def run(call: Call) -> int:
    return taint.run(call, tainted=False)
