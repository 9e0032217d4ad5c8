"""A module in another format, as the root or called."""

import pytest

SAM = """\
Transform: AWS::Serverless-2016-10-31
Resources:
  Web:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: src, Runtime: python3.13, Handler: a.b}
"""


@pytest.mark.parametrize("folder", [".", "app"])
def test_its_warnings_are_shown_once(folder, berm):
    berm.write({f"{folder}/template.yaml": SAM, f"{folder}/src/requirements.txt": "requests\n"})
    if folder != ".":
        berm.write('module "app" {\n  source = "./app"\n  stack_name = "app"\n}\n')
    done = berm("validate", "-no-color")
    assert (done.stdout + done.stderr).count("Code is not built") == 1
