"""Lists the tools, platforms, providers and versions that the given directories use, and their risks."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.fleets import INCOMPLETE, READING, read_fleet
from berm.fleet.inventory import take_inventory
from berm.fleet.reports import Reports

OPERANDS = "[DIR...]"
FLAGS = (Flag("-strict", f"Exit with {INCOMPLETE} if there is a risk."), *READING)


def run(call: Call) -> int:
    fleet = read_fleet(call, call.operands)
    inventory, reports = take_inventory(fleet), Reports(fleet)
    call.terminal.write(reports.inventory_json(inventory) if call.flags["json"] else reports.inventory(inventory))
    return INCOMPLETE if call.flags["strict"] and inventory.risks else 0
