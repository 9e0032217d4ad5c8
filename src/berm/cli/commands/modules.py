"""Lists the modules that the configuration calls, with their sources and versions."""

import msgspec

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import VARIABLES
from berm.cli.trees import Branch, draw
from berm.install.module_manifest import read_manifest
from berm.install.module_sources import redact
from berm.model.declarations import Configuration

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON."), *VARIABLES)


def run(call: Call) -> int:
    workspace = call.workspace()
    root = workspace.configuration
    installed = read_manifest(workspace.directory.data)

    def describe(module: Configuration) -> dict[str, str]:
        key = ".".join(module.path)
        record = installed.get(key)
        return {"key": key, "source": redact(module.source), "version": record.version if record else ""}

    def branch(module: Configuration) -> Branch:
        label = '"{name}"[{source}] {version}'.format(name=module.path[-1], **describe(module)).rstrip()
        return label, [branch(child) for _, child in sorted(module.children.items())]

    if call.flags["json"]:
        modules = sorted((describe(module) for module in root.walk() if module.path), key=lambda each: each["key"])
        call.terminal.write(msgspec.json.encode({"format_version": "1.0", "modules": modules}) + b"\n")
    elif root.children:
        tree = draw([branch(child) for _, child in sorted(root.children.items())])
        call.terminal.line(f"\nModules declared by configuration:\n.\n{tree}")
    else:
        call.terminal.line("No modules found in configuration.")
    return 0
