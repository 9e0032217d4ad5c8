import pytest

from berm.diagnostics import BermError
from berm.model.settings import Settings, TypeSettings
from berm.workspace.settings_file import load_settings


def load(tmp_path, text, environment=None, **overrides):
    (tmp_path / "berm.toml").write_bytes(text.encode())
    return load_settings(tmp_path, environment or {}, overrides)


def test_the_file_is_optional(tmp_path):
    assert load_settings(tmp_path, {}, {}) == Settings()


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_values(tmp_path, dress):
    settings = load(tmp_path, dress("history = 5\n[types.aws_instance]\nretries = 2\ndeadline = 60\n"))
    assert settings == Settings(history=5, types={"aws_instance": TypeSettings(retries=2, deadline=60)})


def test_flags_and_the_environment_win(tmp_path):
    settings = load(tmp_path, 'rollback = true\nsecrets = "protected"', {"BERM_SECRETS": "plaintext"}, rollback=False)
    assert (settings.rollback, settings.secrets) == (False, "plaintext")
    with pytest.raises(BermError, match="BERM_SECRETS"):
        load(tmp_path, "", {"BERM_SECRETS": "off"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# rolback = 1\nrolback = false",
            ['berm.toml:2: Unknown setting: berm.toml has no setting "rolback". Did you'],
        ),
        ("\nhistory = ", ["berm.toml:2: Invalid berm.toml"]),
        ("a = [\n", ["berm.toml:1: Invalid berm.toml"]),
        ('history = 0\nsecrets = "no"', ["berm.toml:1: Invalid setting", "berm.toml:2: Invalid setting"]),
        ('[types.a]\nretries = 1\n[types.b]\nretries = "x"', ["berm.toml:4: Invalid setting"]),
        ("[types]\na = 1", ["berm.toml:2: Invalid setting"]),
        ("types = 1", ["berm.toml:1: Invalid setting"]),
    ],
)
def test_mistakes_point_at_their_line(tmp_path, text, expected):
    with pytest.raises(BermError) as caught:
        load(tmp_path, text)
    found = [str(item) for item in caught.value.diagnostics]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize("text", ["a" + ".a" * 501 + " = 1", "#" * 300_000], ids=["dots", "size"])
def test_an_oversized_file_is_refused(tmp_path, text):
    (tmp_path / "berm.toml").write_text(text)
    with pytest.raises(BermError, match="too large"):
        load_settings(tmp_path, {}, {})
