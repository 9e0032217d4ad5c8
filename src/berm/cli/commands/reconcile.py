"""Keeps applying a configuration: new commits are applied and drift is reverted, until the process is stopped."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag, duration, one_of
from berm.cli.shared_flags import LISTEN, LOCK_TIMEOUT, PARALLELISM, VARIABLES
from berm.diagnostics import error
from berm.reconcile.gate import Policy
from berm.reconcile.log import Log
from berm.reconcile.loop import Loop
from berm.reconcile.monitoring import serving
from berm.reconcile.rounds import Reconciler
from berm.reconcile.sources import GitSource, LocalSource, Source
from berm.workspace.options import Interface

OPERANDS = ""
FLAGS = (
    Flag("-interval=DURATION", "Wait this long between rounds (default 30s).", duration, default=30),
    Flag("-git=URL", "Follow this repository, instead of the working directory."),
    Flag("-ref=REF", "With -git: the branch, tag or commit (default: the repository's HEAD)."),
    Flag("-path=DIR", "With -git: the folder that has the configuration."),
    Flag("-drift=MODE", '"revert" (the default), or only "report".', one_of("revert", "report"), default="revert"),
    Flag("-approval=MODE", '"automatic" (the default), or "manual" for every change.', one_of("automatic", "manual")),
    LISTEN,
    Flag("-once", "Run one round. Exit with 2 if it is suspended or waits for approval."),
    Flag("-json", "Write each message as a line of JSON."),
    LOCK_TIMEOUT,
    PARALLELISM,
    *VARIABLES,
)


def run(call: Call) -> int:
    flags, home = call.flags, Path.cwd()
    if flags["interval"] <= 0:
        raise error("Invalid option value", "-interval must be more than zero.")
    log = Log(call.terminal.write, flags["json"])
    policy = Policy(reverts_drift=flags["drift"] == "revert", is_manual=flags["approval"] == "manual")
    interface = Interface(listener=log.event)
    reconciler = Reconciler(_source(call, home), home, call.options(), call.environment, policy, interface)
    loop = Loop(reconciler, flags["interval"], log)
    call.on_interrupt = loop.stop
    if flags["once"]:
        outcome = loop.once()
        return 1 if outcome.failed else 0 if outcome.result in ("in sync", "applied") else 2
    with serving(flags["listen"], loop.statistics.is_ready, loop.statistics.text) as url:
        try:
            log.say(f"Reconciling. Metrics are at {url}/metrics" if url else "Reconciling", url=url)
            loop.run()
        except KeyboardInterrupt:
            log.say("Stopped")
    return 0


def _source(call: Call, home: Path) -> Source:
    flags = call.flags
    if flags["git"]:
        return GitSource(flags["git"], flags["ref"], flags["path"], home / ".berm" / "checkout", call.environment)
    if any(name in ("git", "ref", "path") for name, _ in flags.given):
        raise error("No repository", "-ref and -path need -git, with a URL. For a local folder, use -chdir.")
    return LocalSource(home)
