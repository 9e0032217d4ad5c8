"""moto's server, run as a script, with its CloudFormation brought closer to what AWS documents.

Stack operations take time, report failures as events, roll back, and leave outputs. The JSON file that
`LAB_CLOUDFORMATION` names is read at every call, and `cloudformation.py` describes it.
"""

import contextlib
import json
import os
import threading
import time
from collections import Counter
from pathlib import Path

from moto import server
from moto.cloudformation import models, parsing
from moto.cloudformation.exceptions import ValidationError
from moto.cloudformation.responses import CloudFormationResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.s3.models import FakeBucket

SCRIPT = Path(os.environ["LAB_CLOUDFORMATION"])
ADDED_CALLS = (
    "continue_update_rollback describe_events describe_stack_drift_detection_status describe_stack_resource_drifts "
    "detect_stack_drift update_termination_protection"
)
replace_bucket = FakeBucket.update_from_cloudformation_json
counts = Counter()
changing = threading.RLock()


class ResourceFailed(Exception):
    pass


def script():
    return json.loads(SCRIPT.read_text())


def log(action, **details):
    with SCRIPT.with_suffix(".log").open("a") as file:
        file.write(json.dumps({"action": action, "time": time.time(), **details}, default=str) + "\n")


def resource_event(stack, name, status, reason=None):
    kind = stack.resource_map._resource_json_map.get(name, {}).get("Type", "AWS::S3::Bucket")
    stack.events.append(models.Event(stack.stack_id, stack.name, name, "", kind, status, reason, None))


def enter(stack, status):
    stack._add_stack_event(status)
    stack.status = status


def blaming(change, verb):
    def wrapper(name, definition, resources, **place):
        try:
            if reason := script().get("failing", {}).get(name) if not resources.__dict__.get("undoing") else None:
                raise ValueError(reason)
            return change(name, definition, resources, **place)
        except ResourceFailed:
            raise
        except Exception as cause:
            raise ResourceFailed(name, verb, getattr(cause, "message", str(cause))) from cause

    return wrapper


def update_bucket(original_resource, cloudformation_json, **more):
    """moto replaces a bucket for any change, and fails if it has no name of its own."""
    if cloudformation_json["Properties"].get("BucketName", original_resource.name) == original_resource.name:
        return original_resource
    return replace_bucket(original_resource, cloudformation_json=cloudformation_json, **more)


def in_time(stack, status, finish):
    def later():
        time.sleep(seconds)
        with changing:
            finish()
        log("Finished", stack=stack.name)

    enter(stack, status)
    if seconds := script().get("seconds", 0):
        threading.Thread(target=later, daemon=True).start()
    else:
        later()


def deploy(backend, change_set):
    stack, resources = change_set.stack, change_set.stack.resource_map
    earlier = resources._template, resources.input_parameters
    try:
        resources.update(change_set.template_dict, effective(change_set))
    except ResourceFailed as failure:
        roll_back(stack, change_set.change_set_type, failure, earlier)
        return
    stack.template, stack.parameters, stack.tags = change_set.template, change_set.parameters, change_set.tags
    stack._parse_template()
    stack.output_map = stack._create_output_map()
    backend.exports.update({export.name: export for export in stack.exports})
    for change in change_set.changes:
        verb = {"Add": "CREATE", "Modify": "UPDATE", "Remove": "DELETE"}[change.action]
        resource_event(stack, change.logical_resource_id, f"{verb}_COMPLETE")
    enter(stack, f"{change_set.change_set_type}_COMPLETE")


def effective(change_set):
    declared = change_set.template_dict.get("Parameters", {})
    return {name: str(each["Default"]) for name, each in declared.items() if "Default" in each} | change_set.parameters


def roll_back(stack, kind, failure, earlier):
    name, verb, reason = failure.args
    resources = stack.resource_map
    resource_event(stack, name, f"{verb}_FAILED", reason)
    resource_event(stack, "Bystander", "CREATE_FAILED", "Resource creation cancelled")
    prefix = "" if kind == "CREATE" else "UPDATE_"
    enter(stack, f"{prefix}ROLLBACK_IN_PROGRESS")
    resources.undoing = True
    with contextlib.suppress(ResourceFailed):
        resources.update(earlier[0] or resources._template | {"Resources": {}}, earlier[1])
    resources.undoing = False
    enter(stack, f"{prefix}ROLLBACK_{'FAILED' if script().get('rollback_fails') else 'COMPLETE'}")


def execute_change_set(backend, change_set_name, stack_name=None):
    change_set = backend.change_sets.pop(change_set_name, None)
    if change_set is None:  # The AWS CLI gives an id too.
        raise ValidationError(change_set_name)
    in_time(change_set.stack, f"{change_set.change_set_type}_IN_PROGRESS", lambda: deploy(backend, change_set))


def delete_stack(self):
    backend = self.cloudformation_backend
    stack = backend.get_stack(self._get_param("StackName"))
    if stack.status == "REVIEW_IN_PROGRESS":
        backend.delete_stack(stack.stack_id)
    else:
        in_time(stack, "DELETE_IN_PROGRESS", lambda: backend.delete_stack(stack.stack_id))
    return EmptyResult()


def added_call(self):
    action = self.querystring["Action"][0]
    stack = self._get_param("StackName") and self.cloudformation_backend.get_stack(self._get_param("StackName"))
    if action == "ContinueUpdateRollback":
        in_time(stack, "UPDATE_ROLLBACK_IN_PROGRESS", lambda: enter(stack, "UPDATE_ROLLBACK_COMPLETE"))
    elif action == "UpdateTerminationProtection":
        stack.enable_termination_protection = self._get_bool_param("EnableTerminationProtection")
    else:
        raise ValidationError(message=f"{action} is not emulated")
    return EmptyResult()


def scripted(original):
    def call(self):
        action, plan = self.querystring["Action"][0], script()
        log(action, parameters={key: values[0] for key, values in self.querystring.items()})
        counts[plan["id"], action] += 1
        codes = plan.get("errors", {}).get(action, ())
        if counts[plan["id"], action] <= len(codes) and (code := codes[counts[plan["id"], action] - 1]):
            raise type("Refusal", (ServiceException,), {"code": code})("As scripted")
        if action in plan.get("replies", {}):
            self.RESPONSE_KEY_PATH_TO_TRANSFORMER = {}
            return ActionResult(plan["replies"][action])
        with changing:
            return original(self)

    return call


if __name__ == "__main__":
    parsing.parse_and_create_resource = blaming(parsing.parse_and_create_resource, "CREATE")
    parsing.parse_and_update_resource = blaming(parsing.parse_and_update_resource, "UPDATE")
    models.CloudFormationBackend.execute_change_set = execute_change_set
    FakeBucket.update_from_cloudformation_json = update_bucket
    CloudFormationResponse.delete_stack = delete_stack
    for name in ADDED_CALLS.split():
        setattr(CloudFormationResponse, name, added_call)
    for name, method in list(vars(CloudFormationResponse).items()):
        if name.startswith(("continue", "create", "delete", "describe", "detect", "execute", "get_t", "update")):
            setattr(CloudFormationResponse, name, scripted(method))
    server.main()
