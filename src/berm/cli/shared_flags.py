"""The flags that several commands have. `Call.workspace` is what acts on them."""

from berm.cli.flags import Flag, duration, positive

EVERYWHERE = (
    Flag("-no-color", "Write no colour codes."),
    Flag("-compact-warnings", "Show only the summaries of warnings."),
    # It concerns only a backend that Berm refuses, but scripts pass it whatever the backend.
    Flag("-ignore-remote-version", ""),
    # These only choose how OpenTofu folds like messages together.
    Flag("-consolidate-warnings", ""),
    Flag("-consolidate-errors", ""),
)


def _checked_duration(text: str) -> str:
    duration(text)
    return text


SELECTIONS = (
    Flag("-namespace=NAME", "Kubernetes: the namespace of objects that name none."),
    Flag("-context=NAME", "Kubernetes: the kubeconfig context to use."),
    Flag("-stack=NAME", "The name of the stack, deployment or Helm release, if the root module is one."),
    Flag("-template=FILE", "The template to deploy, if the directory holds several."),
    Flag(
        "-timeout=DURATION", "Kubernetes: wait this long for an object to be healthy (default 5m).", _checked_duration
    ),
)
VARIABLES = (
    Flag("-var=NAME=VALUE", "Set a variable of the root module.", repeats=True),
    Flag("-var-file=FILE", "Set variables from a file.", repeats=True),
    *SELECTIONS,
)
LOCK_TIMEOUT = Flag("-lock-timeout=DURATION", "Wait this long for the lock, such as 30s.", duration, default=0)
LOCKING = (Flag("-lock=false", "Do not lock the state. Dangerous if others may use it meanwhile."), LOCK_TIMEOUT)
INPUT = Flag("-input=false", "Never ask a question; fail instead.")
PARALLELISM = Flag("-parallelism=N", "Make at most N provider calls at once (default 10).", positive, default=10)
SHOW_SENSITIVE = Flag("-show-sensitive", "Show sensitive values.")
TEST_DIRECTORY = Flag("-test-directory=DIR", 'Also look for test files here (default "tests").', default="tests")
STATE = Flag("-state=FILE", "With local state: read this file.")
STATE_OUT = Flag("-state-out=FILE", "With local state: write this file instead of the one that was read.")
BACKUP = Flag("-backup=FILE", 'With local state: keep the earlier state here, or nowhere with "-".')
LISTEN = Flag("-listen=ADDRESS", 'Serve health and metrics here (default 127.0.0.1:9742), or "off".', default="9742")
OPERATOR_IMAGE = Flag("-image=IMAGE", "The container image that has Berm.")
OPERATOR_NAMESPACE = Flag(
    "-namespace=NAME", "The operator's own namespace (default berm-system).", default="berm-system"
)

READING_STATE = (STATE, *VARIABLES)
WRITING_STATE = (*LOCKING, STATE, STATE_OUT, BACKUP, *VARIABLES)
