"""A plan that imports one object and deletes another with the same id, which no local provider can make."""

import pytest

from berm.engine.claims import settle_claims
from berm.engine.knowledge.facts import Knowledge
from berm.model.addresses import Address, ProviderAddress, ProviderSource
from berm.model.plans import Change, Importing, Plan, PlanOptions
from berm.model.settings import Settings
from berm.model.state import State
from berm.values.json_codec import inferred

AWS = ProviderSource("registry.opentofu.org", "hashicorp", "aws")
OLD = {"id": "AllowInvoke", "function_name": "first", "region": "us-east-1"}
REFUSED, DOUBTED = ["Imported object would be deleted"], ["Imported object may be deleted"]


def change(name, action, values, alias="", **more):
    address, value = Address((), "managed", "aws_lambda_permission", name), inferred(values)
    provider = ProviderAddress(AWS, (), alias)
    return Change(address=address, provider=provider, action=action, before=value, after=value, **more)


@pytest.mark.parametrize(
    ("old", "imported", "alias", "expected"),
    [
        (OLD, OLD, "", REFUSED),
        (OLD, OLD | {"function_name": None}, "", REFUSED),
        (OLD | {"arn": "a"}, OLD | {"arn": "a", "function_name": "FIRST"}, "", REFUSED),
        (OLD, OLD | {"function_name": "second"}, "", DOUBTED),
        (OLD, OLD | {"region": "eu-west-1"}, "", DOUBTED),
        (OLD | {"arn": "a"}, OLD | {"arn": "b"}, "", []),
        (OLD, OLD, "other_account", []),
    ],
)
def test_an_import_is_refused_only_if_it_is_surely_of_the_deleted_object(old, imported, alias, expected):
    changes = [change("old", "delete", old), change("new", "no-op", imported, alias, importing=Importing(id="x"))]
    plan = Plan(options=PlanOptions(), base=State(), prior=State(), timestamp="", changes=changes)
    settle_claims(plan, Knowledge(Settings()))
    assert [each.summary for each in plan.diagnostics] == expected
    assert changes[0].action == "delete"
