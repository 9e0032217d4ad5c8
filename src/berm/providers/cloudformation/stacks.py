"""Reads, plans and changes stacks. Every method blocks, and raises `BermError`.

A plan's change set is kept until the provider closes, so that an apply in the same run executes that very set. An apply
of a saved plan makes it again, and the engine refuses if its parts differ.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock

from msgspec import Struct
from msgspec.structs import replace

from berm.aws.account import Account, CallFailed
from berm.aws.documents import section
from berm.aws.parameters import BOOTSTRAP_VERSION, defaults, is_looked_up
from berm.diagnostics import BermError, Diagnostic, error, warning
from berm.model.host import Host
from berm.model.plans import Part
from berm.model.providers import ProviderLost, Remote, Reply
from berm.providers.builtin.stacks import check_adoption
from berm.providers.cloudformation.change_sets import ChangeSet, NotNestable
from berm.providers.cloudformation.deployed import MASK, Deployed, find
from berm.providers.cloudformation.drift import Drift
from berm.providers.cloudformation.estimates import Estimate, removals, section_parts
from berm.providers.cloudformation.reading import STUCK, refreshed, with_outcome, with_outputs
from berm.providers.cloudformation.resource_types import capabilities
from berm.providers.cloudformation.schema import BLOCK, Stack, parse, updated
from berm.providers.cloudformation.service import Service
from berm.providers.cloudformation.uploads import Uploads
from berm.providers.cloudformation.watching import Watch, settled
from berm.values.core import Object, Value, is_wholly_known
from berm.values.types import STRING, Null, Unknown

_GONE = Reply(Remote(BLOCK.type.null))
_BEYOND_UPDATE = ("CREATE_FAILED", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED", "DELETE_FAILED")
_SUCCEEDED = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE")
_REQUEST = ("name", "template", "parameters", "secret_parameters", "tags", "role_arn", "notification_arns", "imports")
_MEANS = ("template", "artifacts", "artifact_bucket", "artifact_role_arn", "imports", "import_existing")
"""Attributes whose change, alone, is no reason to touch a stack."""
_SIGN_INS = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID")
_FILLED_IN = ("account", "region", "termination_protection")
_REACH = ("profile", "account", "deploy_role_arn", "lookup_role_arn", "role_arn")
_AFTERMATH = {
    "ROLLBACK_COMPLETE": "CloudFormation removed what it had made. The next apply replaces the empty stack.",
    "UPDATE_ROLLBACK_COMPLETE": "CloudFormation rolled the stack back.",
    STUCK: "CloudFormation could not roll the stack back. Remove the cause; the next apply continues the rollback.",
}


class _Planned(Struct, frozen=True):
    request: list[Value]
    change_set: ChangeSet
    parts: list[Part]


class Stacks:
    def __init__(self, host: Host, say: Callable[[str], None]) -> None:
        self.stopping = Event()
        self._host = host
        self._say = say
        self._lock = Lock()
        self._accounts: dict[tuple[str, str], Account] = {}
        self._services: dict[tuple[Account, Account], Service] = {}
        self._planned: dict[tuple[Service, str], _Planned] = {}
        self._met: dict[str, Stack] = {}
        """The stacks that plans found to exist already, with the configurations that say how to reach them."""
        self._has_pending = False

    def _account(self, stack: Stack) -> Account:
        environment, region = self._host.environment, stack.text("region")
        profile = "" if any(map(environment.get, _SIGN_INS)) else stack.text("profile")
        with self._lock:
            if (profile, region) not in self._accounts:
                account = Account({**environment, "AWS_PROFILE": profile} if profile else environment, region)
                self._accounts[profile, region] = self._accounts.setdefault((profile, account.region), account)
            return self._accounts[profile, region]

    def _service(self, stack: Stack) -> Service:
        """In another account the stack would seem to be gone, and be created again."""
        account = self._account(stack).assuming(stack.text("deploy_role_arn"))
        owner = stack.text("account") or (type(stack.value["id"]) is str and stack.value["id"].split(":")[4])
        if account.id != (owner or account.id):
            detail = f"{stack.text('name')} belongs in {owner}, but the credentials are for {account.id}."
            raise error("Wrong AWS account", detail)
        looker = self._account(stack).assuming(stack.text("lookup_role_arn") or stack.text("deploy_role_arn"))
        with self._lock:
            return self._services.setdefault((account, looker), Service(account, self.stopping, self._say, looker))

    def locate(self, import_id: str) -> Reply:
        """By NAME, REGION/NAME or ARN."""
        region, _, name = import_id.rpartition("/")
        if import_id.startswith("arn:") and import_id.count(":") >= 5:
            region, name = import_id.split(":")[3], import_id
        known = self._met.get(import_id, Stack(BLOCK.empty)).value
        value = updated(BLOCK.empty, region=region or None, name=name)
        stack = Stack(Object(value, **{each: known[each] for each in _REACH}))
        if not (deployed := find(self._service(stack), name)):
            return _GONE
        held = sorted(deployed.description.get("Capabilities", ()))
        empty = Object(stack.value, **{each: known[each] for each in ("template", "artifacts", "artifact_bucket")})
        # What is secret to the configuration need not be NoEcho in the stack.
        names = Stack(known).named("secret_parameters")
        secrets = {key: value for key, value in deployed.parameters.items() if key in names and value != MASK}
        account = self._service(stack).account.id
        return Reply(
            Remote(updated(empty, id=deployed.id, account=account, capabilities=held, secret_parameters=secrets))
        )

    def read(self, stored: Stack) -> Reply:
        service = self._service(stored)
        if not (deployed := settled(service, stored.text("id"))):
            return _GONE
        self._discard((service, deployed.name))
        drift = Drift(deployed)
        value = updated(refreshed(stored, deployed), drifted=[part.name for part in drift.parts])
        return Reply(Remote(value), parts=drift.parts, unchecked=drift.unchecked)

    def plan_delete(self, prior: Stack) -> Reply:
        deployed = find(self._service(prior), prior.text("id"))
        if deployed and deployed.description.get("EnableTerminationProtection"):
            raise error("Stack is protected", f"{deployed.name} has termination protection. Turn that off first.")
        if deployed:
            deployed.recognize(prior)
        return replace(_GONE, parts=list(removals(deployed)) if deployed else ())

    def plan_create(self, config: Value) -> Reply:
        stack = Stack(config)
        if not all(is_wholly_known(config[name]) for name in ("name", "region")):
            unset = [name for name in _FILLED_IN if type(config[name]) is Null]
            stack = Stack(Object(config, **{name: BLOCK.type.attributes[name].unknown for name in unset}))
            return self._reply(stack, None, Estimate.of(stack, {}, None, None), None)
        service = self._service(stack)
        protected = False if type(config["termination_protection"]) is Null else config["termination_protection"]
        place = {"account": service.account.id, "region": service.account.region}
        stack = Stack(updated(config, **place, termination_protection=protected))
        estimate = Estimate.of(stack, service.account.pseudo_parameters, None, None)
        # The empty stack that held the last plan's change set may still be being deleted.
        if deployed := settled(service, stack.text("name")):
            self._met[deployed.id] = stack
            return replace(self._reply(stack, None, estimate, None), existing=deployed.id)
        return self._reply(stack, None, estimate, self._parts(service, stack, None, None, estimate))

    def plan_update(self, prior: Stack, proposed: Value, config: Value) -> Reply:
        stack = Stack(proposed)
        if type(proposed["name"]) is str and proposed["name"] != prior.text("name"):
            raise _renamed(prior.text("name"), proposed["name"])
        if moved := [(name,) for name in ("name", "region") if proposed[name] != prior.value[name]]:
            return Reply(Remote(proposed), requires_replace=moved)
        service = self._service(stack)
        if not (deployed := settled(service, prior.text("id"))):
            raise error("Stack is gone", f"{stack.text('name')} no longer exists. Plan again, with a refresh.")
        deployed.recognize(prior)
        if deployed.id in self._met and deployed.resources:
            _check_related(stack, deployed)
        if deployed.status in _BEYOND_UPDATE:
            note = warning("Stack cannot be updated", f"{deployed.name} is in {deployed.status}, so it is replaced.")
            return Reply(Remote(updated(proposed, status=STRING.unknown)), [note], [("status",)])
        estimate = Estimate.of(stack, service.account.pseudo_parameters, deployed, prior)
        if deployed.status == STUCK:
            if type(config["rollback_failed"]) is not Null:  # Only an undo sets it, and nobody has approved that.
                raise error(f"The stack is in {STUCK}", "Remove the cause, then apply to continue its rollback.")
            detail = f"Applying this plan first continues the failed rollback of {deployed.name}."
            return replace(
                self._reply(stack, prior, estimate, None), diagnostics=[warning(f"Stack is in {STUCK}", detail)]
            )
        parts = self._parts(service, stack, prior, deployed, estimate)
        if parts == [] and stack.template == prior.template:
            kept = {name: prior.value[name] for name in _MEANS if type(prior.value[name]) is not Null}
            unchanged = Object(proposed | {name: each for name, each in kept.items() if type(config[name]) is not Null})
            notes = [_unrepaired(prior)] if prior.listed("drifted") else []
            if _request(Stack(unchanged)) == _request(prior):
                return Reply(Remote(unchanged), notes)
        return replace(self._reply(stack, prior, estimate, parts), diagnostics=_resets(prior, stack, deployed))

    def _reply(self, stack: Stack, prior: Stack | None, estimate: Estimate, parts: list[Part] | None) -> Reply:
        """With no `parts`, there is no change set yet."""
        self._has_pending = True
        if parts is None:
            parts = [replace(part, certain=False) for part in estimate.parts()]
        earlier = prior.named("outputs") | prior.named("secret_outputs") if prior else {}
        outputs = estimate.outputs(parts, earlier)
        value = with_outputs(stack, {k: STRING.unknown if type(v) is Unknown else v for k, v in outputs.items()})
        if any("::" in name for name in outputs):
            value = updated(value, outputs=BLOCK.type.attributes["outputs"].unknown)
        value = updated(
            value,
            id=prior.text("id") if prior else STRING.unknown,
            status=STRING.unknown,
            capabilities=capabilities(stack),
            drifted=None,
            rollback_failed=False,
        )
        return Reply(Remote(value), parts=[*parts, *(section_parts(prior.template, stack.template) if prior else ())])

    def _parts(
        self, service: Service, stack: Stack, prior: Stack | None, deployed: Deployed | None, estimate: Estimate
    ) -> list[Part] | None:
        """From a change set. None if there cannot be one yet."""
        request, key = _request(stack), (service, stack.text("name"))
        if not all(map(is_wholly_known, (*request, stack.value["artifact_bucket"], stack.value["import_existing"]))):
            return None
        if (planned := self._planned.get(key)) and planned.request == request and planned.change_set.is_available():
            return planned.parts
        self._check_bootstrap(stack)
        repairs_drift = bool(prior and prior.listed("drifted"))
        try:
            try:
                change_set = self._new_change_set(service, stack, deployed, repairs_drift, nested=True)
            except NotNestable as cause:
                reason = cause.diagnostics[0].detail
                self._say(f"{key[1]}: Berm compares the nested stacks itself, as CloudFormation cannot ({reason})")
                change_set = self._new_change_set(service, stack, deployed, repairs_drift, nested=False)
        except BermError as cause:
            self._discard(key)
            if self._has_pending and "No export named" in str(cause):
                return None  # Another stack of this plan may be about to export it.
            raise
        parts = change_set.parts(estimate, prior is None or _is_edited(prior, stack))
        if parts is None or (change_set.id and not parts and prior and prior.parameters != stack.parameters):
            parts = estimate.parts()
        self._planned[key] = _Planned(request, change_set, parts)
        return parts

    def _new_change_set(
        self, service: Service, stack: Stack, deployed: Deployed | None, repairs_drift: bool, nested: bool
    ) -> ChangeSet:
        """In place of the stack's last one."""
        if (key := (service, stack.text("name"))) in self._planned:
            self._discard(key)
            if not deployed:
                settled(service, stack.text("name"))  # The empty stack goes with its change set.
        change_set = ChangeSet(service, stack, deployed)
        self._planned[key] = _Planned([], change_set, [])
        change_set.create(self._uploads(stack), repairs_drift, nested)
        return change_set

    def _uploads(self, stack: Stack) -> Uploads:
        return Uploads(
            stack, self._account(stack), self._host.root, lambda text: self._say(f"{stack.text('name')}: {text}")
        )

    def _check_bootstrap(self, stack: Stack) -> None:
        """A CDK template names the parameter that `cdk bootstrap` writes."""
        declared = section(stack.template, "Parameters", BOOTSTRAP_VERSION)
        if is_looked_up(declared) and "Default" in declared:
            account = self._service(stack).account
            try:
                account.call("ssm", "get_parameter", Name=declared["Default"])
            except CallFailed as failure:
                if failure.code == "ParameterNotFound":
                    detail = f"Run: cdk bootstrap aws://{account.id}/{account.region}"
                    raise error("The environment is not bootstrapped", detail) from None

    def deploy(self, prior: Stack | None, stack: Stack) -> Reply:
        service, name = self._service(stack), stack.text("name")
        deployed = find(service, prior.text("id") if prior else name)
        if deployed and not prior:
            raise error("Stack already exists", f"{name} was created by someone else since the plan. Plan again.")
        if deployed and prior and deployed.status == STUCK:
            deployed = self._continue_rollback(service, deployed, prior, stack)
        planned = self._planned.get((service, name))
        if planned is None:
            raise error("No change set", f"{name} imports a value that nothing exports. Plan again.")
        if planned.request != _request(stack) or not (deployed or planned.change_set.id):
            raise error("Two stacks have one name", f"Both are named {name}. Give each module its own stack_name.")
        change_set, notes = planned.change_set, []
        if change_set.id:
            self._uploads(stack).publish_code()
            watch = Watch(service, change_set.stack_id, name)
            _start(change_set.execute)
            deployed = watch.until_done()
            if deployed is None or deployed.status not in _SUCCEEDED:
                left = deployed and with_outcome(prior or Stack(updated(stack.value, drifted=None)), deployed)
                return Reply(Remote(left or BLOCK.type.null), _failure(watch, name, deployed))
            notes = [replace(each, severity="warning") for each in watch.failures()]  # Of the cleanup.
        assert deployed
        value = with_outcome(stack, deployed)
        protect = stack.value["termination_protection"] is True
        if protect != deployed.description.get("EnableTerminationProtection", False):
            try:
                service.call(
                    "update_termination_protection", StackName=deployed.id, EnableTerminationProtection=protect
                )
            except CallFailed as failure:
                notes += [replace(each, severity="warning") for each in failure.diagnostics]
        # An output that the plan expected to stay can change after all. Whatever uses it is still held to the plan.
        return Reply(Remote(value), notes, legacy=True)

    def _continue_rollback(self, service: Service, deployed: Deployed, prior: Stack, stack: Stack) -> Deployed:
        """The plan could only estimate what follows, so the change set is held to that estimate here."""
        pseudo = service.account.pseudo_parameters
        shown = {part.name: part for part in Estimate.of(stack, pseudo, deployed, prior).parts()}
        watch = Watch(service, deployed.id, deployed.name)
        role = service.account.filled(stack.text("role_arn")) or None
        _start(lambda: service.call("continue_update_rollback", StackName=deployed.id, RoleARN=role))
        after = watch.until_done()
        if after is None or after.status != "UPDATE_ROLLBACK_COMPLETE":
            advice = "To give up on a resource: aws cloudformation continue-update-rollback --resources-to-skip ID"
            raise BermError(*watch.failures(), Diagnostic(f"{deployed.name} is still in {STUCK}", advice))
        parts = self._parts(service, stack, prior, after, Estimate.of(stack, pseudo, after, prior)) or []
        if new := [p.name for p in parts if p.name not in shown or not shown[p.name].allows(p)]:
            detail = f"The rollback is finished, but the plan did not show all that happens to {', '.join(new)}."
            raise error("The change differs from the plan", f"{detail} Plan again.")
        return after

    def delete(self, prior: Stack) -> Reply:
        service = self._service(prior)
        if not (deployed := settled(service, prior.text("id"))):
            return _GONE
        watch = Watch(service, deployed.id, deployed.name)
        role = service.account.filled(prior.text("role_arn")) or None
        _start(lambda: service.call("delete_stack", StackName=deployed.id, RoleARN=role))
        if left := watch.until_done():
            return Reply(Remote(with_outcome(prior, left)), _failure(watch, deployed.name, left))
        return _GONE

    def _discard(self, key: tuple[Service, str]) -> None:
        if planned := self._planned.pop(key, None):
            try:
                planned.change_set.discard()
            except CallFailed as cause:
                self._say(f"{key[1]}: a change set could not be removed: {cause.message}")

    def close(self) -> None:
        for key in list(self._planned):
            with suppress(ProviderLost):
                self._discard(key)


