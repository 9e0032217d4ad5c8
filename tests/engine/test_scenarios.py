"""Plays every scenario in `scenarios/`."""

from pathlib import Path

import pytest

from tests.engine.playing import play, read_scenarios

FOLDER = Path(__file__).with_name("scenarios")
ON_AWS = FOLDER / "aws.txt"


def cases(paths):
    return [pytest.param(each, id=f"{path.stem}: {each.title}") for path in paths for each in read_scenarios(path)]


def assert_plays(scenario, berm, tofu, terraform, **options):
    peer = {"tofu": tofu, "terraform": terraform, "none": None}[scenario.peer]
    problems = list(play(scenario, berm, peer, **options))
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("scenario", cases(sorted(set(FOLDER.glob("*.txt")) - {ON_AWS})))
def test_scenario(scenario, berm, tofu, terraform):
    assert_plays(scenario, berm, tofu, terraform)


@pytest.mark.parametrize("scenario", cases([ON_AWS]))
def test_scenario_on_aws(scenario, berm, tofu, terraform, moto):
    assert_plays(scenario, berm, tofu, terraform, shared_world=True)
