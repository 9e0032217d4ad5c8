"""A directory to apply configurations in, with or without a failure at the end."""

import re

import pytest

from tools.rollback_corpus.failure import MESSAGE, failing_last, rollback_lines


class Stack:
    def __init__(self, berm):
        self.berm = berm
        self.output = ""
        berm.env["BERM_SECRETS"] = "plaintext"

    def apply(self, text, *arguments, **options):
        self.berm.write(text)
        if not (self.berm.directory / ".terraform").exists():
            self.berm.init()
        return self._results(self.berm.apply(*arguments, **options))

    def fail(self, text, *arguments):
        """Apply `text` with a resource that fails after all of its own. Returns the rollback's result by address."""
        addresses = map(".".join, re.findall(r'^\s*resource "(\w+)" "(\w+)"', text, re.MULTILINE))
        results = self.apply(text + failing_last(addresses), *arguments, status=1)
        assert MESSAGE in self.output, self.output
        return results

    def roll_back(self, *arguments, **options):
        return self._results(self.berm("rollback", "-no-color", "-auto-approve", *arguments, **options))

    def assert_is(self, text):
        self.berm.write(text)
        plan = self.berm.plan("-detailed-exitcode", status=None)
        assert plan.returncode == 0, self.output + plan.stdout + plan.stderr

    def objects(self):
        resources = self.berm.state()["resources"]
        return {f"{each['type']}.{each['name']}": each["instances"][0]["attributes"] for each in resources}

    def _results(self, process):
        self.output = process.stdout + process.stderr
        print(self.output.rpartition("\nPlan: ")[2])
        return {address: result for address, (result, _) in rollback_lines(process.stdout).items()}


@pytest.fixture
def stack(berm):
    return Stack(berm)
