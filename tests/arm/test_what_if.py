"""Answers of what-if that the loopback server does not give."""

import json

from berm.providers.arm.schema import BLOCK, Stack, updated
from berm.providers.arm.what_if import WhatIf

GROUP = "/subscriptions/s/resourceGroups/g"
SITE, VAULT = f"{GROUP}/providers/Microsoft.Web/sites/a", f"{GROUP}/providers/Microsoft.KeyVault/vaults/b"


def what_if(changes, held, template="", noise=()):
    given = {"subscription_id": "s", "resource_group": "g", "template": json.dumps({"text": template})}
    stack = Stack(updated(BLOCK.empty, noise=list(noise), **given))
    resources = [{"id": each} if isinstance(each, str) else each for each in held]
    return WhatIf({"changes": changes}, stack, {"properties": {"resources": resources}})


def stamped(before, after):
    delta = {"path": "tags.at", "propertyChangeType": "Modify", "before": before, "after": after}
    return [{"resourceId": SITE, "changeType": "Modify", "delta": [delta]}]


def test_a_time_stamp_drifts_only_when_the_live_one_changes():
    noise = what_if(stamped("1", "2"), [SITE]).differences()
    assert what_if(stamped("1", "3"), [SITE], "[utcNow()]", noise).drift() == ([], [])
    assert len(what_if(stamped("0", "3"), [SITE], "[utcNow()]", noise).drift()[0]) == 1
    assert len(what_if(stamped("1", "3"), [SITE], "", noise).drift()[0]) == 1


def test_a_resource_that_what_if_never_finds_is_unchecked():
    missing = [{"resourceId": SITE, "changeType": "Create"}]
    assert [part.action for part in what_if(missing, [SITE]).drift()[0]] == ["delete"]
    parts, unchecked = what_if(missing, [SITE], noise=what_if(missing, [SITE]).differences()).drift()
    assert (parts, [name for name, _ in unchecked]) == ([], ["Microsoft.Web/sites/a"])


def test_no_digest_is_kept_of_what_may_be_a_secret():
    assert what_if(stamped("hunter2", "[parameters('key')]"), [SITE]).differences() == {}


def test_removals():
    group = "/providers/Microsoft.Management/managementGroups/m"
    graph = {"type": "Microsoft.Graph/groups", "identifiers": {"uniqueName": "ops"}}
    parts = what_if([{"resourceId": VAULT, "changeType": "Delete"}], [group, graph]).plan()
    assert [(part.name, part.action, part.loses_data) for part in parts] == [
        (group, "forget", False),
        ('Microsoft.Graph/groups {"uniqueName": "ops"}', "delete", False),
        ("Microsoft.KeyVault/vaults/b", "delete", True),
    ]
