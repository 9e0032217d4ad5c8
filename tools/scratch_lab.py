"""The lab as the command-line tools use it: in a temporary folder, with a module registry if there are checkouts."""

import contextlib
import tempfile

from tests.lab.programs import Lab
from tools.module_registry import run_module_registry

# The peers write state in the clear, and so must Berm wherever it is compared with them.
PLAIN_STATE = {"BERM_SECRETS": "plaintext"}


@contextlib.contextmanager
def open_lab(checkouts):
    """Yield the lab and the environment for its commands."""
    with contextlib.ExitStack() as stack:
        lab = Lab(stack.enter_context(tempfile.TemporaryDirectory(prefix="berm-lab-")))
        env = lab.environment() | PLAIN_STATE
        if checkouts:
            env["TF_CLI_CONFIG_FILE"] = str(lab.cli_config(stack.enter_context(run_module_registry(checkouts))))
        yield lab, env
