"""Obtains an API token for a registry's host, in the browser, and stores it where the peers look for it too."""

from berm.cli.call import Call
from berm.cli.shared_flags import INPUT
from berm.diagnostics import error
from berm.install.cli_config import load_cli_config
from berm.install.login import login

OPERANDS = "HOSTNAME"
FLAGS = (INPUT,)


def run(call: Call) -> int:
    def ask_token(question: str) -> str:
        try:
            return call.terminal.ask(question, "", secret=True)
        except EOFError:
            raise error("Login cancelled", "No token was given.") from None

    host = call.operands[0]
    if not call.may_ask:
        raise error("Login is interactive", "Without input, give the token in a TF_TOKEN_ variable instead.")
    place = login(host, load_cli_config(call.environment), ask_token=ask_token, progress=call.view.say)
    call.terminal.success(f"Success! The token for {host} is stored in {place}.")
    return 0
