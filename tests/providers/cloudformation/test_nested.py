"""Nested stacks, automatic imports and reconciling, with replies that depend on the stack or change set asked about.

moto has none of these. A small service gives them here, and each is checked against botocore's model as it is sent.
"""

import json
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import botocore.session
import pytest
from botocore.validate import validate_parameters

from tests.lab.web_server import WebServer

NOW = "2027-01-01T00:00:00Z"
STACK, TABLE, TOPIC = "AWS::CloudFormation::Stack", "AWS::DynamoDB::Table", "AWS::SNS::Topic"
HELD = {"app": {"Data": STACK, "Idle": STACK}, "Data": {"Orders": TABLE}, "Idle": {"News": TOPIC}}
FILES = {
    "template.yaml": f"""\
Description: Café
Resources:
  Data: {{Type: {STACK}, Properties: {{TemplateURL: data.yaml}}}}
  Idle: {{Type: {STACK}, Properties: {{TemplateURL: idle.yaml}}}}
""",
    "data.yaml": f"""\
Resources:
  Orders:
    Type: {TABLE}
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{{AttributeName: id, AttributeType: S}}]
      KeySchema: [{{AttributeName: id, KeyType: HASH}}]
""",
    "idle.yaml": f"Resources:\n  News: {{Type: {TOPIC}}}\n",
}


def arn(name):
    return f"arn:aws:cloudformation:us-east-1:123456789012:stack/{name}/1"


def change_set_arn(name):
    return arn(name).replace(":stack/", ":changeSet/")


def as_xml(shape, value):
    if shape.type_name == "structure":
        return "".join(f"<{name}>{as_xml(shape.members[name], item)}</{name}>" for name, item in value.items())
    if shape.type_name == "list":
        return "".join(f"<member>{as_xml(shape.member, item)}</member>" for item in value)
    assert value in (getattr(shape, "enum", None) or [value]), f"{value} is not a {shape.name}"
    return escape(str(value))


class Hierarchy(WebServer):
    """The stack `app`, which nests `Data` and `Idle`. Every list comes one item to a page."""

    model = botocore.session.Session().get_service_model("cloudformation")

    def __init__(self):
        super().__init__()
        self.changes, self.drifts, self.failures, self.refusals, self.calls = {}, {}, {}, {}, []
        self.status, self.template = "UPDATE_COMPLETE", "{}"
        self.files, self.parameters = dict(FILES), {}
        self._events = {name: [] for name in HELD}

    def asked(self, action):
        return [each for each in self.calls if each["Action"] == action]

    def answer(self, request):
        given = dict(parse_qsl(request.body.decode()))
        self.calls.append(given)
        action, subject = given["Action"], given.get("StackName") or given.get("ChangeSetName", "")
        reply = self._reply(action, subject.split("/")[1] if "/" in subject else subject, given)
        page = int(given.get("NextToken", 0))
        for key in reply.keys() & {"Changes", "StackEvents", "StackResourceDrifts", "StackResourceSummaries"}:
            reply |= {key: reply[key][page : page + 1]} | (
                {"NextToken": str(page + 1)} if reply[key][page + 1 :] else {}
            )
        shape = self.model.operation_model(action).output_shape
        validate_parameters(reply, shape)
        return 200, f"<Reply><{action}Result>{as_xml(shape, reply)}</{action}Result></Reply>".encode()

    def _reply(self, action, name, given):
        match action:
            case "DescribeStacks":
                stack = {"StackId": arn(name), "StackName": name, "CreationTime": NOW, "StackStatus": self.status}
                given = [{"ParameterKey": k, "ParameterValue": v} for k, v in self.parameters.get(name, {}).items()]
                return {"Stacks": [stack | {"Parameters": given}]}
            case "GetTemplate":  # The service gives a question mark for whatever is not ASCII.
                text = self.template if name == "app" else self.files[f"{name.lower()}.yaml"]
                return {"TemplateBody": text.encode("ascii", "replace").decode()}
            case "ListStackResources":
                done = {"ResourceStatus": "CREATE_COMPLETE", "LastUpdatedTimestamp": NOW}
                return {"StackResourceSummaries": [done | resource(name, each) for each in HELD[name]]}
            case "DetectStackDrift":
                return {"StackDriftDetectionId": name}
            case "DescribeStackDriftDetectionStatus":
                done = {"DetectionStatus": "DETECTION_COMPLETE", "Timestamp": NOW}
                return done | {"StackId": arn(given["StackDriftDetectionId"]), "StackDriftDetectionId": "1"}
            case "DescribeStackResourceDrifts":
                same = {"StackId": arn(name), "Timestamp": NOW, "StackResourceDriftStatus": "IN_SYNC"}
                found = [same | resource(name, each) | self.drifts.get(each, {}) for each in HELD[name]]
                return {"StackResourceDrifts": found}
            case "CreateChangeSet":
                if "IncludeNestedStacks" not in given:
                    self.refusals = {}
                    self.changes["app"] = [
                        {k: v for k, v in c.items() if k != "ChangeSetId"} for c in self.changes["app"]
                    ]
                return {"Id": "app", "StackId": arn("app")}
            case "DescribeChangeSet" if name in self.refusals:
                listed = [{"ResourceChange": each} for each in self.changes.get(name, ())]
                return {"Status": "FAILED", "StatusReason": self.refusals[name], "Changes": listed}
            case "DescribeChangeSet" if not self.changes:
                return {"Status": "FAILED", "StatusReason": "The submitted information didn't contain changes."}
            case "DescribeChangeSet":
                listed = [{"ResourceChange": each} for each in self.changes.get(name, ())]
                return {"Status": "CREATE_COMPLETE", "ExecutionStatus": "AVAILABLE", "Changes": listed}
            case "ExecuteChangeSet":
                self._execute()
            case "DescribeStackEvents":
                return {"StackEvents": self._events[name][::-1]}
        return {}

    def _execute(self):
        self.status = "UPDATE_ROLLBACK_COMPLETE" if self.failures else "UPDATE_COMPLETE"
        for (stack, name), reason in self.failures.items():
            self._event(stack, resource(stack, name), ResourceStatus="UPDATE_FAILED", ResourceStatusReason=reason)
        self._event("app", {"PhysicalResourceId": arn("app")}, ResourceStatus=self.status)
        self.changes, self.drifts = {}, {}

    def _event(self, stack, subject, **details):
        place = {"StackId": arn(stack), "StackName": stack, "EventId": str(len(self._events[stack])), "Timestamp": NOW}
        self._events[stack].append(place | subject | details)


