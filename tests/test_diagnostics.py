from berm.diagnostics import did_you_mean

NAMES = [
    f"{first}_{second}_{third}" for first in ("aws", "google") for second in range(300) for third in ("key", "rule")
]


def test_a_suggestion_among_many_names_survives_a_slip_at_either_end():
    names = [*NAMES, "aws_instance"]
    for slip in ("aws_instanse", "xws_instance", "aws_isntance"):
        assert did_you_mean(slip, names) == ' Did you mean "aws_instance"?'
    assert did_you_mean("nothing", names) == ""
