"""Removes a host's stored token. The token itself stays valid until it is revoked at the host."""

from berm.cli.call import Call
from berm.install.cli_config import load_cli_config
from berm.install.login import logout

OPERANDS = "HOSTNAME"
FLAGS = ()


def run(call: Call) -> int:
    host = call.operands[0]
    removed = logout(host, load_cli_config(call.environment))
    call.terminal.line(f"Removed the token for {host}." if removed else f"No credentials for {host} are stored.")
    return 0
