"""Each way to apply a plan that nobody approves, with a type that `berm.toml` makes a pet."""

import pytest

PET = "[types.terraform_data]\npet = true\n"
REPLACE = "-replace=terraform_data.data"
ALLOW = "-allow-data-loss"


@pytest.fixture
def kept(berm):
    berm.write({"main.tf": 'resource "terraform_data" "data" {}', "berm.toml": PET})
    berm.apply()
    return berm


def test_a_saved_plan_needs_the_flag_from_plan_or_apply(kept):
    before = kept.state()
    kept.plan("-out=plan", REPLACE)
    assert "Data loss not allowed" in kept("apply", "plan", status=1).stderr
    assert kept.state() == before
    assert "1 destroyed" in kept("apply", ALLOW, "plan").stdout
    kept.plan("-out=plan", REPLACE, ALLOW)
    assert "1 destroyed" in kept("apply", "plan").stdout


def test_the_settings_file_can_allow_it_and_destroy_needs_nothing(kept):
    assert "Data loss not allowed" in kept.apply(REPLACE, status=1).stderr
    kept.write({"berm.toml": f"allow_data_loss = true\n{PET}"})
    assert "1 destroyed" in kept.apply(REPLACE).stdout
    kept.write({"berm.toml": PET})
    assert "1 destroyed" in kept.destroy().stdout


def test_no_flag_lifts_prevent_destroy(kept):
    kept.write('resource "terraform_data" "data" {\n  lifecycle { prevent_destroy = true }\n}')
    assert "Instance cannot be destroyed" in kept.apply(REPLACE, ALLOW, status=1).stderr
    assert "Instance cannot be destroyed" in kept.destroy(status=1).stderr
