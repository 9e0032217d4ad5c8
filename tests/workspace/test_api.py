"""The Python interface, in this process."""

import pytest

import berm as api
from berm.model.events import StepFinished

MAIN = """
variable "names" { type = set(string) }
resource "terraform_data" "a" {
  for_each = var.names
  input    = each.key
}
output "names" { value = [for each in terraform_data.a : each.output] }
"""


@pytest.fixture
def open_workspace(tmp_path, command_env):
    (tmp_path / "main.tf").write_text(MAIN)

    def make(interface=None, **variables):
        return api.Workspace(tmp_path, api.Options(variables=variables), interface, environment=command_env)

    return make


def test_plan_then_apply(open_workspace):
    events = []
    with open_workspace(api.Interface(listener=events.append), names=["x", "y"]) as workspace:
        assert workspace.init()
        assert workspace.validate() == []
        plan = workspace.plan()
        assert [change.action for change in plan.changes] == ["create", "create"]
        assert workspace.apply(plan).counts.added == 2
        assert workspace.outputs() == {"names": ["x", "y"]}
        with pytest.raises(api.BermError, match="stale"):
            workspace.apply(plan)
        assert not workspace.plan().has_changes
        assert workspace.plan_and_apply(api.PlanOptions(mode="destroy")).counts.destroyed == 2
    assert sum(isinstance(event, StepFinished) and event.operation == "create" for event in events) == 2


def test_an_undeclared_variable(open_workspace):
    with open_workspace(name=[]) as workspace, pytest.raises(api.BermError, match='Did you mean "names"'):
        workspace.plan()


def test_every_public_name_exists():
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


def test_a_plan_is_never_turned_into_text_unasked(open_workspace, monkeypatch):
    shown = []
    monkeypatch.setattr(api.Plan, "__repr__", lambda plan: shown.append(plan) or "")
    with open_workspace(names=["x"]) as workspace:
        assert workspace.plan().has_changes
    assert not shown