def resource(stack, name):
    return {"LogicalResourceId": name, "ResourceType": HELD[stack][name], "PhysicalResourceId": arn(name)}


def nested_changes(**orders):
    """As the service has it: every nested stack is listed, with a change set of its own."""
    automatic = {"Action": "Modify", "Replacement": "False", "Details": [{"ChangeSource": "Automatic"}]}
    sides = [json.dumps({"Properties": {"BillingMode": each}}) for each in ("PROVISIONED", "PAY_PER_REQUEST")]
    change = {"Action": "Modify", "Replacement": "False", "BeforeContext": sides[0], "AfterContext": sides[1]}
    return {
        "app": [automatic | resource("app", name) | {"ChangeSetId": change_set_arn(name)} for name in HELD["app"]],
        "Data": [change | resource("Data", "Orders") | orders],
    }


@pytest.fixture
def service(berm, scripted_moto):
    berm.write(FILES)
    with Hierarchy() as server:
        berm.env |= scripted_moto.env | {"AWS_ENDPOINT_URL_CLOUDFORMATION": server.url, "TF_VAR_stack_name": "app"}
        server.template = berm("synth").stdout.replace("\\u00e9", "é")
        yield server


def test_a_nested_replacement_is_guarded_and_a_nested_failure_has_its_line(berm, service):
    assert "1 imported, 0 added, 0 changed" in berm.apply().stdout
    service.changes = nested_changes(Replacement="True")
    refused = berm.apply(status=1)
    assert "Data/Orders in cloudformation_stack.this" in refused.stderr
    assert "(at data.yaml:2)" in refused.stdout
    assert "Idle" not in refused.stdout
    assert service.asked("CreateChangeSet")[-1]["IncludeNestedStacks"] == "true"
    assert service.asked("ExecuteChangeSet") == []

    service.failures = {("Data", "Orders"): "No quota", ("app", "Data"): "Embedded stack was not updated"}
    failure = berm.apply("-allow-data-loss", status=1).stderr
    assert f"Failed to update Data/Orders ({TABLE})" in failure
    assert "data.yaml line 2" in failure
    assert "Embedded" not in failure


def test_a_nested_change_set_that_fails_is_explained_or_done_without(berm, service):
    service.changes = nested_changes()
    outer = f"Nested change set {change_set_arn('Data')} was not successfully created: Currently in FAILED."
    service.refusals = {"app": outer, "Data": "Parameters: [Size] must have values"}
    failure = berm.plan(status=1).stderr
    assert "Data: Parameters: [Size] must have values" in failure
    assert "template.yaml line 3" in failure

    # This one the service also gives for good templates.
    service.refusals["Data"] = "Template error: Fn::Select cannot select nonexistent value at index 1"
    berm.write({"data.yaml": FILES["data.yaml"] + "      TableName: other\n"})
    refused = berm.apply(status=1)
    assert "Berm compares the nested stacks itself" in refused.stdout + refused.stderr
    assert "Data/Orders may be replaced" in refused.stdout
    assert "Idle may" not in refused.stdout and "Idle will" not in refused.stdout
    assert "Data/Orders in cloudformation_stack.this" in refused.stderr


