"""The rules of a rollback that no quick apply can reach."""

import json

import pytest

from berm.engine.knowledge.facts import Knowledge
from berm.engine.undo.decisions import Decisions
from berm.model.addresses import Address, ProviderAddress, ProviderSource
from berm.model.runs import Counts, Effect, Run
from berm.model.settings import Settings
from berm.model.state import State, StoredObject

AWS = ProviderAddress(ProviderSource("registry.opentofu.org", "hashicorp", "aws"))


def stored(*dependencies, **attributes):
    return StoredObject(provider=AWS, attributes=json.dumps(attributes).encode(), dependencies=dependencies)


def effect(type_name, action, after, **more):
    return Effect(address=Address((), "managed", type_name, "a"), action=action, after=after, started=True, **more)


def decided(*effects):
    run = Run(id="1", started="", kind="apply", counts=Counts(), effects=list(effects))
    state = State(objects={each.address: each.after for each in effects})
    return [(step.how, step.undo.reason) for step in Decisions(run, state, Knowledge(Settings())).steps()]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (299, [("remove", "")] * 2),
        (
            301,
            [("leave", "aws_nat_gateway.a stays, and depends on it"), ("leave", "it took over five minutes to make")],
        ),
    ],
)
def test_a_slow_create_is_kept_with_what_it_depends_on(seconds, expected):
    gateway = effect("aws_nat_gateway", "create", stored("aws_vpc.a", id="nat-1"), seconds=seconds)
    assert decided(effect("aws_vpc", "create", stored(id="vpc-1")), gateway) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("engine_version", ("leave", "a change of engine_version is one-way")),
        ("allocated_storage", ("leave", "a change of allocated_storage is one-way")),
        ("backup_window", ("revert", "")),
    ],
)
def test_a_one_way_update_is_left(name, expected):
    before, after = (stored(id="db", **{name: value}) for value in ("15", "16"))
    assert decided(effect("aws_db_instance", "update", after, before=before)) == [expected]


def test_a_type_that_is_listed_nowhere_is_not_deleted():
    ((how, reason),) = decided(effect("aws_unheard_of", "create", stored(id="new")))
    assert (how, reason.partition(",")[0]) == ("leave", "nothing shows that its create makes a new object")
