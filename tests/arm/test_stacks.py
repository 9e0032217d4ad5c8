"""Berm and Azure's real SDK against the loopback Resource Manager."""

import json
import os

from tests.lab.resource_manager import GROUP, fault

SCHEMA = "https://schema.management.azure.com/schemas/2019-04-01/{}eploymentTemplate.json#"
STORAGE, IDENTITY = "Microsoft.Storage/storageAccounts", "Microsoft.ManagedIdentity/userAssignedIdentities"
MAIN = """\
param tier string = 'Hot'
@secure()
param token string

resource data 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: 'shopdata'
  location: 'westeurope'
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: { accessTier: tier }
  tags: { token: token }
}
module people 'people.bicep' = { name: 'people' }

output DataId string = data.id
"""
PEOPLE = """\
resource web 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: 'web'
  location: 'westeurope'
}
"""


def template(scope="d", **types):
    """Each resource is tagged with the parameter `stage`."""
    tags = {"stage": "[parameters('stage')]"}
    return json.dumps(
        {
            "$schema": SCHEMA.format(scope),
            "parameters": {"stage": {"type": "string", "defaultValue": "one"}},
            "resources": [{"type": kind, "name": name, "tags": tags} for name, kind in types.items()],
            "outputs": {"stage": {"type": "string", "value": tags["stage"]}},
        },
        indent=1,
    )


def said(done):
    return " ".join((done.stdout + done.stderr).replace("│", " ").split())


def test_bicep_from_a_saved_plan_to_destroy(berm, azure, bicep):
    parameters = "using 'main.bicep'\nparam token = 'hunter2hunter2'\n"
    berm.write({"main.bicep": MAIN, "people.bicep": PEOPLE, "main.bicepparam": parameters})
    berm.env["BERM_SECRETS"] = "plaintext"
    plan = said(berm.plan("-var-file=main.bicepparam", "-out=saved"))
    assert f"# {STORAGE}/shopdata will be created # (at main.bicep:5)" in plan
    assert f"# {IDENTITY}/web will be created # (at people.bicep:1)" in plan
    assert "hunter2" not in plan
    (berm.directory / "people.bicep").write_text("")
    berm("apply", "saved")
    assert azure.named("shopdata")["tags"] == {"token": "hunter2hunter2"}
    assert azure.named("web")
    assert berm.state()["outputs"]["DataId"]["value"] == f"{GROUP}/providers/{STORAGE}/shopdata"

    berm.write({"people.bicep": PEOPLE})
    azure.refuses = lambda resource: resource.get("tags") == {"token": "opensesame"}
    failure = said(berm.apply("-var=token=opensesame", status=1))
    assert f"Azure refused {STORAGE}/shopdata" in failure
    assert "main.bicep line 5" in failure
    assert "hunter2" not in failure
    assert "opensesame" not in failure

    berm.destroy("-var=token=x")
    assert (list(azure.resources), azure.stacks) == ([GROUP], {})


def test_drift_is_shown_and_repaired_and_pets_are_guarded(berm, azure):
    berm.write({"main.json": template(data=STORAGE, web=IDENTITY, job=IDENTITY)})
    azure.throttled = {"GET", "POST", "PUT", "POLL"}
    berm.apply()
    assert azure.throttled == set()
    berm.plan("-detailed-exitcode")

    azure.named("data")["tags"]["stage"] = "by hand"
    del azure.resources[azure.named("web")["id"]]
    azure.unseen = {"job"}
    drift = said(berm("drift", "-no-color", status=2))
    assert '["tags.stage"]: "one" -> "by hand" (main.json:11)' in drift
    assert f"{IDENTITY}/web in arm_stack.this was deleted" in drift
    assert "what-if did not report on it" in drift
    azure.unseen = set()
    berm.apply()
    assert azure.named("data")["tags"] == azure.named("web")["tags"] == {"stage": "one"}

    berm.write({"main.json": template(web=IDENTITY)})
    assert f"{STORAGE}/data in arm_stack.this" in said(berm.apply(status=1))
    assert azure.named("data")
    berm.apply("-allow-data-loss")
    assert azure.named("data") is azure.named("job") is None


MODULES = """
variable "stage" {}
resource "terraform_data" "stage" { input = var.stage }
module "first" {
  source = "./first.json"
  stage  = terraform_data.stage.output
}
module "second" {
  source = "./second.json"
  stage  = module.first.stage
}
output "stage" { value = module.second.stage }
"""


def test_modules_pass_outputs_and_are_undone_together(berm, azure):
    files = {"first.json": template(a=IDENTITY), "second.json": template(b=IDENTITY, c=IDENTITY)}
    berm.write({"main.tf": MODULES, **files})
    berm.init()
    assert "(resources not known yet)" in said(berm.apply("-var=stage=one"))
    assert berm.state()["outputs"]["stage"]["value"] == "one"

    azure.refuses = lambda resource: (resource["name"], resource["tags"]["stage"]) == ("c", "two")
    failure = said(berm.apply("-var=stage=two", status=1))
    assert f"Azure refused {IDENTITY}/c" in failure
    assert "second.json line 18" in failure
    assert [azure.named(name)["tags"]["stage"] for name in "abc"] == ["one"] * 3
    assert any("page" in request.query for request in azure.requests)


