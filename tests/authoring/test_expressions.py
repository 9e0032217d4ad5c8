import json
from base64 import b64encode
from enum import Enum
from urllib.parse import quote

import pytest

from berm.authoring import Construct, Module, Provider, Ref, Resource, Stack, StackError, fn
from berm.authoring.aws import WorkQueue
from berm.authoring.expressions import expression
from berm.diagnostics import SourceFile
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant, make_host
from berm.testing.stacks import assert_resource, resources
from berm.values.json_codec import to_python

NAME = Ref("var.name")
SIZE = Enum("Size", {"BIG": 9}, type=int).BIG
STAGE = Enum("Stage", {"LIVE": "live"}, type=str).LIVE


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (f"a-{NAME}-b", "a-x-b"),
        (f"${NAME} $${NAME} %{NAME}", "$x $$x %x"),
        ('${not} %{ if } "a"\n\\', '${not} %{ if } "a"\n\\'),
        (json.dumps({"name": f"{NAME}/*"}), '{"name": "x/*"}'),
        ({"for": 1, "a b": [True, None], f"{NAME}": 2}, {"for": 1, "a b": [True, None], "x": 2}),
        (f"{fn.upper(fn.choose(fn.equal(NAME, 'x'), 'yes', 'no'))}!", "YES!"),
        ({STAGE: SIZE}, {"live": 9}),
        ("$${a} %%{b} $$${c}", "$${a} %%{b} $$${c}"),
        (fn.split(",", f"a,{NAME}")[1], "x"),
    ],
)
def test_a_python_value_means_the_same_in_hcl(written, expected):
    parsed = parse_expression(SourceFile("test", expression(written)))
    assert to_python(constant(parsed, host=make_host("."), resolve=lambda key, span: "x")) == expected


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: 1 if NAME else 2,
        lambda: NAME == "x",
        lambda: NAME != "x",
        lambda: list(NAME),
        lambda: NAME.upper(),
        lambda: f"{NAME:>9}",
        lambda: expression(f"{NAME}".upper()),
        lambda: expression(f"{NAME}".replace("-", "_")),
        lambda: expression(quote(f"{NAME}")),
        *(lambda pad=pad: expression(b64encode(f"{pad}{NAME}".encode()).decode()) for pad in ("", "a", "ab")),
        lambda: expression(f"{[NAME]}"),
        lambda: expression(object()),
    ],
)
def test_what_python_cannot_know_is_an_error(misuse):
    with pytest.raises(StackError):
        misuse()


def test_a_value_is_taken_as_it_was_when_it_was_given():
    stack, tags = Stack(), {}
    for name in "ab":
        tags["Name"] = name
        Resource(stack, "aws_vpc", name, tags=tags)
    assert [each["tags"] for each in resources(stack, "aws_vpc").values()] == [{"Name": "a"}, {"Name": "b"}]


def test_conditions_are_blocks_and_provider_names_are_bare():
    stack = Stack()
    Resource(stack, "aws_vpc", "a", lifecycle={"precondition": {"condition": NAME}})
    Module(stack, "m", source="./m", providers={"aws.far": Provider(stack, "aws", alias="west")})
    assert "precondition {\ncondition = var.name\n}" in stack.hcl()
    assert "\naws.far = aws.west\n" in stack.hcl()


def test_tags_and_rules_reach_a_whole_scope():
    stack = Stack()
    stack.tag(Team="all", Tier="any")
    inner = Construct(stack, "jobs")
    jobs = WorkQueue(inner, "mail", attempts=3)
    Resource(stack, "aws_sqs_queue", "own", tags={"Team": "own"})
    inner.tag(Tier="jobs")
    inner.rule(lambda resource: resource.arguments.update(delay_seconds=5))
    assert {
        address: (each["tags"], each.get("delay_seconds"))
        for address, each in resources(stack, "aws_sqs_queue").items()
    } == {
        "aws_sqs_queue.jobs_mail_dead_letters": ({"Team": "all", "Tier": "jobs"}, 5),
        "aws_sqs_queue.jobs_mail_queue": ({"Team": "all", "Tier": "jobs"}, 5),
        "aws_sqs_queue.own": ({"Team": "own", "Tier": "any"}, None),
    }
    redrive = fn.jsonencode({"deadLetterTargetArn": jobs.dead_letters.arn, "maxReceiveCount": 3})
    assert_resource(stack, "aws_sqs_queue", redrive_policy=redrive)
    with pytest.raises(AssertionError, match=r"aws_sqs_queue\.own"):
        assert_resource(stack, "aws_sqs_queue", delay_seconds=6)
    with pytest.raises(StackError, match="already declared"):
        Resource(stack, "aws_sqs_queue", "own")
