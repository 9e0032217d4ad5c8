"""A change set from its creation to its removal, and what it says as the parts of a plan."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from berm.aws.account import CallFailed
from berm.aws.documents import resources
from berm.aws.parameters import defaults, no_echo
from berm.diagnostics import BermError, Diagnostic, error
from berm.model.plans import Action, Part
from berm.providers.cloudformation.deployed import UNDER_REVIEW, Deployed
from berm.providers.cloudformation.estimates import Estimate, flattened, policy_remarks, removals
from berm.providers.cloudformation.intrinsics import as_value
from berm.providers.cloudformation.resource_types import NESTED_STACK, PETS, capabilities
from berm.providers.cloudformation.schema import Stack
from berm.providers.cloudformation.service import Service
from berm.providers.cloudformation.uploads import Uploads
from berm.values.core import ANY_UNKNOWN, NULL, Path, Value

_NO_CHANGES = ("didn't contain changes", "No updates are to be performed")
_MISTAKES = "must have values|do not exist in the template|No export named"
_TELLING = ("AfterContext", "BeforeContext", "ChangeSetId", "PolicyAction")
_ACTIONS: dict[str, Action] = {"Add": "create", "Remove": "delete", "Import": "no-op"}


class NotNestable(BermError):
    """The service could not look into nested stacks. That happens to good templates that pass them outputs."""


class ChangeSet:
    """`id` is empty when there is nothing to execute."""

    def __init__(self, service: Service, stack: Stack, deployed: Deployed | None) -> None:
        self.id = ""
        self.stack_id = deployed.id if deployed else ""
        self._service = service
        self._stack = stack
        self._deployed = deployed
        self._skips_nested = False

    def create(self, uploads: Uploads, repairs_drift: bool, nested: bool) -> None:
        """Call `discard` afterwards, whatever happens."""
        stack, deployed, account = self._stack, self._deployed, self._service.account
        template, usual = uploads.template_argument(), defaults(stack.template)
        imports = self._imports(template)
        name = f"berm-{os.urandom(8).hex()}"
        needed = capabilities(stack)
        has_nested = any(each["Type"] == NESTED_STACK for each in resources(stack.template).values())
        may_nest = nested and not imports and (has_nested or "CAPABILITY_AUTO_EXPAND" in needed)
        tags = stack.named("tags")
        try:
            made = self._service.call(
                "create_change_set",
                StackName=stack.text("name"),
                ChangeSetName=name,
                ClientToken=name,
                ChangeSetType="IMPORT" if imports else "UPDATE" if deployed else "CREATE",
                Parameters=[
                    {"ParameterKey": key, "ParameterValue": value}
                    for key, value in stack.parameters.items()
                    if value != usual.get(key)
                ]
                + self._unrecorded(),
                Capabilities=needed,
                Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
                RoleARN=account.filled(stack.text("role_arn")) or None,
                NotificationARNs=stack.listed("notification_arns") or None,
                ResourcesToImport=imports or None,
                ImportExistingResources=(stack.value["import_existing"] is True and not imports) or None,
                IncludeNestedStacks=may_nest or None,
                DeploymentMode="REVERT_DRIFT" if repairs_drift and not imports else None,
                **template,
            )
        except CallFailed as failure:
            if any(phrase in failure.message for phrase in _NO_CHANGES):
                return
            raise
        self.id, self.stack_id = made["Id"], made["StackId"]
        while (described := self._describe())["Status"] in ("CREATE_PENDING", "CREATE_IN_PROGRESS"):
            self._service.pause()
        if described["Status"] != "CREATE_COMPLETE":
            reason = described.get("StatusReason", "")
            if not any(phrase in reason for phrase in _NO_CHANGES):
                refusals = self._refusals(self.id, described, "")
                is_in_doubt = len(refusals) == 1 and not re.search(_MISTAKES, refusals[0].detail)
                is_nested = may_nest and re.search("Nested change set|TemplateURL", reason)
                raise (NotNestable if is_nested and is_in_doubt else BermError)(*refusals)
            self.discard()

    def _unrecorded(self) -> list[dict[str, Any]]:
        """An adopted stack's secrets are known only to the service, so going back to it keeps their present values."""
        missing = no_echo(self._stack.template) - self._stack.parameters.keys()
        kept = missing & self._deployed.parameters.keys() if self._deployed else ()
        return [{"ParameterKey": key, "UsePreviousValue": True} for key in sorted(kept)]

    def _imports(self, template: dict[str, Any]) -> list[dict[str, Any]]:
        wanted, declared = self._stack.named("imports"), resources(self._stack.template)
        wanted = {
            name: each for name, each in wanted.items() if not self._deployed or name not in self._deployed.resources
        }
        if not wanted:
            return []
        summaries = self._service.call("get_template_summary", **template).get("ResourceIdentifierSummaries", ())
        keys = {each["ResourceType"]: each["ResourceIdentifiers"] for each in summaries}
        imports = []
        for name, identifier in wanted.items():
            if name not in declared or declared[name]["Type"] not in keys:
                raise error("Invalid import", f"The template has no resource {name} of a type that can be imported.")
            kind = declared[name]["Type"]
            if len(values := identifier.split("|", len(keys[kind]) - 1)) != len(keys[kind]):
                raise error("Invalid import", f"Identify {name} as {'|'.join(keys[kind])}.")
            identity = dict(zip(keys[kind], values, strict=True))
            imports.append({"ResourceType": kind, "LogicalResourceId": name, "ResourceIdentifier": identity})
        return imports

    def _describe(self) -> dict[str, Any]:
        return self._service.call("describe_change_set", ChangeSetName=self.id)

    def _refusals(self, change_set: str, described: dict[str, Any], prefix: str) -> list[Diagnostic]:
        """Of a nested change set that failed, its parent says only which it was."""
        reason = described.get("StatusReason", "")
        if nested := re.search(r"Nested change set (arn:\S+)", reason):
            with suppress(CallFailed):
                listed = (each for each in self._changes(change_set) if each.get("ChangeSetId") == nested[1])
                name = next((each["LogicalResourceId"] for each in listed), "")
                inner = self._service.call("describe_change_set", ChangeSetName=nested[1])
                return self._refusals(nested[1], inner, f"{prefix}{name or inner.get('StackName')}/")
        detail, path = (f"{prefix[:-1]}: {reason}", ("parts", prefix[:-1])) if prefix else (reason, ())
        return [*self._findings(change_set, prefix), Diagnostic("CloudFormation refused the change", detail, path=path)]

    def _findings(self, change_set: str, prefix: str) -> Iterator[Diagnostic]:
        """The service's own validation says only that it failed, and keeps the reasons in events."""
        with suppress(CallFailed):
            for event in self._service.pages(
                "describe_events", "OperationEvents", attempts=1, ChangeSetName=change_set
            ):
                if event.get("ValidationStatus") == "FAILED":
                    name = prefix + event.get("LogicalResourceId", "")
                    steps = event.get("ValidationPath", "").split("/")[4:]
                    detail = f"{name}: {event.get('ValidationStatusReason', '')}"
                    yield Diagnostic("Invalid resource", detail, path=("parts", name, *steps))

    def is_available(self) -> bool:
        """It is not once anything else has changed the stack."""
        try:
            return not self.id or self._describe()["ExecutionStatus"] == "AVAILABLE"
        except CallFailed as failure:
            if failure.code in ("ChangeSetNotFound", "ValidationError"):
                return False
            raise

    def parts(self, estimate: Estimate, is_edited: bool) -> list[Part] | None:
        """None if the service gives no properties, as emulators do not. `estimate` is for nested stacks it left out.

        `is_edited` says whether the stack is to be deployed even if no resource changes.
        """
        if not self.id:
            return []
        changes = self._changes(self.id)
        if changes and not any(
            each.get("Details") or each["Action"] == "Import" or each.keys() & _TELLING for each in changes
        ):
            return None
        parts = list(self._parts(changes, self._deployed, "", estimate))
        if not self._skips_nested:
            return parts
        if not parts and not is_edited:
            self.discard()  # Executed, it would still update the nested stacks.
            return []
        confirmed = [_part(each, "") for each in changes]
        return list(self._parts(changes, self._deployed, "", estimate.without_nested_change_sets(confirmed)))

    def _changes(self, change_set: str) -> list[dict[str, Any]]:
        """Asked for values, the service can leave out a change whose values it cannot foresee. So ask both ways."""
        found: dict[str, dict[str, Any]] = {}
        for values in (False, True):
            listed = self._service.pages(
                "describe_change_set", "Changes", ChangeSetName=change_set, IncludePropertyValues=values
            )
            changes = [each["ResourceChange"] for each in listed if "ResourceChange" in each]
            found |= {each["LogicalResourceId"]: each for each in changes}
        return list(found.values())

    def _parts(
        self, changes: list[dict[str, Any]], deployed: Deployed | None, prefix: str, estimate: Estimate
    ) -> Iterator[Part]:
        for change in changes:
            name, part = change["LogicalResourceId"], _part(change, prefix)
            inner: list[Part] = []
            if part.type == NESTED_STACK:
                child = deployed.children.get(name) if deployed else None
                if part.action == "delete" and child:
                    inner = list(removals(child, f"{part.name}/"))
                else:
                    if change.get("ChangeSetId"):
                        inner = list(
                            self._parts(self._changes(change["ChangeSetId"]), child, f"{part.name}/", estimate)
                        )
                    elif not part.importing:
                        self._skips_nested = True
                        inner = [replace(each, certain=False) for each in estimate.within(part.name)]
                    causes = {each.get("ChangeSource") for each in change.get("Details", ())}
                    if part.action == "update" and not inner and causes <= {"Automatic"}:
                        continue  # The service lists every nested stack, changed or not.
            yield from (part, *inner)

    def execute(self) -> None:
        token, change_set, self.id = f"berm-{os.urandom(8).hex()}", self.id, ""
        try:
            self._service.call(
                "execute_change_set", ChangeSetName=change_set, ClientRequestToken=token, DisableRollback=False
            )
        except CallFailed as failure:
            if failure.code != "TokenAlreadyExistsException":  # An attempt whose answer was lost did arrive.
                self.id = change_set
                raise

    def discard(self) -> None:
        """Also removes the empty stack that the service makes to hold a first change set, unless it has another."""
        change_set, self.id = self.id, ""
        if not change_set:
            return
        service = self._service
        service.call("delete_change_set", ChangeSetName=change_set)
        if self._deployed is None:
            listed = service.pages("list_change_sets", "Summaries", StackName=self.stack_id)
            if not any(each["StackId"] == self.stack_id and each["ChangeSetId"] != change_set for each in listed):
                description = service.describe(self.stack_id)
                if description and description["StackStatus"] == UNDER_REVIEW:
                    service.call("delete_stack", StackName=self.stack_id)


