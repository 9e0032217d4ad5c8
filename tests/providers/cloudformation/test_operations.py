"""Adoption, crashes, stuck stacks, drift and imports. Replies that moto lacks are checked against botocore's model."""

import json
import os
import signal

import pytest

from tests.lab.commands import kill_group
from tests.lab.servers import eventually

PREFIX = "-var=Prefix=demo"
NOW = "2027-01-01T00:00:00Z"


@pytest.fixture
def app(example, scripted_moto):
    return example("cloudformation")


def change_set(*changes):
    listed = [{"Type": "Resource", "ResourceChange": each} for each in changes]
    return {"Status": "CREATE_COMPLETE", "ExecutionStatus": "AVAILABLE", "Changes": listed}


def queue_change(before, after, **more):
    contexts = [json.dumps({"Properties": {"VisibilityTimeout": each}}) for each in (before, after)]
    change = {"Action": "Modify", "LogicalResourceId": "Work", "ResourceType": "AWS::SQS::Queue"}
    return change | {"BeforeContext": contexts[0], "AfterContext": contexts[1], "Replacement": "False"} | more


def test_adopts_a_stack_that_has_resources_in_common(app, scripted_moto, stacks):
    client = scripted_moto.client("cloudformation")
    topics = {name: {"Type": "AWS::SNS::Topic"} for name in ("Work", "News", "Alarms")}
    client.create_stack(StackName="other", TemplateBody=json.dumps({"Resources": topics}))
    assert "lacks 2 of its 3 resources" in app.plan(PREFIX, "-stack=other", status=1).stderr

    parameters = [{"ParameterKey": "Prefix", "ParameterValue": "demo"}]
    body = (app.directory / "template.yaml").read_text()
    made = client.create_stack(StackName="app", TemplateBody=body, Parameters=parameters)
    assert "1 imported, 0 added, 0 changed, 0 destroyed" in app.apply(PREFIX).stdout
    assert app.state()["resources"][0]["instances"][0]["attributes"]["id"] == made["StackId"]
    assert "A stack cannot be renamed" in app.apply(PREFIX, "-stack=next", "-allow-data-loss", status=1).stderr


def test_attaches_again_after_a_crash(app, scripted_moto, stacks):
    scripted_moto.script(seconds=2)
    with app.start("apply", "-auto-approve", PREFIX) as process:
        eventually(lambda: scripted_moto.calls("ExecuteChangeSet"))
        os.kill(process.pid, signal.SIGKILL)
        kill_group(process)
    again = app.apply(PREFIX)
    assert "Recovered an interrupted create" in again.stdout + again.stderr
    assert "0 added, 0 changed, 0 destroyed" in again.stdout and 'Bucket = "demo-uploads"' in again.stdout
    assert (stacks()["app"]["StackStatus"], len(scripted_moto.calls("ExecuteChangeSet"))) == ("CREATE_COMPLETE", 1)


def test_gets_out_of_both_failed_states(app, scripted_moto, stacks):
    scripted_moto.script(failing={"Work": "No quota"})
    assert "app is in ROLLBACK_COMPLETE" in app.apply(PREFIX, status=1).stderr
    (app.directory / "terraform.tfstate").unlink()
    scripted_moto.script()
    assert "app is in ROLLBACK_COMPLETE, so it is replaced" in app.apply(PREFIX).stdout
    assert stacks()["app"]["StackStatus"] == "CREATE_COMPLETE"

    scripted_moto.script(failing={"Work": "Locked"}, rollback_fails=True)
    failed = app.apply(PREFIX, "-var=Timeout=60", status=1)
    assert "restored" not in failed.stdout + failed.stderr
    assert scripted_moto.calls("ContinueUpdateRollback") == []
    scripted_moto.script()
    assert "first continues the failed rollback" in app.apply(PREFIX, "-var=Timeout=60").stdout
    assert (stacks()["app"]["StackStatus"], len(scripted_moto.calls("ContinueUpdateRollback"))) == (
        "UPDATE_COMPLETE",
        1,
    )


