"""Deletes every object that the state tracks, after showing the plan. The same as "berm apply -destroy"."""

from berm.cli.call import Call
from berm.cli.planning import ALLOW_DATA_LOSS, AUTO_APPROVE, REFRESH, RUNNING, TARGETING, plan_and_apply, plan_options

OPERANDS = ""
FLAGS = (AUTO_APPROVE, REFRESH, *TARGETING, ALLOW_DATA_LOSS, *RUNNING)


def run(call: Call) -> int:
    call.stream_json()
    return plan_and_apply(call, plan_options(call, "destroy"))
