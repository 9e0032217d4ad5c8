"""The pages on templates, charts, packages and Python."""

import re

import pytest

from tests.runbook.test_repository import Static
from tests.runbook.writing import config_map, package, plan, task

STORAGE = """
param tier string
resource data 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: 'shopdata'
  location: 'westeurope'
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: { accessTier: tier }
}
"""


def chart(folder, values, version="1.0.0", **data):
    name = folder.rpartition("/")[2].replace(".", "web")
    return {
        f"{folder}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n",
        f"{folder}/values.yaml": values,
        f"{folder}/templates/map.yaml": config_map("{{ .Chart.Name }}", **data),
    }


@pytest.fixture
def config_maps(kube, namespace):
    def read():
        found = kube.request("GET", f"/api/v1/namespaces/{namespace}/configmaps")[1]["items"]
        return {each["metadata"]["name"]: each["data"] for each in found if "ca.crt" not in each["data"]}

    return read


@pytest.mark.page("docs/azure.md")
def test_azure(reader, azure):
    reader.berm.write({"main.bicep": STORAGE, "main.bicepparam": "using 'main.bicep'\nparam tier = 'Hot'\n"})
    reader.run("az login", {"...": azure.env["AZURE_SUBSCRIPTION_ID"]})
    assert azure.named("shopdata")["properties"] == {"accessTier": "Hot"}

    reader.shell("mkdir caller && cp main.bicep caller/data.bicep && cd caller")
    reader.save('module "data"', "main.tf", {"azurerm_resource_group.main.name": '"shop"'})
    reader.berm.apply()
    assert azure.named("shopdata")["properties"] == {"accessTier": "Cool"}


@pytest.mark.page("docs/cloudformation.md")
def test_cloudformation(reader, scripted_moto):
    reader.copy("examples/joined/queue", "queue")
    reader.save('module "queue"', "main.tf")
    reader.berm.write({"variables.tf": 'variable "release" { default = "7" }'})
    reader.berm.apply()
    assert scripted_moto.client("ssm").get_parameter(Name="/joined/release")["Parameter"]["Value"] == "7"

    reader.copy("examples/cloudformation", "examples/cloudformation")
    reader.run("$ berm apply")


@pytest.mark.page("docs/kubernetes.md")
def test_kubernetes(reader, kube, namespace, config_maps, tmp_path):
    berm = reader.berm
    reader.shell("mkdir web && cd web")
    values = "replicaCount: 1\nimage: {tag: old}\nstage: dev\n"
    berm.write(chart(".", values, all="{{ .Values.replicaCount }} {{ .Values.image.tag }} {{ .Values.stage }}"))
    berm.write({"values-prod.yaml": "stage: prod\n"})
    reader.run("berm synth", {"=shop": f"={namespace}"})
    assert config_maps() == {"web": {"all": "3 6.14.1 prod"}}

    reader.shell("cd ..")
    berm.write(chart("charts/shop", "env: {}", url="{{ .Values.env.QUEUE_URL }}") | chart("redis", "", "20.1.0", a=1))
    reader.shell("helm package redis --destination site && helm repo index site")
    reader.save('provider "k8s"', "provider.tf")
    berm.write({"variables.tf": f'variable "kubeconfig" {{ default = "{kube.kubeconfig}" }}'})
    berm.env["BERM_SECRETS"] = "plaintext"
    with Static(tmp_path / "site") as site:
        stand_ins = {"oci://registry.example.com/charts": site.url, "aws_sqs_queue.orders.url": '"queue"'}
        reader.save('module "shop"', "main.tf", stand_ins)
        berm.init()
        berm.apply(f"-namespace={namespace}")
    assert config_maps().items() >= {"shop": {"url": "queue"}, "redis": {"a": "1"}}.items()


@pytest.mark.page("docs/packages.md")
def test_packages(reader, namespace, config_maps, tmp_path):
    tasks = [task("map", "Apply", "map.yaml"), task("copy", "Apply", "copy.yaml")]
    templates = {f"{name}.yaml": config_map(name, password="{{ .Params.PASSWORD }}") for name in ("map", "copy")}
    plans = {"deploy": plan("map"), "backup": plan("copy")}
    reader.berm.write(package(tasks, templates, [{"name": "PASSWORD"}], "mysql", under="source/", **plans))
    reader.shell("berm package build source -out=site && berm package index site")
    with Static(tmp_path / "site") as site:
        reader.run("package install", {"https://packages.example.com": site.url, "=shop": f"={namespace}", "...": "a"})
    assert config_maps() == {"map": {"password": "a"}, "copy": {"password": "a"}}


@pytest.mark.page("docs/day-2-plans.md")
def test_day_2_plans(reader, tmp_path):
    reader.save("trigger: upgrade", "berm.plans.yaml", {"aws_db_instance.main": "terraform_data.main"})
    reader.berm.write(
        {
            "main.tf": """
                variable "engine_version" { default = 16 }
                resource "terraform_data" "main" { input = var.engine_version }
                module "app" { source = "./app" }
                output "database_id" { value = "orders" }
            """,
            "app/main.tf": 'resource "terraform_data" "app" {}',
            "snapshot": '#!/bin/sh\nprintf "copy of $1"',
            "verify": '#!/bin/sh\nprintf "$1" > verified',
        }
    )
    reader.shell("chmod +x snapshot verify && berm apply -auto-approve && berm apply -var engine_version=17")
    assert (tmp_path / "verified").read_text() == "copy of orders"


@pytest.mark.page("examples/postgres-backup/README.md")
def test_postgres_backup(reader, lab, postgres, tmp_path):
    def lose_the_rows():
        postgres.sql("DELETE FROM orders")
        return {"NAME.dump": next((tmp_path / "backups").iterdir()).name}

    reader.copy("examples/postgres-backup")
    reader.add_to_path(lab.program("psql").parent)
    postgres.sql("CREATE TABLE orders AS SELECT 42 AS id")
    reader.run("run backup", {"postgres://app@localhost/shop": postgres.url}, before={"restore": lose_the_rows})
    assert postgres.sql("SELECT id FROM orders") == "42"


@pytest.mark.page("docs/python.md")
def test_python(reader, moto, namespace, config_maps, tmp_path):
    berm = reader.berm
    reader.save("stack = Stack()", "stack.py")
    reader.save("# rules.py", "rules.py")
    reader.save("def test_as_written", "test_stack.py")
    berm.write(chart("chart", "bucket: none", bucket="{{ .Values.bucket }}"))
    berm.write({"berm.toml": f'policies = ["rules.py"]\nselect.namespace = "{namespace}"'})
    reader.run("synth -bindings", before={"-out=main.tf": lambda: reader.shell("python -m pytest test_stack.py")})
    assert config_maps() == {"chart": {"bucket": "logs-dev"}}
    (tmp_path / "stack.py").unlink()
    assert re.search("No changes|0 to add, . to change, 0 to destroy", berm.plan().stdout)

    reader.save("berm.Workspace", "drive.py")
    berm.at("stacks/network").write('variable "zones" {}\noutput "zones" { value = var.zones }')
    assert reader.shell("python drive.py").endswith("False None {'zones': ['a', 'b']}\n")
