"""The steps of one comparison.

Each tool gets a turn on a fresh copy, at the same path and in the same empty AWS account: it plans, applies and plans
again. The other tool then takes the directory over, plans on that state and destroys it.
"""

import tempfile
from pathlib import Path

from tests.lab.commands import CommandFailed
from tools.compare.differences import Difference, find_differences
from tools.compare.documents import actions_only, load, plan_facts, state_facts, with_unannounced_unknowns
from tools.configurations import copy_configuration, network_regions
from tools.scratch_lab import PLAIN_STATE

LEVELS = ("error", "plan", "apply", "converge")


def compare(directory, candidate, reference, *, level="converge", arguments=(), moto=None):
    """Return the differences between two `Command`s on a copy of `directory`, going as far as `level`.

    `error`: both refuse to plan. `plan`: the plans. `apply`: also the states, and each tool's plan on the other's.
    `converge`: each also destroys what the other made. A command that fails is a difference, even if both do.
    `arguments` go to `plan` and `destroy`.
    """
    if level not in LEVELS:
        raise ValueError(f"level must be one of {', '.join(LEVELS)}")
    with tempfile.TemporaryDirectory(prefix="berm-compare-") as scratch:
        session = _Session(Path(directory), Path(scratch), level, arguments, moto)
        try:
            session.take_turn(reference, candidate, owner_is_reference=True)
            session.take_turn(candidate, reference, owner_is_reference=False)
        except CommandFailed as failure:
            session.differences.append(Difference("command", session.step, "success", str(failure)))
        return session.differences


class _Session:
    """Checks each result as soon as it has both sides, so that a later failure loses none of them."""

    def __init__(self, directory, scratch, level, arguments, moto):
        self.directory = directory
        self.scratch = scratch
        self.level = level
        self.arguments = arguments
        self.moto = moto
        self.differences = []
        self.step = ""
        self._expected = {}
        self._unknowns = None

    def take_turn(self, owner, other, *, owner_is_reference):
        self.step = f"{owner.name} on a fresh copy"
        owner, other = self._prepare(owner, other)
        owner.init()
        if self.level == "error":
            self._expect_refusal(owner)
            return
        self._record("plan", self._plan(owner))
        if self.level == "plan":
            return
        owner.apply("saved.plan")
        self._record("state", self._state(owner))
        own_plan = self._plan(owner)
        self._record("actions of the second plan", actions_only(own_plan))

        self.step = f"{other.name} on {owner.name}'s state"
        other.init()
        plans = (own_plan, self._plan(other))
        self._check(f"second plan on {owner.name}'s state", *(plans if owner_is_reference else reversed(plans)))
        if self.level == "converge":
            other.destroy(*self.arguments)
            left = self._state(other)
            self._check(f"destroy by {other.name}", left | {"resources": {}, "outputs": {}}, left)

    def _prepare(self, *commands):
        place = copy_configuration(self.directory, self.scratch / "copy")
        commands = [command.at(place) for command in commands]
        for command in commands:
            command.env |= PLAIN_STATE | (self.moto.env if self.moto else {})
        if self.moto:
            self.moto.reset(network_regions(place))
        return commands

    def _expect_refusal(self, command):
        errors = command.plan(*self.arguments, status=1).stderr
        if "Error" not in errors or "Traceback (most recent call last)" in errors:
            self.differences.append(Difference("refusal", command.name, "an error message", errors))

    def _plan(self, command):
        command.plan("-out=saved.plan", *self.arguments)
        return plan_facts(load(command("show", "-json", "saved.plan").stdout))

    def _state(self, command):
        path = command.directory / "terraform.tfstate"
        state = load(path.read_bytes()) if path.exists() else {"version": None}
        # Only the reference, whose state comes first, decides what may differ.
        self._unknowns = self._unknowns or with_unannounced_unknowns(self._expected["plan"], state)
        return state_facts(state, self._unknowns)

    def _record(self, stage, facts):
        """The reference goes first, so the first facts of a stage are the expected ones."""
        if stage in self._expected:
            self._check(stage, self._expected[stage], facts)
        else:
            self._expected[stage] = facts

    def _check(self, stage, expected, actual):
        self.differences.extend(find_differences(stage, expected, actual))
