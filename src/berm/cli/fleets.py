"""What `search`, `edit` and `inventory` share: their flags, and the reading of the directories."""

from berm.cli.call import Call
from berm.cli.flags import Flag, one_of
from berm.fleet.scanning import Fleet, scan
from berm.fleet.search import Query
from berm.workspace.places import cache_directory

INCOMPLETE = 3
"""The exit code that `-strict` asks for."""
READING = (
    Flag("-json", "Write one JSON document."),
    Flag("-cache=false", "Do not use or keep what earlier runs read."),
)
SELECTING = (
    Flag("-where=CONDITION", "Only resources for which this HCL expression over their attributes holds.", repeats=True),
    Flag("-uses=TARGET", "Only resources that refer to this address, type or kind, or name this ARN or alias."),
    Flag(
        "-format=NAME",
        "Only this format: terraform, kubernetes, cloudformation, arm, bicep or python.",
        one_of("terraform", "kubernetes", "cloudformation", "arm", "bicep", "python"),
        repeats=True,
    ),
)


def query_of(call: Call, selector: str) -> Query:
    return Query(selector, call.flags["where"], call.flags["uses"], call.flags["format"])


def read_fleet(call: Call, directories: list[str]) -> Fleet:
    return scan(directories or ["."], cache_directory(call.environment) if call.flags["cache"] else None)
