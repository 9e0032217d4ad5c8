"""Sets up the backend, and installs the modules and providers that the configuration needs.

It is safe to run again at any time, and accepts what Terraform or OpenTofu has set up.
"""

from berm.cli.call import Call
from berm.cli.flags import Flag, one_of, refused
from berm.cli.shared_flags import INPUT, LOCKING, TEST_DIRECTORY, VARIABLES
from berm.workspace.options import InitOptions

OPERANDS = ""
FLAGS = (
    Flag("-backend=false", "Leave the backend as it is."),
    Flag("-backend-config=SETTING", "Add NAME=VALUE, or a file of settings, to the backend block.", repeats=True),
    Flag("-migrate-state", "Copy the state to a backend that has changed."),
    Flag("-force-copy", "The same, without asking."),
    Flag("-reconfigure", "Use a backend that has changed, and copy nothing from the old one."),
    Flag("-from-module=SOURCE", "First copy this module into the directory, which must be empty."),
    Flag("-get=false", "Install no modules."),
    Flag("-upgrade", "Select the newest modules and providers that the constraints allow."),
    Flag("-lockfile=MODE", 'With "readonly", never change the lock file.', one_of("readonly", "")),
    Flag("-plugin-dir=DIR", "Install providers only from this directory.", repeats=True),
    Flag("-json", "Write a stream of JSON messages, and ask nothing."),
    TEST_DIRECTORY,
    refused("-enable-pluggable-state-storage-experiment", "State stores that providers supply are an experiment."),
    refused("-create-default-workspace=BOOL", "It concerns only state stores that providers supply."),
    INPUT,
    *LOCKING,
    *VARIABLES,
)


def run(call: Call) -> int:
    call.stream_json()
    flags = call.flags
    options = InitOptions(
        backend=flags["backend"],
        backend_config=flags["backend-config"],
        migrate_state=flags["migrate-state"],
        force_copy=flags["force-copy"],
        reconfigure=flags["reconfigure"],
        get=flags["get"],
        upgrade=flags["upgrade"],
        readonly_lock_file=flags["lockfile"] == "readonly",
        plugin_directories=flags["plugin-dir"],
        from_module=flags["from-module"],
    )
    workspace = call.workspace()
    has_configuration = workspace.init(options)
    call.view.diagnostics(list(dict.fromkeys(workspace.directory.take_warnings())))
    if not has_configuration:
        call.view.success("Berm initialized in an empty directory! Write a .tf file, and run init again.")
        return 0
    call.view.success("\nBerm has been successfully initialized!")
    if not call.environment.get("TF_IN_AUTOMATION"):
        call.view.say('\nRun "berm plan" to see what an apply would change.')
    return 0
