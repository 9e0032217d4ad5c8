"""Eight colleagues apply at once, each from a directory of their own, and nobody's change is lost."""

import pytest

RUNS = 8
CONFIGURATION = f"""
resource "terraform_data" "each" {{
  count = {RUNS}
  input = count.index
}}
"""


@pytest.fixture(params=["local", "s3", "pg"])
def backend(request, tmp_path):
    """The backend block, and the environment that it needs."""
    if request.param == "local":
        return f'backend "local" {{ path = "{tmp_path}/shared.tfstate" }}', {}
    if request.param == "pg":
        return f'backend "pg" {{ conn_str = "{request.getfixturevalue("postgres").url}" }}', {}
    moto = request.getfixturevalue("moto")
    moto.client("s3").create_bucket(Bucket="state")
    return 'backend "s3" {\n bucket = "state"\n key = "app"\n use_lockfile = true\n use_path_style = true\n}', moto.env


def test_no_update_is_lost(berm, backend):
    block, environment = backend
    berm.env |= environment
    colleagues = [berm.at(str(number)) for number in range(RUNS)]
    for each in colleagues:
        each.write(f"terraform {{\n{block}\n}}\n{CONFIGURATION}")
        each.init()
    running = [
        each.start("apply", "-auto-approve", "-lock-timeout=5m", f"-target=terraform_data.each[{number}]")
        for number, each in enumerate(colleagues)
    ]
    errors = [process.communicate(timeout=300)[1] for process in running]
    assert [process.returncode for process in running] == [0] * RUNS, errors
    assert colleagues[0]("state", "list").stdout.split() == [f"terraform_data.each[{number}]" for number in range(RUNS)]