NAMED = (
    "Parameters:\n  Stage: {Type: String}\nConditions:\n  IsLive: !Equals [!Ref Stage, live]\n"
    + FILES["data.yaml"]
    + "      TableName: NAME\n"
)
REMOTE = "https://shared.s3.us-east-1.amazonaws.com/data.yaml"
MACRO = "Transform: AWS::LanguageExtensions\n"
BY_STAGE = NAMED.replace("NAME", "!If [IsLive, orders, trial]")
FIXED, FROM_STAGE = NAMED.replace("NAME", "orders"), NAMED.replace("NAME", "!Ref Stage")
OUTPUT, LOOKUP = "!GetAtt Idle.Outputs.Stage", "'{{resolve:ssm:stage}}'"
REPLACED, LOST = "may be replaced", "will be destroyed"
UNSEEN = {
    "a branch that an output selects": ("data.yaml", OUTPUT, BY_STAGE, BY_STAGE.replace("orders", "new"), REPLACED),
    "the other branch": ("data.yaml", OUTPUT, BY_STAGE, BY_STAGE.replace("trial", "new"), None),
    "a value from SSM": ("data.yaml", LOOKUP, FROM_STAGE, FROM_STAGE, REPLACED),
    "a macro": ("data.yaml", "live", MACRO + FIXED, MACRO + FILES["idle.yaml"], LOST),
    "a new template at the same URL": (REMOTE, "live", FIXED, FIXED.replace("orders", "new"), REPLACED),
    "the same template there": (REMOTE, "live", FIXED, FIXED, None),
    "one that cannot be read": (REMOTE + ".gone", "live", FIXED, FIXED, LOST),
}


@pytest.mark.parametrize(("url", "stage", "deployed", "wanted", "fate"), UNSEEN.values(), ids=UNSEEN)
def test_without_nested_change_sets_no_loss_goes_unseen(
    berm, service, scripted_moto, url, stage, deployed, wanted, fate
):
    root = FILES["template.yaml"].replace("data.yaml", f"'{url}', Parameters: {{Stage: {stage} }}")
    root += "Metadata: {cfn-lint: {config: {ignore_checks: [E]}}}\n"
    berm.write({"template.yaml": root, "data.yaml": deployed})
    service.template = berm("synth").stdout.replace("\\u00e9", "é")
    service.files["data.yaml"], service.parameters["Data"] = deployed, {"Stage": "live"}
    s3 = scripted_moto.client("s3")
    s3.create_bucket(Bucket="shared")
    s3.put_object(Bucket="shared", Key="data.yaml", Body=wanted)

    service.changes = nested_changes()
    service.refusals = {"app": "Nested change set failed"}
    berm.write({"template.yaml": root.replace("Café", "Bar"), "data.yaml": wanted})
    plan = berm.plan().stdout
    assert f"Data/Orders {fate}" in plan if fate else "Data/Orders" not in plan, plan


def test_a_change_set_that_shows_nothing_is_not_executed(berm, service):
    berm.apply()
    service.changes, service.refusals = nested_changes(), {"app": "Nested change set failed"}
    berm.apply("-var=stack_termination_protection=true")
    assert len(service.asked("UpdateTerminationProtection")) == 1
    assert service.asked("ExecuteChangeSet") == []


def test_adoption_warns_of_a_secret_that_goes_back_to_its_default(berm, service):
    declared = "Parameters:\n  Password: {Type: String, NoEcho: true, Default: changeme}\n"
    berm.write({"template.yaml": FILES["template.yaml"] + declared})
    berm.env["BERM_SECRETS"] = "plaintext"
    service.template = FILES["template.yaml"] + declared
    service.parameters["app"] = {"Password": "****"}
    for given, is_warned in (([], True), (["-var=Password=hunter2"], False)):
        plan = berm.plan(*given)
        assert ("goes back to its default" in plan.stdout + plan.stderr) == is_warned


def test_an_adopted_template_gets_back_what_the_service_mangles(berm, service):
    berm.write({"template.yaml": FILES["template.yaml"] + "Metadata: {Owner: us}\n"})
    plan = berm.plan().stdout
    assert "Owner" in plan
    assert "Caf?" not in plan


def test_nested_drift_is_found_and_reconciled(berm, service):
    berm.apply()
    berm("drift")
    modified = {
        "StackResourceDriftStatus": "MODIFIED",
        "ExpectedProperties": '{"A": 1}',
        "ActualProperties": '{"A": 2}',
    }
    service.drifts = {"Data": modified, "Orders": modified}
    found = json.loads(berm("drift", "-json", status=2).stdout)["drift"]
    assert [(each["part"], each["file"]) for each in found] == [("Data", "template.yaml"), ("Data/Orders", "data.yaml")]

    service.changes = nested_changes(ResourceDriftStatus="MODIFIED")
    berm("reconcile", "-once", "-listen=off")
    assert service.asked("CreateChangeSet")[-1]["DeploymentMode"] == "REVERT_DRIFT"
    berm("reconcile", "-once", "-listen=off")
    assert len(service.asked("ExecuteChangeSet")) == 1


def test_resources_whose_names_are_taken_are_imported(berm, service):
    service.changes = {"app": [{"Action": "Import", "LogicalResourceId": "Kept", "ResourceType": TOPIC}]}
    plan = berm.apply("-var=stack_import_existing=true").stdout
    assert "Kept will be imported" in plan
    sent = service.asked("CreateChangeSet")[-1]
    assert (sent["ImportExistingResources"], sent["ChangeSetType"]) == ("true", "UPDATE")
    assert len(service.asked("ExecuteChangeSet")) == 1
