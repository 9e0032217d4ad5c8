"""Shows which providers each module requires, and which ones the state uses."""

from berm.cli.call import Call
from berm.cli.shared_flags import TEST_DIRECTORY, VARIABLES
from berm.cli.trees import Branch, draw
from berm.model.declarations import Configuration
from berm.workspace.storage import state_providers
from berm.workspace.suite import Suite

OPERANDS = ""
FLAGS = (TEST_DIRECTORY, *VARIABLES)


def run(call: Call) -> int:
    workspace = call.workspace()
    workspace.directory.require_configuration()
    helpers = {each.module.directory: each for each in Suite(workspace.directory).helper_configurations()}
    tests = [(f"test module {directory}", _branches(each)) for directory, each in helpers.items()]
    text = f"\nProviders required by configuration:\n.\n{draw([*_branches(workspace.configuration), *tests])}"
    if used := sorted(state_providers(workspace.state())):
        text += "\nProviders required by state:\n" + "".join(f"\n    provider[{source}]\n" for source in used)
    call.terminal.line(text)
    return 0


def _branches(configuration: Configuration) -> list[Branch]:
    requirements = sorted(configuration.module.requirements.values(), key=lambda each: each.source)
    own: list[Branch] = [
        (f"provider[{each.source}] {', '.join(each.constraints)}".rstrip(), ()) for each in requirements
    ]
    return own + [(f"module.{name}", _branches(child)) for name, child in sorted(configuration.children.items())]
