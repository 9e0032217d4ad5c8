import pytest

from berm.providers.cloudformation.intrinsics import Evaluator
from berm.providers.cloudformation.resource_types import capabilities
from berm.providers.cloudformation.schema import BLOCK, Stack, parse, updated
from berm.values.core import ANY_UNKNOWN

TEMPLATE = parse("""
Parameters:
  Stage: {Type: String, Default: prod}
  Zones: {Type: CommaDelimitedList, Default: "a, b"}
  Image: {Type: "AWS::SSM::Parameter::Value<String>", Default: /ami}
  Later: {Type: String}
Mappings: {Sizes: {prod: {Count: 3}}}
Conditions:
  Prod: !Equals [!Ref Stage, prod]
  Open: !Equals [!Ref Later, x]
  Either: !Or [!Condition Open, !Condition Prod]
  Both: !And [!Condition Open, !Condition Prod]
  Loop: !Not [!Condition Loop]
Resources: {Queue: {Type: AWS::SQS::Queue}}
""")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("!Sub '${Stage}-${Queue.Arn}-${!Kept}'", "prod-Queue/Arn-${Kept}"),
        ("!Sub ['${A}', {A: !Select [1, !Ref Zones]}]", "b"),
        ("!Join ['-', !Split [',', 'x,y']]", "x-y"),
        ("!FindInMap [Sizes, !Ref Stage, Count]", 3),
        ("{A: !If [Prod, !Ref 'AWS::NoValue', 1], B: !If [Either, 1, 2]}", {"B": 1}),
        ("!Ref Image", "{{resolve:ssm:/ami}}"),
        ("!ImportValue shared", {"Fn::ImportValue": "shared"}),
        ("!If [Both, 1, 2]", ANY_UNKNOWN),
        ("!If [Loop, 1, 2]", ANY_UNKNOWN),
        ("!Base64 {Ref: Later}", ANY_UNKNOWN),
    ],
)
def test_evaluates(written, expected):
    evaluator = Evaluator(TEMPLATE, {"Later": ANY_UNKNOWN}, lambda name, attribute: f"{name}/{attribute}")
    assert evaluator.value(parse(written)) == expected


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("{Type: AWS::SQS::Queue}", []),
        ("{Type: AWS::IAM::Policy, Properties: {PolicyName: a}}", ["IAM"]),
        ("{Type: AWS::IAM::Role, Properties: {RoleName: a}}", ["NAMED_IAM"]),
        ("{Type: AWS::CloudFormation::Stack}", ["AUTO_EXPAND", "IAM", "NAMED_IAM"]),
    ],
)
def test_capabilities(resource, expected):
    stack = Stack(updated(BLOCK.empty, template=f"Resources: {{A: {resource}}}"))
    assert capabilities(stack) == [f"CAPABILITY_{each}" for each in expected]
