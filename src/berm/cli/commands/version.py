"""Shows Berm's version, the peers' versions whose language it implements, and the providers that are selected here."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.install.layout import LOCK_FILE, current_platform, scan_lock_file
from berm.version import OPENTOFU_VERSION, TERRAFORM_VERSION, VERSION

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON."), Flag("-as-peer", ""))


def run(call: Call) -> int:
    selections = {source: version for source, version, _ in scan_lock_file(LOCK_FILE)}
    if call.flags["json"]:
        import json

        document = {
            "berm_version": VERSION,
            "terraform_version": OPENTOFU_VERSION,
            "platform": current_platform(),
            "provider_selections": selections,
        }
        call.terminal.line(json.dumps(document, indent=2))
        return 0
    # Terragrunt takes the first two words of `-version` for the dialect and its version, and refuses one below 0.12.
    first = f"OpenTofu v{OPENTOFU_VERSION} compatible: Berm v{VERSION}" if call.flags["as-peer"] else f"Berm v{VERSION}"
    lines = [
        first,
        f"on {current_platform()}",
        f"implements the language of Terraform v{TERRAFORM_VERSION} and OpenTofu v{OPENTOFU_VERSION}",
        *[f"+ provider {source} v{version}" for source, version in selections.items()],
    ]
    call.terminal.line("\n".join(lines))
    return 0