def _request(stack: Stack) -> list[Value]:
    return [stack.value[name] for name in _REQUEST]


def _is_edited(prior: Stack, stack: Stack) -> bool:
    settings = (name for name in _REQUEST if name != "template")
    return stack.template != prior.template or any(stack.value[name] != prior.value[name] for name in settings)


def _start(call: Callable[[], object]) -> None:
    try:
        call()
    except CallFailed as failure:
        if failure.is_transient:  # It may have started all the same.
            raise ProviderLost(*failure.diagnostics) from None
        raise


def _check_related(stack: Stack, deployed: Deployed) -> None:
    """What a macro will make of a template is not known, so that is compared with what the stack was made from."""
    held = section(parse(deployed.text), "Resources") if "Transform" in stack.template else deployed.resources
    check_adoption(deployed.name, len(held), len(held.keys() - section(stack.template, "Resources").keys()))


def _renamed(old: str, new: str) -> BermError:
    """A forgotten -stack must not delete a stack."""
    detail = (
        f"The state has the stack {old}, and the configuration names {new}. To go on with {old}, give that name "
        f"(-stack={old}). For a second stack, use another workspace. To replace {old}, destroy it first."
    )
    return error("A stack cannot be renamed", detail)


def _resets(prior: Stack, stack: Stack, deployed: Deployed) -> list[Diagnostic]:
    """A plan shows any other parameter's old and new value. The AWS CLI would keep the old one."""
    usual = defaults(stack.template)
    unseen = [name for name, value in deployed.parameters.items() if value == MASK and name not in prior.parameters]
    if not (reset := [name for name in unseen if name in usual and stack.parameters.get(name) == usual[name]]):
        return []
    detail = (
        f"Berm cannot read what {deployed.name} has for {', '.join(reset)}, and would set the template's default. "
        "To keep the present value, give it as a variable."
    )
    return [warning("A NoEcho parameter goes back to its default", detail)]


def _unrepaired(prior: Stack) -> Diagnostic:
    detail = f"CloudFormation offers no change that repairs {', '.join(prior.listed('drifted'))}."
    return warning("Drift remains", detail)


def _failure(watch: Watch, name: str, deployed: Deployed | None) -> list[Diagnostic]:
    status = deployed.status if deployed else "DELETE_COMPLETE"
    ending = f"{name} is in {status}. {_AFTERMATH.get(status, '')}".strip()
    reason = watch.first_reason() or (deployed.description.get("StackStatusReason", "") if deployed else "")
    first, *rest = watch.failures() or [Diagnostic("The stack operation failed", reason)]
    return [replace(first, detail=f"{first.detail}\n{ending}".strip()), *rest]