def test_a_failed_create_spares_what_was_there_and_is_not_replaced(berm, azure):
    mine = f"{GROUP}/providers/{IDENTITY}/mine"
    azure.resources[mine] = {"id": mine}
    berm.write({"main.json": template(mine=IDENTITY, bad=IDENTITY)})
    azure.refuses = lambda resource: resource["name"] == "bad"
    assert f"{IDENTITY}/mine will be imported" in said(berm.apply(status=1))
    azure.refuses = lambda resource: False
    berm.apply()
    assert azure.named("mine")
    assert azure.named("bad")
    assert "DELETE" not in {request.method for request in azure.requests}


def test_a_failed_update_spares_what_it_took_over(berm, azure):
    mine = f"{GROUP}/providers/{IDENTITY}/mine"
    azure.resources[mine] = {"id": mine}
    berm.write({"main.json": template(web=IDENTITY)})
    berm.apply()
    berm.write({"main.json": template(web=IDENTITY, mine=IDENTITY, bad=IDENTITY)})
    azure.refuses = lambda resource: resource["name"] == "bad"
    assert f"Going back would delete or replace {IDENTITY}/mine" in said(berm.apply(status=1))
    assert azure.named("mine")


def test_a_subscription_stack_is_adopted_but_not_by_a_stranger(berm, azure):
    groups = "Microsoft.Resources/resourceGroups"
    berm.write({"main.json": template("subscriptionD", blue=groups)})
    berm.env["AZURE_LOCATION"] = "westeurope"
    berm.apply("-stack=base")
    assert "cannot be renamed" in said(berm.plan(status=1))
    (stack,) = azure.stacks.values()
    stack["properties"]["denySettings"] = {"mode": "denyDelete"}

    other = berm.at("other")
    other.write({"main.json": template("subscriptionD", green=groups)})
    assert "Stack name is taken" in said(other.plan("-stack=base", status=1))
    other.write({"main.json": template("subscriptionD", blue=groups, green=groups)})
    assert "1 imported" in said(other.apply("-stack=base"))
    assert azure.named("green")
    assert azure.stacks[stack["id"]]["properties"]["denySettings"] == {"mode": "denyDelete"}


def test_expired_credentials_change_nothing(berm, azure):
    berm.write({"main.json": template(web=IDENTITY)})
    expired = 401, {"error": "invalid_client", "error_description": "AADSTS7000222: The client secret has expired."}
    azure.interfere = lambda request: expired if request.path.endswith("/token") else None
    failure = said(berm.apply(status=1))
    assert "Cannot sign in to Azure" in failure
    assert "has expired" in failure
    assert azure.exchanges == []


def test_what_deploying_does_not_remove_is_not_drift_until_it_changes(berm, azure):
    berm.write({"main.json": template(data=STORAGE)})
    azure.fills_in = {"tls": "1.2"}
    assert f"until their values change: {STORAGE}/data: tls" in said(berm.apply())
    berm("drift")
    berm.plan("-detailed-exitcode")
    assert "tls" not in said(berm.apply("-var=stage=two"))

    azure.named("data")["tls"] = "1.0"
    assert '"1.0"' in said(berm("drift", "-no-color", "-var=stage=two", status=2))
    berm("reconcile", "-once", "-listen=off", "-var=stage=two")
    assert azure.named("data")["tls"] == "1.2"

    wanted = json.loads(template(data=STORAGE))
    wanted["resources"][0]["tls"] = "1.3"
    berm.write({"main.json": json.dumps(wanted)})
    assert 'tls = "1.2" -> "1.3"' in said(berm.plan("-var=stage=two"))


def test_a_difference_that_survives_its_repair_is_never_passed_over(berm, azure):
    berm.write({"main.json": template(data=STORAGE)})
    berm.apply()
    # Edits that deploying does not take back: of a value in the template, and of one that it leaves to Azure.
    azure.fills_in = {"tags": {"stage": "edited"}, "public": True}
    azure.named("data").update(azure.fills_in)
    assert f"that it was to change: {STORAGE}/data: tags.stage" in said(berm.apply())
    assert '"edited"' in said(berm("drift", status=2))

    azure.fills_in = {"public": True}
    berm.apply()
    assert "could not be checked: a deployment left a difference in public" in said(berm("drift", status=3))


def test_adoption_does_not_show_what_only_the_configuration_calls_secret(berm, azure):
    caller = 'module "m" {\n source = "./m"\n stage = sensitive("hunter2")\n}\n'
    berm.write({"m/main.json": template(web=IDENTITY), "main.tf": caller})
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.init()
    berm.at("m").apply("-var=stage=hunter2")
    adopted = said(berm.apply())
    assert "1 imported" in adopted
    assert "hunter2" not in adopted


