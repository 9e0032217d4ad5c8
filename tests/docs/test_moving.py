"""moving.md: each tool makes the objects, Berm takes them over unchanged, and the tool takes them back."""

import json

import pytest

from tests.lab.kubernetes import run_controllers
from tests.lab.resource_manager import GROUP
from tests.lab.servers import eventually
from tests.runbook.writing import config_map, package, plan, task

PAGE = "docs/moving.md"
NAME = 'resource "random_id" "name" { byte_length = 8 }\noutput "name" { value = random_id.name.hex }'
INSTANCES = {
    "metadata": {"name": "instances.kudo.dev"},
    "spec": {
        "group": "kudo.dev",
        "scope": "Namespaced",
        "names": {"plural": "instances", "kind": "Instance"},
        "versions": [
            {"name": "v1beta1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}
IDENTITY = """
param place string
resource web 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: 'web'
  location: place
}
"""


@pytest.fixture
def live(kube, namespace):
    """The ConfigMap `web`, as its id and data."""

    def read():
        found = kube.request("GET", f"/api/v1/namespaces/{namespace}/configmaps/web")[1]
        return found["metadata"]["uid"], found["data"]

    return read


@pytest.mark.page(PAGE, "Terraform and OpenTofu")
@pytest.mark.parametrize("peer", ["terraform", "tofu"])
def test_terraform(reader, request, peer):
    reader.shell("mkdir app && cd app")
    runner = request.getfixturevalue(peer).at("app")
    reader.add_to_path(runner.program.parent)
    runner.write(NAME)
    runner.init()
    runner.apply()
    before = runner.outputs()
    reader.run("state pull", {"terraform ": f"{peer} "})
    reader.berm("state", "encrypt")
    reader.run("state decrypt", {"terraform ": f"{peer} "})
    assert runner.outputs() == before


@pytest.mark.page(PAGE, "Terragrunt")
def test_terragrunt(reader, lab):
    reader.add_to_path(lab.program("terragrunt").parent, lab.program("tofu").parent)
    state = f'terraform {{\n  backend "local" {{ path = "{reader.berm.directory}/state" }}\n}}\n'
    reader.berm.write({"app/main.tf": state + NAME, "app/terragrunt.hcl": ""})
    reader.shell("terragrunt run --all --non-interactive -- apply")
    assert "berm" in reader.run("TG_TF_PATH")[-1]
    reader.shell("unset TG_TF_PATH && terragrunt run --all -- plan -detailed-exitcode")


@pytest.mark.page(PAGE, "kubectl and Kustomize")
@pytest.mark.parametrize("apply", ["kubectl apply", "kubectl apply --server-side --field-manager=berm"])
def test_kustomize(reader, namespace, live, apply):
    reader.berm.write({"kustomization.yaml": "resources: [web.yaml]", "web.yaml": config_map("web", a=1, b=2)})
    reader.shell(f"kubectl apply -n {namespace} -k .")
    uid, data = live()
    assert "1 to import" in reader.run("berm plan", {"shop": namespace})[0]
    reader.run("state rm", {"shop": namespace, "kubectl apply": apply})
    assert live() == (uid, data)

    reader.berm.write({"web.yaml": config_map("web", a=3)})
    reader.shell(f"{apply} -n {namespace} -k .")
    assert live() == (uid, {"a": "3"})


@pytest.mark.page(PAGE, "Helm")
def test_helm(reader, namespace, live):
    reader.shell("mkdir chart && cd chart")
    chart = {"Chart.yaml": "apiVersion: v2\nname: store\nversion: 1.0.0\n", "values.yaml": "size: 1\n"}
    reader.berm.write(chart | {"templates/web.yaml": config_map("{{ .Release.Name }}", a="{{ .Values.size }}", b=2)})
    reader.shell(f"helm install web . -n {namespace} --set size=5")
    uid, data = live()
    reader.run("helm get values", {"shop": namespace})
    assert live() == (uid, data)
    reader.berm.apply("-stack=web", f"-namespace={namespace}", "-var=size=6")
    reader.run("state rm", {"shop": namespace})
    assert live() == (uid, {"a": "5", "b": "2"})

    reader.berm.write({"templates/web.yaml": config_map("web", a=3)})
    reader.shell(f"helm upgrade web . -n {namespace}")
    assert live() == (uid, {"a": "3"})


@pytest.mark.page(PAGE, "KUDO")
def test_kudo(reader, own_cluster, lab):
    def live():
        found = own_cluster.request("GET", "/api/v1/namespaces/shop/configmaps/web")[1]
        return found["metadata"]["uid"], found["data"]["size"]

    own_cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", INSTANCES)
    reader.shell("kubectl create namespace shop")
    kind = {"apiVersion": "kudo.dev/v1beta1", "kind": "Instance"}
    instance = kind | {"metadata": {"name": "web", "finalizers": ["kudo.dev.instance.cleanup"]}}
    eventually(lambda: "kudo.dev" in str(own_cluster.request("GET", "/apis")[1]))
    made = own_cluster.request("POST", "/apis/kudo.dev/v1beta1/namespaces/shop/instances", instance)[1]
    owner = kind | {"name": "web", "uid": made["metadata"]["uid"], "controller": True}
    metadata = {"name": "web", "labels": {"kudo.dev/instance": "web"}, "ownerReferences": [owner]}
    owned = {"metadata": metadata, "data": {"size": "5"}}
    own_cluster.request("POST", "/api/v1/namespaces/shop/configmaps?fieldManager=manager", owned)
    uid, _ = live()

    templates = {"web.yaml": config_map("{{ .Name }}", size="{{ .Params.size }}")}
    reader.berm.write(package([task("web", "Apply", "web.yaml")], templates, [{"name": "size"}], deploy=plan("web")))
    reader.berm.write({"terraform.tfvars": "size = 5"})
    # Started after the kind exists, the garbage collector need not wait for its next look at the API.
    with run_controllers(lab, own_cluster):
        reader.run("--cascade=orphan")
    assert live() == (uid, "5")
    reader.berm.apply("-stack=web", "-namespace=shop", "-var=size=6")
    reader.run("state rm")
    assert (live(), reader.berm("state", "list").stdout) == ((uid, "6"), "")


@pytest.mark.page(PAGE, "CloudFormation, SAM and CDK")
def test_cloudformation(reader, scripted_moto):
    reader.copy("examples/cloudformation")
    service, parameters = scripted_moto.client("cloudformation"), [{"ParameterKey": "Prefix", "ParameterValue": "a"}]
    template = (reader.berm.directory / "template.yaml").read_text()
    stack_id = service.create_stack(StackName="shop", TemplateBody=template, Parameters=parameters)["StackId"]
    reader.berm.write({"parameters.json": json.dumps(parameters)})
    assert "1 to import" in reader.run("berm plan")[0]
    reader.run("state rm")
    assert [each["StackId"] for each in service.describe_stacks()["Stacks"]] == [stack_id]


@pytest.mark.page(PAGE, "Bicep and ARM")
def test_bicep(reader, azure):
    web = f"{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/web"
    azure.resources[web] = {"id": web, "name": "web", "location": "westeurope"}
    reader.berm.write({"main.bicep": IDENTITY, "main.bicepparam": "using 'main.bicep'\nparam place = 'westeurope'\n"})
    assert "imported" in reader.run("berm apply")[-1]
    reader.run("state rm")
    assert web in azure.resources