def test_drift_is_shown_and_repaired_and_a_changed_set_is_refused(app, scripted_moto, stacks):
    app.apply(PREFIX)
    assert "DetectStackDrift is not emulated" in app("drift", "-no-color", PREFIX, status=3).stdout

    stack = {"StackId": stacks()["app"]["StackId"], "Timestamp": NOW}
    drift = stack | {
        "LogicalResourceId": "Work",
        "ResourceType": "AWS::SQS::Queue",
        "StackResourceDriftStatus": "MODIFIED",
        "ExpectedProperties": '{"VisibilityTimeout": 30}',
        "ActualProperties": '{"VisibilityTimeout": 5}',
    }
    detection = {"StackDriftDetectionId": "1"}
    replies = {
        "DetectStackDrift": detection,
        "DescribeStackDriftDetectionStatus": stack | detection | {"DetectionStatus": "DETECTION_COMPLETE"},
        "DescribeStackResourceDrifts": {"StackResourceDrifts": [drift]},
        "DescribeChangeSet": change_set(queue_change("5", "30", ResourceDriftStatus="MODIFIED")),
    }
    scripted_moto.script(replies=replies)
    found = app("drift", "-no-color", PREFIX, status=2).stdout
    assert "VisibilityTimeout" in found and "CloudFormation does not check AWS::S3::Bucket" in found
    plan = app.plan(PREFIX, "-out=saved.plan").stdout
    assert "(it was changed outside CloudFormation)" in plan and '~ VisibilityTimeout = "5" -> "30"' in plan

    worse = change_set(queue_change("5", "30", Replacement="True"))
    scripted_moto.script(replies=replies | {"DescribeChangeSet": worse})
    assert "The change differs from the plan" in app.apply("saved.plan", status=1).stderr
    assert (scripted_moto.calls("ExecuteChangeSet"), len(scripted_moto.calls("DeleteChangeSet"))) == ([], 1)

    scripted_moto.script(replies=replies)
    app.apply(PREFIX)
    assert [each["parameters"]["DeploymentMode"] for each in scripted_moto.calls("CreateChangeSet")] == ["REVERT_DRIFT"]
    assert len(scripted_moto.calls("ExecuteChangeSet")) == 1


def test_imports_and_the_services_own_verdicts_reach_the_json_plan(app, scripted_moto):
    bucket = {"LogicalResourceId": "Uploads", "ResourceType": "AWS::S3::Bucket"}
    target = {"Attribute": "Properties", "Path": "/Properties/VisibilityTimeout", "RequiresRecreation": "Conditionally"}
    maybe = queue_change(
        "1", "{{changeSet:KNOWN_AFTER_APPLY}}", Replacement="Conditional", Details=[{"Target": target}]
    )
    summary = {"ResourceType": "AWS::S3::Bucket", "ResourceIdentifiers": ["BucketName"]}
    replies = {"GetTemplateSummary": {"ResourceIdentifierSummaries": [summary]}}
    scripted_moto.script(replies=replies | {"DescribeChangeSet": change_set(bucket | {"Action": "Import"}, maybe)})

    imported, replaced = app.plan_json(PREFIX, '-var=stack_imports={Uploads="old"}')["resource_changes"][0]["parts"]
    (sent,) = [each["parameters"] for each in scripted_moto.calls("CreateChangeSet")]
    assert (sent["ChangeSetType"], sent["ResourcesToImport.member.1.ResourceIdentifier.entry.1.value"]) == (
        "IMPORT",
        "old",
    )
    assert (imported["importing"], imported["source"]) == (True, "template.yaml:14")
    assert (replaced["change"]["actions"], replaced["certain"], replaced["pet"]) == (["create", "delete"], False, True)
    assert replaced["change"]["after_unknown"] == {"VisibilityTimeout": True}
    assert replaced["change"]["replace_paths"] == [["VisibilityTimeout"]]


def test_the_services_validation_leads_to_the_line(app, scripted_moto, stacks):
    finding = {
        "LogicalResourceId": "Uploads",
        "ValidationStatus": "FAILED",
        "ValidationStatusReason": "The name is taken",
        "ValidationPath": "/Resources/Uploads/Properties/BucketName",
    }
    refused = {"Status": "FAILED", "StatusReason": "Validation failed"}
    scripted_moto.script(replies={"DescribeChangeSet": refused, "DescribeEvents": {"OperationEvents": [finding]}})
    failed = app.plan(PREFIX, status=1).stderr
    assert "template.yaml line 17" in failed and "Uploads: The name is taken" in failed
    assert stacks() == {}


def test_mistakes_are_reported_before_any_change(app, scripted_moto):
    assert "No value for required variable" in app.apply(status=1).stderr
    assert "Timeout must be at most 43200" in app.apply(PREFIX, "-var=Timeout=50000", status=1).stderr
    scripted_moto.script(errors={"DescribeStacks": ["ExpiredToken"]})
    assert "AWS credentials have expired" in app.apply(PREFIX, status=1).stderr

    text = (app.directory / "template.yaml").read_text()
    app.write({"template.yaml": text.replace("QueueName", "Queue").replace("!Ref Timeout", "!Ref Timeot")})
    failed = app.apply(PREFIX, status=1).stderr
    assert "Error: Unknown property" in failed and "template.yaml line 23" in failed
    assert "Error: Invalid Ref" in failed and "template.yaml line 24" in failed
    assert scripted_moto.calls("CreateChangeSet") == []


def test_sams_profile_is_used_unless_the_environment_signs_in(app):
    app.write({"samconfig.toml": '[default.deploy.parameters]\nprofile = "absent"\n'})
    app.plan(PREFIX)
    del app.env["AWS_ACCESS_KEY_ID"], app.env["AWS_SECRET_ACCESS_KEY"]
    assert "(absent) could not be found" in app.plan(PREFIX, status=1).stderr


def test_a_plan_waits_for_a_stack_that_is_being_deleted(app, scripted_moto):
    client = scripted_moto.client("cloudformation")
    client.create_stack(StackName="app", TemplateBody='{"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}')
    scripted_moto.script(seconds=3)
    client.delete_stack(StackName="app")
    assert "1 to add" in app.plan(PREFIX).stdout
