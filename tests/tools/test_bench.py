"""The benchmark does the work that it names and reports it fairly. No test here depends on a time."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools.bench import chart, table
from tools.bench.measure import Cost, Failure
from tools.bench.shapes import SHAPES, write_shape

INSTANCES = {"modules": 11, "sets": 2}


def bench(*arguments):
    command = [sys.executable, "-m", "tools.bench", "--tools", "tofu", "--repeat=1", "--shapes=count", *arguments]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    return [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("| count")]


def cost(wall, capped=None):
    return Cost(wall, 0.5, 0.25, 40, 90, capped)


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_have_their_size(tofu, shape):
    write_shape(shape, 10, tofu.directory)
    tofu.init()
    assert f"Plan: {INSTANCES.get(shape, 10)} to add" in tofu.plan().stdout


def test_a_step_runs_after_those_it_needs():
    ((workload, step, wall, *_),) = bench("--sizes=2", "--steps=change")
    assert (workload, step) == ("count 2", "change")
    assert float(wall) > 0


def test_a_peer_whose_apply_was_stopped_goes_on_from_berms_state():
    apply, listing = bench(
        "--tools", "berm", "tofu", "--sizes=2", "--steps", "apply", "state-list", "--max-ratio=0.001"
    )
    assert apply[3].startswith("> ")
    assert listing[3] not in ("not reached", "failed")


def test_the_chart_shows_the_tables_of_its_page():
    docs = Path(__file__).parents[2] / "docs"
    rows = chart.speed_ups((docs / "performance.md").read_text())
    assert set(rows["count 1,000"]) == set(chart.STEPS)
    assert (docs / "performance.svg").read_text().splitlines() == "\n".join(chart.draw(rows)).splitlines()


def test_a_cap_stops_a_command_and_the_steps_that_need_it():
    init, plan = bench("--sizes=2", "--steps", "init", "plan", "--max-megabytes=1")
    assert "(memory)" in init[2]
    assert plan[2] == "not reached"


@pytest.mark.parametrize(
    ("tofu_runs", "terraform_runs", "speed_up"),
    [
        ([cost(9), cost(4), cost(3)], [cost(6)], "2.0x"),
        ([cost(60, "time")], [cost(20, "memory")], "> 10.0x"),
        ([cost(4), Failure("exited with 1")], [cost(6)], ""),
    ],
)
def test_speed_up_is_over_the_faster_peer(tofu_runs, terraform_runs, speed_up):
    row = table.row("count 10", "plan", {"berm": [cost(2)], "tofu": tofu_runs, "terraform": terraform_runs})
    assert row.startswith("| count 10 | plan | 2.00 |")
    assert f"| {speed_up} | 0.50 + 0.25; 40 / 90 |" in row
