"""Generated inputs for the benchmark of commands. Each function maps a size to its files."""

import json

import yaml

TENANT_INSTANCES = 10
TENANT_MODULE = """\
variable "tenant" {
  type = object({ name = string, users = map(object({ role = string, quota = number })) })
}

variable "release" {
  type = string
}

resource "random_integer" "port" {
  min     = 1024
  max     = 65535
  keepers = { tenant = var.tenant.name }
}

resource "terraform_data" "user" {
  for_each = var.tenant.users
  input = {
    login  = "${each.key}@${var.tenant.name}"
    port   = random_integer.port.result
    policy = jsonencode({ Statement = [for verb in ["Get", "Put"] : { Action = verb, Role = each.value.role }] })
    limits = { storage = each.value.quota, regions = ["north", "south"] }
  }
}

resource "terraform_data" "settings" {
  input = <<-TEXT
    release = ${var.release}
    %{for name, user in terraform_data.user~}
    ${name} = ${user.id}
    %{endfor~}
  TEXT
}

output "port" {
  value = random_integer.port.result
}
"""
ROOT = """\
variable "release" {
  default = "1"
}

locals {
  tenants = jsondecode(file("tenants.json"))
}

resource "random_integer" "adopted" {
  min = 1
  max = 9
}
"""
TEST = """\
mock_provider "random" {}

run "planned" {
  command = plan
  assert {
    condition     = length(local.tenants) > 0
    error_message = "There is no tenant."
  }
}
"""
API = """\
import berm

with berm.Workspace(".", berm.Options(variables={"release": "api"})) as workspace:
    plan = workspace.plan()
    values = [berm.to_python(change.after) for change in plan.changes]
    assert not workspace.apply(plan).failed and workspace.outputs()
"""
_USERS = {f"user{number}": {"role": "reader", "quota": number} for number in range(TENANT_INSTANCES - 2)}


def tenants(size):
    """A file, a module call and an output for each tenant, whose users come from one JSON file."""
    names = [f"t{number}" for number in range(max(2, size // TENANT_INSTANCES))]
    files = {
        f"{name}.tf": f'module "{name}" {{\n  source  = "./tenant"\n  tenant  = local.tenants.{name}\n'
        f'  release = var.release\n}}\n\noutput "{name}" {{\n  value = module.{name}.port\n}}\n'
        for name in names
    }
    data = json.dumps({name: {"name": name, "users": _USERS} for name in names})
    own = {"main.tf": ROOT, "tenant/main.tf": TENANT_MODULE, "tenants.json": data, "main.tftest.hcl": TEST}
    return files | own | {"api.py": API, "expression": "length(module.t0) + length(local.tenants)\n"}


def stack(size):
    """A Python stack with a construct for each pair of resources."""
    text = f"""\
from berm.authoring import Construct, Resource, Stack, fn

stack = Stack()
release = stack.variable("release", default="1")
for number in range({size // 2}):
    scope = Construct(stack, f"site{{number}}")
    zone = Resource(scope, "terraform_data", "zone", input={{"name": f"site{{number}}-{{release}}", "ttl": 60}})
    Resource(scope, "terraform_data", "record", input=fn.jsonencode({{"zone": zone.id, "weights": [1, 2, 3]}}))
"""
    return {"stack.py": text}


def repositories(size):
    """Small repositories with a bucket in each of three formats, and a Deployment."""
    files = {}
    for number in range(size // 4):
        container = {"name": "app", "image": f"app:{number}"}
        deployment = {"metadata": {"name": f"app{number}"}, "spec": {"template": {"spec": {"containers": [container]}}}}
        bucket = {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": f"data-{number}"}}
        files |= {
            f"r{number}/main.tf": f'resource "aws_s3_bucket" "logs" {{\n  bucket = "logs-{number}"\n}}\n',
            f"r{number}/stack.yaml": yaml.safe_dump({"Resources": {"Data": bucket}}),
            f"r{number}/stack.json": json.dumps({"Resources": {"Data": bucket}}, indent=2),
            f"r{number}/app.yaml": yaml.safe_dump({"apiVersion": "apps/v1", "kind": "Deployment", **deployment}),
        }
    return files


def procedure(size):
    """A day-2 plan with a step for every ten, each of which pipes its result to the next."""
    tasks = [
        {
            "name": f"t{number}",
            "kind": "Command",
            "spec": {"command": ["echo", f"{{{{ .Pipes.p{number - 1} }}}}" if number else "go"], "pipe": f"p{number}"},
        }
        for number in range(max(2, size // 10))
    ]
    return {"berm.plans.yaml": yaml.safe_dump({"apiVersion": "berm.dev/v1", "tasks": tasks, "plans": _deploy(tasks)})}


def package(size):
    """A package with a parameter, a template and a step for every ten."""
    numbers = range(max(2, size // 10))
    tasks = [{"name": f"t{number}", "kind": "Apply", "spec": {"resources": [f"{number}.yaml"]}} for number in numbers]
    operator = {"name": "shop", "operatorVersion": "1.0.0", "tasks": tasks, "plans": _deploy(tasks)}
    files = {
        f"templates/{number}.yaml": f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{{{ .Name }}}}-{number}\n"
        f"data:\n  value: {{{{ .Params.p{number} | quote }}}}\n"
        for number in numbers
    }
    parameters = [{"name": f"p{number}", "default": str(number)} for number in numbers]
    return files | {
        "operator.yaml": yaml.safe_dump(operator),
        "params.yaml": yaml.safe_dump({"parameters": parameters}),
    }


def _deploy(tasks):
    steps = [{"name": task["name"], "tasks": [task["name"]]} for task in tasks]
    return {"deploy": {"strategy": "serial", "phases": [{"name": "main", "strategy": "serial", "steps": steps}]}}