def _part(change: dict[str, Any], prefix: str) -> Part:
    verb, kind, policy = change["Action"], change["ResourceType"], change.get("PolicyAction", "")
    targets = [each["Target"] for each in change.get("Details", ()) if "Target" in each]
    part = Part(
        name=prefix + change["LogicalResourceId"],
        type=kind,
        action="forget" if (verb, policy) == ("Remove", "Retain") else _ACTIONS.get(verb, "update"),
        before=_context(change.get("BeforeContext")),
        after=_context(change.get("AfterContext")),
        pet=kind in PETS,
        importing=verb == "Import",
        remarks=() if policy == "Retain" else policy_remarks(policy.removeprefix("ReplaceAnd")),
    )
    if verb == "Modify" and NULL in (part.before, part.after):
        names = [each.get("Name") or each.get("Attribute", "") for each in targets]
        part = replace(part, before=as_value({}), after=as_value(dict.fromkeys(names, ANY_UNKNOWN)))
    if change.get("ResourceDriftStatus") in ("MODIFIED", "DELETED"):
        drift = "changed" if change["ResourceDriftStatus"] == "MODIFIED" else "deleted"
        part = replace(part, remarks=(*part.remarks, f"it was {drift} outside CloudFormation"))
    if verb == "SyncWithActual":
        return replace(part, remarks=(*part.remarks, "it is already so; only CloudFormation's record changes"))
    replacement = "Conditional" if verb == "Dynamic" and kind != NESTED_STACK else change.get("Replacement", "False")
    if part.action != "update" or replacement == "False":
        return part
    forcing = [_path(each) for each in targets if each.get("RequiresRecreation", "Never") != "Never"]
    return replace(part, action="create-delete", certain=replacement == "True", replace_paths=tuple(forcing))


def _path(target: dict[str, Any]) -> Path:
    steps = target.get("Path", "").split("/")[2:] or [target.get("Name", "")]
    return tuple(int(step) if step.isdecimal() else step for step in steps)


def _context(text: str | None) -> Value:
    return as_value(flattened(_with_unknowns(json.loads(text)))) if text else NULL


def _with_unknowns(plain: Any) -> Any:
    if isinstance(plain, dict):
        return {key: _with_unknowns(item) for key, item in plain.items()}
    if isinstance(plain, list):
        return [_with_unknowns(item) for item in plain]
    return ANY_UNKNOWN if isinstance(plain, str) and "{{changeSet:KNOWN_AFTER_APPLY}}" in plain else plain
