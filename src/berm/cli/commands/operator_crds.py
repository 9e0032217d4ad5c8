"""Prints a CustomResourceDefinition for each resource type, such as aws_s3_bucket or "aws_iam_*".

The types are those of the providers that this directory requires, after "berm init".
"""

from berm.cli.call import Call
from berm.operator.manifests import as_yaml
from berm.operator.resource_definitions import resource_definitions

OPERANDS = "TYPE..."
FLAGS = ()


def run(call: Call) -> int:
    workspace = call.workspace(quiet=True)
    constraints = {source: ", ".join(each) for source, each in workspace.directory.requirements.items()}
    call.terminal.write(as_yaml(resource_definitions(workspace.schemas(), call.operands, constraints)))
    return 0
