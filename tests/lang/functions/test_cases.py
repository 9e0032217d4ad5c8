"""Runs `cases/*.txt`: an expression on one line, then its outcome, indented, in the notation of `outcomes`."""

import re
from pathlib import Path

import pytest

from berm.lang.functions import library
from tests.lang.functions.samples import write_samples
from tests.lang.outcomes import berm_outcome, peer_outcomes

CASES = {
    path.stem: dict(re.findall(r"(.+)\n    (.+)\n", path.read_text(encoding="utf-8")))
    for path in sorted(Path(__file__).with_name("cases").glob("*.txt"))
}
EXPECTED = {text: outcome for cases in CASES.values() for text, outcome in cases.items()}


@pytest.mark.parametrize("topic", CASES)
def test_berm_gives_the_expected_outcomes(topic, tmp_path):
    write_samples(tmp_path)
    assert {text: berm_outcome(text, tmp_path) for text in CASES[topic]} == CASES[topic]


def test_opentofu_gives_the_expected_outcomes(tofu):
    write_samples(tofu.directory)
    assert dict(zip(EXPECTED, peer_outcomes(tofu, list(EXPECTED)), strict=True)) == EXPECTED


def test_every_function_has_a_case():
    called = set(re.findall(r"(\w+)\(", "\n".join(EXPECTED)))
    assert set(library.names()) - called == {"plantimestamp"}
