"""The same plan and state, shown by Berm and by OpenTofu."""

import difflib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from berm.report.plan_json import plan_json
from berm.report.plan_text import render_plan
from berm.report.state_views import outputs_json, render_outputs, render_state, state_json
from tests.lab.commands import Command
from tests.report.peer_plans import differences, peer_configuration, peer_schemas, peer_state, rebuilt_plan

STAGES = {"create": (), "change": ("-var=v=1", "-replace=terraform_data.shrinks[0]"), "destroy": ("-destroy",)}


@pytest.fixture(scope="module")
def stack(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    shutil.copytree(Path(__file__).with_name("stack"), directory, dirs_exist_ok=True)
    tofu = Command(lab.program("tofu"), directory, lab.environment())
    tofu.init()
    schemas, stages = peer_schemas(tofu), {}
    for stage, arguments in STAGES.items():
        tofu.plan("-out=saved", *arguments)
        document, text = tofu("show", "-json", "saved").stdout, tofu("show", "-no-color", "saved").stdout
        plan = rebuilt_plan(document, schemas, peer_state(tofu))
        stages[stage] = SimpleNamespace(plan=plan, document=json.loads(document), text=text)
        if stage == "create":
            tofu.apply("saved")
    return SimpleNamespace(tofu=tofu, schemas=schemas, stages=stages)


def actions(text):
    # The peer forgets to mark an object of dynamic type.
    text = text.replace("triggers_replace = { # forces replacement", "triggers_replace = {")
    return text.partition("will perform the following actions:")[2].strip().splitlines()


@pytest.mark.parametrize("stage", STAGES)
def test_plan_text(stack, stage):
    peer = stack.stages[stage]
    ours, theirs = actions(render_plan(peer.plan, stack.schemas, color=False)), actions(peer.text)
    assert ours == theirs != [], "\n".join(difflib.unified_diff(ours, theirs, lineterm=""))


@pytest.mark.parametrize("stage", STAGES)
def test_plan_json(stack, stage):
    peer = stack.stages[stage]
    ours = json.loads(plan_json(peer.plan, peer_configuration(stack.tofu), stack.schemas))
    assert (ours.pop("applyable"), ours.pop("complete")) == (True, True)
    # The peer's prior state already holds the outputs that are known when planning.
    for document in (ours, peer.document):
        values = document.get("prior_state", {}).get("values", {})
        values.pop("outputs", None)
        if not values.get("root_module"):
            document.pop("prior_state", None)
    assert list(differences(ours, peer.document)) == []


def test_state_json(stack):
    ours = json.loads(state_json(peer_state(stack.tofu), stack.schemas))
    assert list(differences(ours, stack.tofu.json("show", "-json"))) == []


def test_state_text(stack):
    def lines(text):
        return [line for line in text.splitlines() if line]

    ours = render_state(peer_state(stack.tofu), stack.schemas, False)
    assert lines(ours) == lines(stack.tofu("show", "-no-color").stdout)


def test_outputs(stack):
    outputs = peer_state(stack.tofu).outputs
    assert render_outputs(outputs) == stack.tofu("output", "-no-color").stdout
    assert outputs_json(outputs).decode() == stack.tofu("output", "-json").stdout
