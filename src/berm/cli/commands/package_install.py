"""Downloads a package, checks its digest, puts it in DIR (by default its name) and applies it there.

PACKAGE is a name in the repository, or an archive's URL or file. If DIR holds an earlier version, this is an upgrade.
"""

import os
from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.packages import REPOSITORY, is_archive, repository
from berm.cli.planning import ALLOW_DATA_LOSS, AUTO_APPROVE, RUNNING, plan_and_apply
from berm.diagnostics import error
from berm.model.plans import PlanOptions
from berm.runbook.packaging import copy_package
from berm.runbook.repository import VARIABLE, is_url, read_folder

OPERANDS = "PACKAGE [DIR]"
FLAGS = (
    REPOSITORY,
    Flag("-version=VERSION", "The package's version, if not the newest."),
    Flag("-app-version=VERSION", "The application's version, if not the newest."),
    Flag("-digest=SHA256", "What an archive's digest must be. A URL needs it."),
    Flag("-apply=false", "Only put the files in DIR."),
    AUTO_APPROVE,
    ALLOW_DATA_LOSS,
    *RUNNING,
)


def run(call: Call) -> int:
    call.stream_json()
    flags, wanted = call.flags, call.operands[0]
    if is_url(wanted) and not flags["digest"]:
        raise error("Package cannot be verified", "Pass -digest with a URL, or install the package by its name.")
    if (flags["version"] or flags["app-version"]) if is_archive(wanted) else flags["digest"]:
        raise error("Incompatible options", "-digest goes with an archive, and -version and -app-version with a name.")
    with repository(call) as source:
        if is_archive(wanted):
            folder = source.unpacked(wanted, flags["digest"])
        else:
            folder = source.fetch(wanted, flags["version"], flags["app-version"])[0]
    package = read_folder(folder).package
    assert package
    destination = Path(call.operands[1] if call.operands[1:] else package.name)
    copy_package(folder, destination)
    call.view.say(f"{package.name} {package.version} is in {destination}.")
    if not flags["apply"]:
        return 0
    # What the command line names is relative to where it was typed.
    flags.given = [(name, os.path.abspath(value) if name == "var-file" else value) for name, value in flags.given]
    call.environment = {**call.environment, VARIABLE: source.address}
    os.chdir(destination)
    return plan_and_apply(call, PlanOptions())
