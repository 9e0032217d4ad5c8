"""A step is planned anew when its turn comes, and is held to the preview inside stacks too."""

from types import SimpleNamespace

import pytest

from berm.diagnostics import BermError
from berm.model.addresses import Address
from berm.model.plans import Part, PlanOptions
from berm.runbook.performance import Performance

STACK = Address((), "managed", "cloudformation_stack", "this")


def plan_to(action):
    part = Part(name="Database", type="AWS::RDS::DBInstance", action=action, pet=True)
    change = SimpleNamespace(address=STACK, action="update", pet=False, parts=(part,), span=None)
    base = SimpleNamespace(objects={STACK})
    return SimpleNamespace(changes=[change], base=base, options=PlanOptions(allow_data_loss=True))


def admits(preview, plan):
    stage, agenda = SimpleNamespace(read_state=lambda: None), SimpleNamespace(dropped=())
    return Performance(stage, preview, agenda, None, None, None)._admit(plan)


def test_a_pet_inside_a_stack_is_replaced_only_if_the_preview_said_so():
    assert admits(plan_to("create-delete"), plan_to("create-delete"))
    with pytest.raises(BermError, match=r"destroy Database in cloudformation_stack\.this"):
        admits(plan_to("update"), plan_to("create-delete"))
