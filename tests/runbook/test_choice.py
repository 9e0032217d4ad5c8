"""Which plan each event calls for."""

import pytest

from berm.diagnostics import BermError, Diagnostics, SourceFile
from berm.runbook.choice import choose
from berm.runbook.inventory import Instance
from berm.sources.runbooks.reading import read_package
from tests.runbook.writing import package, plan, task

PARAMETERS = [
    {"name": "plain", "default": "1"},
    {"name": "size", "default": "1", "trigger": "resize"},
    {"name": "tls", "default": "1", "trigger": "secure"},
    {"name": "lost", "default": "1", "trigger": "nowhere"},
    {"name": "disk", "default": "new default", "immutable": True},
]


def chosen(plans="", version="1.0.0", edited=False, attempted=(), immutable=("disk",), name="shop", **given):
    declared = {each: plan("nothing") for each in f"deploy resize secure {plans}".split()}
    files = package([task("nothing", "Dummy", done=True)], {}, PARAMETERS, name, version, **declared)
    runbook = read_package(".", lambda path: SourceFile(path, files[path]))
    installed = Instance(
        package="shop",
        version="1.0.0",
        digest="old" if edited or version != "1.0.0" else runbook.package.digest,
        values={each["name"]: "1" for each in PARAMETERS},
        immutable=list(immutable),
        attempted=list(attempted),
    )
    warnings = Diagnostics()
    try:
        return " ".join([choose(runbook, installed, given, warnings).plan, *(each.summary for each in warnings)])
    except BermError as failure:
        return failure.diagnostics[0].summary


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({}, ""),
        ({"plain": "2"}, "deploy"),
        ({"plain": "2", "plans": "update"}, "update"),
        ({"size": "2", "plans": "update"}, "resize"),
        ({"size": "2", "plain": "2"}, "resize Changed parameters with no trigger"),
        ({"size": "2", "tls": "2"}, "Conflicting plans"),
        ({"attempted": ["size"]}, "resize"),
        ({"lost": "2"}, "Unknown trigger"),
        ({"disk": "1"}, ""),
        ({"disk": "2"}, "Immutable parameter"),
        ({"edited": True, "plans": "update upgrade"}, "update"),
        ({"edited": True, "plans": "update", "plain": "2"}, "update"),
        ({"edited": True, "size": "2"}, "Conflicting plans"),
        ({"version": "1.10.0", "plans": "update upgrade"}, "upgrade"),
        ({"version": "1.10.0", "plans": "update"}, "update"),
        ({"version": "1.10.0", "plain": "2"}, "deploy"),
        ({"version": "1.10.0", "plain": "2", "plans": "update"}, "Conflicting plans"),
        ({"version": "1.10.0", "size": "2"}, "Conflicting plans"),
        ({"version": "1.10.0", "immutable": []}, "No value for required parameter"),
        ({"version": "1.10.0", "immutable": [], "disk": "2"}, "deploy"),
        ({"version": "1.0.0-rc1"}, "Cannot downgrade a package"),
        ({"name": "other"}, "Another package is installed"),
    ],
    ids=str,
)
def test_choice(event, expected):
    assert chosen(**event) == expected
