"""The one list of commands. `state list` is the module `berm.cli.commands.state_list`, imported only when used."""

COMMANDS = {
    "init": "Install providers and modules, and set up the backend",
    "validate": "Check the configuration",
    "plan": "Show what an apply would change",
    "apply": "Create or update infrastructure",
    "destroy": "Delete everything that the state tracks",
    "console": "Evaluate expressions interactively",
    "drift": "Show what changed outside Berm",
    "edit": "Change resources across many repositories",
    "fmt": "Rewrite files in the canonical style",
    "force-unlock": "Release a lock whose holder is gone",
    "get": "Install or update modules",
    "graph": "Print the dependency graph in DOT",
    "history": "List the last applies",
    "import": "Start tracking an object that already exists",
    "inventory": "List what many repositories use, and their risks",
    "login": "Obtain and store a token for a host",
    "logout": "Remove a host's stored token",
    "metadata functions": "Print the signatures of the built-in functions",
    "modules": "List the modules that the configuration calls",
    "operator": "Run the Kubernetes operator",
    "operator crds": "Print custom resource definitions for a provider's types",
    "operator manifests": "Print what installs the operator, or enables a namespace",
    "operator run": "Do one run for a Stack, as the operator's Jobs do",
    "output": "Show the root module's outputs",
    "package build": "Pack a package as an archive",
    "package convert": "Make a package of a Helm chart",
    "package index": "Write the index of a folder of archives",
    "package install": "Download a package and apply it",
    "package search": "List the packages in a repository",
    "package verify": "Check a package, and render all its plans",
    "providers": "Show which providers are required, and by what",
    "providers lock": "Record checksums for other platforms in the lock file",
    "providers mirror": "Copy the required providers into a mirror",
    "providers schema": "Print the providers' schemas",
    "reconcile": "Keep applying a directory or a git ref, and revert drift",
    "reconcile approve": "Approve the plan that the reconciler waits with",
    "reconcile resume": "Let a suspended reconciler carry on",
    "reconcile status": "Show what the reconciler applied, and what it waits for",
    "reconcile suspend": "Stop the reconciler from changing anything",
    "recover": "Settle creates that a crash left in doubt",
    "refresh": "Update the state to match the real objects",
    "rollback": "Put back what an apply changed",
    "run": "Run a day-2 plan, such as a backup",
    "search": "Find resources across many repositories",
    "show": "Show the state or a saved plan",
    "state decrypt": "Store the state in plaintext again",
    "state encrypt": "Encrypt the state, making a key if there is none",
    "state list": "List the objects in the state",
    "state mv": "Give objects in the state another address",
    "state pull": "Print the state",
    "state push": "Replace the state with a file",
    "state replace-provider": "Hand objects in the state to another provider",
    "state rm": "Stop tracking objects, without deleting them",
    "state show": "Show one object in the state",
    "synth": "Print what manifests, charts and templates render to",
    "state why": "Trace a planned change back to its cause",
    "taint": "Mark an object to be replaced",
    "test": "Run the test files",
    "untaint": "Take that mark off again",
    "version": "Show Berm's version",
    "workspace delete": "Delete a workspace",
    "workspace list": "List the workspaces",
    "workspace new": "Create a workspace and select it",
    "workspace select": "Select a workspace",
    "workspace show": "Show the selected workspace's name",
}

REFUSED = {
    "query": "Berm does not run queries. Write import blocks for the objects that you want to manage.",
    "stacks": "It drives a hosted service.",
    "state identities": 'Identities are in the output of "berm state pull".',
}
"""The peers' commands that Berm does not have."""

ALIASES = {"state ls": "state list", "state move": "state mv", "state remove": "state rm"}

USING_PROVIDERS = frozenset(
    {"drift", "validate", "plan", "apply", "destroy", "refresh", "import", "console", "rollback"}
)
"""For these, providers are started before anything heavy is imported."""


def module_name(command: str) -> str:
    """`import` is a keyword, so its module has an underscore after it."""
    name = command.replace(" ", "_").replace("-", "_")
    return f"berm.cli.commands.{name}{'_' if name == 'import' else ''}"


def subcommands(group: str) -> dict[str, str]:
    """With an empty `group`, the first words of all commands."""
    if group:
        return {name.partition(" ")[2]: summary for name, summary in COMMANDS.items() if name.startswith(f"{group} ")}
    firsts = dict.fromkeys(name.partition(" ")[0] for name in COMMANDS)
    return {name: COMMANDS.get(name) or f"Subcommands: {', '.join(subcommands(name))}" for name in firsts}
