"""Every line of the benchmark of commands still runs."""

import subprocess
import sys
from pathlib import Path

from tools.bench.commands import ROWS


def test_each_command_gets_a_time():
    command = [sys.executable, "-m", "tools.bench.commands", "--tools=berm", "--sizes=20"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert sum(line.endswith(") |") for line in result.stdout.splitlines()) == sum(map(len, ROWS.values()))
