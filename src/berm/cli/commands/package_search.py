"""Lists a repository's packages whose name or description has the text. The exit code is 1 if none has."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.packages import REPOSITORY, repository
from berm.report.outline_text import columns
from berm.runbook.repository import Listing

OPERANDS = "[TEXT]"
FLAGS = (REPOSITORY, Flag("-versions", "List every version, and not only the newest."))


def run(call: Call) -> int:
    text = "".join(call.operands).lower()
    with repository(call) as source:
        listings = source.listings()
    found: dict[object, Listing] = {}
    for each in sorted(listings, key=lambda each: each.name):
        if text in f"{each.name}\n{each.description}".lower():
            found.setdefault(each if call.flags["versions"] else each.name, each)
    rows = [(each.name, each.version, each.app_version, each.description) for each in found.values()]
    call.view.say(
        columns([("NAME", "VERSION", "APP VERSION", "DESCRIPTION"), *rows]) if rows else "No package matches."
    )
    return int(not rows)
