"""Kustomize, Jsonnet and OpenShift templates, each alone and as a module."""

import json

import yaml

from tests.kubernetes.samples import config_map, deployment, documents, manifest, secret


def synth(berm, *options):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(berm("synth", *options).stdout)}


def test_kustomize(berm, ns):
    overlay = "resources: [../base]\nnamePrefix: prod-\nconfigMapGenerator: [{name: settings, literals: [a=%s]}]"
    berm.write({"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": documents(deployment())})
    berm.write({"prod/kustomization.yaml": overlay % 1})
    prod = berm.at("prod")
    assert list(synth(prod).values()) == list(yaml.safe_load_all(ns.kubectl("kustomize", "prod").stdout))

    shown = prod.apply().stdout
    assert "(at ../base/web.yaml:1)" in shown and "(at kustomization.yaml:1)" in shown
    (first,) = ns.names("configmaps")
    berm.write({"prod/kustomization.yaml": overlay % 2})
    prod.apply()
    assert len(ns.names("configmaps")) == 1 and first not in ns.names("configmaps")

    (berm.directory / "base/web.yaml").unlink()
    assert "web.yaml" in prod.plan(status=1).stderr


PROGRAM = """
local make = import "make.libsonnet";  // function(not_this)
function(name, count=1, tags=["a", "b"], mode="x")
  { nested: [make("%s-%d" % [name, i], std.extVar("team") + mode + tags[0]) for i in std.range(1, count)] }
"""
LIBRARY = 'function(name, a) { apiVersion: "v1", kind: "ConfigMap", metadata: { name: name }, data: { a: a } }'


def test_jsonnet(berm):
    berm.write({"main.jsonnet": PROGRAM, "lib/make.libsonnet": LIBRARY})
    rendered = synth(berm, "-var=name=web", "-var=count=2", "-var=team=ops", "-var=mode=é")
    assert rendered == {name: config_map(name, a="opséa") for name in ("web-1", "web-2")}
    assert "team" in berm("synth", "-var=name=web", status=1).stderr


def test_ksonnet_application(berm):
    environments = {name: {"destination": {"namespace": f"ns-{name}"}, "path": name} for name in ("default", "prod")}
    files = {
        "app.yaml": json.dumps({"apiVersion": "0.3.0", "kind": "ksonnet.io/app", "environments": environments}),
        "lib/make.libsonnet": LIBRARY,
        "components/params.libsonnet": '{ components: { web: { a: "small" } } }',
        "components/web.jsonnet": '(import "make.libsonnet")("web", std.extVar("__ksonnet/params").components.web.a)',
        "environments/base.libsonnet": 'std.extVar("__ksonnet/components")',
        "environments/prod/params.libsonnet": 'std.extVar("__ksonnet/params") {components+: {web: {a: "big"}}}',
    }
    berm.write(files | {f"environments/{name}/main.jsonnet": 'import "base.libsonnet"' for name in environments})
    assert synth(berm)["web"]["data"] == {"a": "small"}
    prod = synth(berm, "-var=environment=prod")["web"]
    assert (prod["data"], prod["metadata"]["namespace"]) == ({"a": "big"}, "ns-prod")


TEMPLATE = manifest(
    "template.openshift.io/v1",
    "Template",
    "database",
    labels={"template": "${NAME}"},
    parameters=[
        {"name": "NAME", "value": "db"},
        {"name": "OWNER", "required": True},
        {"name": "REPLICAS", "value": "1"},
        {"name": "PASSWORD", "generate": "expression", "from": "pw[a-f0-9]{16}"},
    ],
    objects=[
        secret("${NAME}", password="${PASSWORD}", owner="${OWNER}"),
        deployment(replicas="${{REPLICAS}}", stray={}),
    ],
)


def test_openshift_template(berm, ns):
    berm.write({"template.json": json.dumps(TEMPLATE)})
    assert "OWNER" in berm.plan(status=1).stderr
    applied = berm.apply("-var=OWNER=a")
    assert "left out: spec.stray" in applied.stdout + applied.stderr
    first = ns.get("secrets", "db")
    assert first["metadata"]["labels"] == {"template": "db"} and len(first["data"]["password"]) == 24

    berm.apply("-var=OWNER=b", "-var=REPLICAS=2")
    assert ns.get("secrets", "db")["data"] == first["data"] | {"owner": "Yg=="}
    assert ns.get("deployments", "web")["spec"]["replicas"] == 2


MODULES = """
terraform {
  required_providers {
    k8s = { source = "terraform.io/builtin/k8s" }
  }
}
provider "k8s" { namespace = terraform_data.cluster.output }
resource "terraform_data" "cluster" { input = "%s" }
module "file" { source = "./one.yaml" }
module "kustomize" { source = "./overlay" }
module "jsonnet" {
  for_each = toset(["a", "b"])
  source   = "./program"
  name     = each.key
  team     = "ops"
}
module "template" {
  source = "./template.json"
  OWNER  = terraform_data.cluster.id
}
"""


def test_every_format_as_a_module_of_a_cluster_known_after_apply(berm, ns):
    berm.write(
        {
            "main.tf": MODULES % ns.name,
            "one.yaml": documents(config_map("file")),
            "overlay/kustomization.yaml": "resources: [one.yaml]",
            "overlay/one.yaml": documents(config_map("kustomize")),
            "program/main.jsonnet": PROGRAM,
            "program/make.libsonnet": LIBRARY,
            "template.json": json.dumps(TEMPLATE),
        }
    )
    berm("validate")
    berm.apply()
    assert (ns.names("configmaps"), ns.names("secrets")) == (["a-1", "b-1", "file", "kustomize"], ["db"])
    berm.plan("-detailed-exitcode")

    berm.write(MODULES % ns.name + 'module "again" { source = "./one.yaml" }')
    assert "Duplicate object" in berm.plan(status=1).stderr
    berm.write((MODULES % ns.name).replace('"file"', '"renamed"'))
    berm.apply()
    assert "file" in ns.names("configmaps")