def test_an_output_that_repeats_a_secret_is_one(berm, azure):
    given = json.loads(template(web=IDENTITY))
    given["parameters"]["key"] = {"type": "securestring"}
    berm.write({"main.json": json.dumps(given)})
    berm.env |= {"BERM_SECRETS": "plaintext", "TF_VAR_key": "hunter2", "TF_VAR_stage": "hunter2"}
    berm.apply()
    assert berm.state()["outputs"]["stage"]["sensitive"]


def test_no_undo_resets_an_adopted_stacks_secure_value(berm, azure):
    given = json.loads(template(web=IDENTITY))
    given["parameters"]["key"] = {"type": "securestring", "defaultValue": "changeme"}
    caller = 'module "m" {\n source = "./m"\n key = "hunter2"\n stage = "two"\n}\n'
    berm.write({"m/main.json": json.dumps(given), "main.tf": caller})
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.init()
    berm.at("m").apply("-var=key=hunter2")
    azure.refuses = lambda resource: resource["tags"]["stage"] == "two"
    assert "The earlier secure values are not known" in said(berm.apply(status=1))
    azure.refuses = lambda resource: False
    berm.apply()
    berm.plan("-detailed-exitcode")


def test_two_stacks_of_one_name_are_refused_before_any_change(berm, azure):
    berm.write({"m/main.json": template(web=IDENTITY), "main.tf": 'module "m" {\n source = "./m"\n count = 2\n}\n'})
    berm.init()
    assert "module.m[0].arm_stack.this has the same name" in said(berm.apply(status=1))
    assert azure.stacks == {}


def test_a_management_groups_stack(berm, azure):
    policy = "Microsoft.Authorization/policyDefinitions"
    berm.write({"main.json": template("managementGroupD", rule=policy)})
    berm.env |= {"AZURE_LOCATION": "westeurope", "AZURE_SUBSCRIPTION_ID": ""}
    assert "No management group is set" in said(berm.plan(status=1))
    berm.env["AZURE_MANAGEMENT_GROUP"] = "platform"
    assert f"# {policy}/rule will be created" in said(berm.apply("-stack=rules"))
    (stack,) = berm.state()["resources"][0]["instances"]
    assert stack["attributes"]["id"].startswith("/providers/Microsoft.Management/managementGroups/platform/providers/")

    azure.refuses = lambda resource: resource["tags"]["stage"] == "two"
    assert f"Azure refused {policy}/rule" in said(berm.apply("-stack=rules", "-var=stage=two", status=1))
    berm.destroy("-stack=rules")
    assert (azure.named("rule"), azure.stacks) == (None, {})


def test_a_stack_that_something_else_deployed_is_read_back_and_put_right(berm, azure):
    berm.write({"main.json": template(web=IDENTITY)})
    berm.apply("-stack=shared")
    berm.at("other").write({"main.json": template(web=IDENTITY, job=IDENTITY)})
    berm.at("other").apply("-stack=shared", "-var=stage=two")
    assert f"{IDENTITY}/job will be destroyed" in said(berm.apply("-stack=shared"))
    assert (azure.named("web")["tags"], azure.named("job")) == ({"stage": "one"}, None)


def test_the_sdks_chain_finds_the_azure_cli(berm, azure):
    token = json.dumps({"accessToken": "from-az", "expires_on": 4102444800})
    berm.write({"main.json": template(web=IDENTITY), "bin/az": f"#!/bin/sh\necho '{token}'\n"})
    (berm.directory / "bin/az").chmod(0o755)
    del berm.env["AZURE_CLIENT_SECRET"]
    berm.env["AZURE_TOKEN_CREDENTIALS"] = "AzureCliCredential"  # So that no other link of the chain is tried.
    berm.plan(env={"PATH": f"{berm.directory / 'bin'}{os.pathsep}{berm.env['PATH']}"})
    assert {request.headers["Authorization"] for request in azure.requests} == {"Bearer from-az"}


def test_a_deployment_that_cannot_be_polled_is_judged_by_the_stack(berm, azure):
    def refuse_poll(request):
        is_poll = "/operationResults/" in request.path and azure.stacks
        return fault(403, "AuthorizationFailed", "No.") if is_poll else None

    berm.write({"main.json": template(web=IDENTITY)})
    azure.interfere = refuse_poll
    assert "1 added" in berm.apply().stdout
    page = 200, b"<html>", {"Content-Type": "text/html"}
    azure.interfere = lambda request: page if "/deploymentStacks/" in request.path else None
    assert "not one that Azure gives" in said(berm.plan(status=1))


def test_a_vaults_secrets_are_detached(berm, azure):
    azure.documents, secrets = None, "Microsoft.KeyVault/vaults/secrets"
    berm.write({"main.json": template(**{"vault/a": secrets, "vault/b": secrets})})
    berm.apply()
    berm.write({"main.json": template(**{"vault/a": secrets})})
    assert "a stack cannot delete it" in said(berm.apply())
    (stack,) = azure.stacks.values()
    assert stack["properties"]["actionOnUnmanage"]["resourcesWithoutDeleteSupport"] == "detach"
    berm.destroy()
    (deletion,) = [request for request in azure.requests if request.method == "DELETE"]
    assert deletion.query["unmanageAction.ResourcesWithoutDeleteSupport"] == "detach"
