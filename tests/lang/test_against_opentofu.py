"""Generated expressions give the value, type, unknowns and sensitivity that OpenTofu gives, and fail where it fails."""

from random import Random

import pytest

from tests.lang.generation import expression
from tests.lang.outcomes import ERROR, berm_outcome, peer_outcomes


@pytest.mark.parametrize(("depth", "count"), [(1, 3000), (2, 2000), (4, 1000)])
def test_generated_expressions(tofu, depth, count):
    random = Random(depth)
    texts = list(dict.fromkeys(expression(random, depth) for _ in range(count)))
    expected = dict(zip(texts, peer_outcomes(tofu, texts), strict=True))
    differences = [
        f"{text}\n  tofu: {outcome}\n  berm: {actual}"
        for text, outcome in expected.items()
        if (actual := berm_outcome(text)) != outcome
    ]
    assert not differences, "\n".join(sorted(differences, key=len)[:10])
    assert 0.1 < list(expected.values()).count(ERROR) / len(texts) < 0.7
