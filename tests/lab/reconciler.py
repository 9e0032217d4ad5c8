"""A running `berm reconcile`, with its messages and its metrics."""

import contextlib
import json
import re
import signal
import urllib.request

from tests.lab.commands import kill_group
from tests.lab.servers import eventually


class Running:
    def __init__(self, process):
        self.process = process
        self.url = self.next("url")["url"]

    def next(self, field):
        return next(message for message in map(json.loads, self.process.stdout) if field in message)

    def get(self, path):
        with urllib.request.urlopen(self.url + path) as reply:
            return reply.read().decode()

    def rounds(self):
        return sum(map(int, re.findall(r"(?m)^berm_reconcile_rounds_total\S.* (\d+)$", self.get("/metrics"))))

    def wait_two_rounds(self):
        """The one that may have begun already, and one more."""
        count = self.rounds()
        eventually(lambda: self.rounds() >= count + 2)


@contextlib.contextmanager
def reconciling(berm, *arguments):
    with berm.start("reconcile", "-json", "-listen=0", *arguments) as process:
        try:
            yield Running(process)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            kill_group(process)
