"""The pages on drift, the reconciler, the operator and fleets."""

import json
import re

import pytest
import yaml

from tests.lab.git import Repository

DRIFTING = """\
resource "aws_ssm_parameter" "a" {
  name  = "a"
  type  = "String"
  value = "one"
  tags  = { Team = "web" }
}

resource "aws_cloudwatch_log_group" "b" {
  name = "b"
}
"""
DATABASE = 'resource "terraform_data" "main" {{ triggers_replace = {} }}\nresource "terraform_data" "other" {{}}'
FLEET = """
resource "aws_kms_key" "main" {}
resource "aws_s3_bucket" "logs" {
  tags = { Key = aws_kms_key.main.arn }
}
resource "aws_lb_listener" "web" {
  protocol   = "HTTPS"
  ssl_policy = "ELBSecurityPolicy-2016-08"
}
"""


@pytest.mark.page("docs/reconciling.md", "`berm drift`")
def test_drift(reader, moto):
    berm, ssm = reader.berm, moto.client("ssm")
    berm.write({"main.tf": DRIFTING, "berm.toml": 'secrets = "plaintext"'})
    berm.init()
    berm.apply()
    ssm.add_tags_to_resource(ResourceType="Parameter", ResourceId="a", Tags=[{"Key": "Team", "Value": "db"}])
    shown, found = json.loads(reader.text('"format_version"')), json.loads(berm("drift", "-json", status=2).stdout)
    for document in (shown, found):
        del document["drift"][0]["attributes"][1:]  # The provider repeats the tag in `tags_all`.
    assert found == shown

    ssm.put_parameter(Name="a", Value="two", Overwrite=True)
    moto.client("logs").delete_log_group(logGroupName="b")
    reader.run("$ berm drift", exits={"drift": 2})


@pytest.mark.page("docs/reconciling.md", "`berm reconcile`")
def test_reconciling(reader, tmp_path):
    berm, repository = reader.berm, Repository(tmp_path / "infra", reader.berm.env)
    berm.env["TF_CLI_ARGS_reconcile"] = "-once -listen=off"
    reader.shell("mkdir work && cd work")
    berm.write(DATABASE.format(1))
    repository.push({"prod/main.tf": DATABASE.format(1), "prod/berm.toml": "[types.terraform_data]\npet = true"})
    reader.run("-git https://", {"https://git.example.com/infra.git": repository.url})

    repository.push({"prod/main.tf": DATABASE.format(2)})
    follow = f"berm reconcile -git {repository.url} -ref main -path prod"
    reader.shell(follow, 2)
    waiting = re.search(r"approve is (\w+)", berm("reconcile", "status").stdout)[1]
    stand_ins = {"aws_db_instance": "terraform_data", "identifier": "triggers_replace", "838ac61b2509c819": waiting}
    reader.run("reconcile approve", stand_ins, varies=r"\b[0-9a-f]{12,}")
    reader.run("reconcile suspend", before={"resume": lambda: reader.shell(follow, 2)})
    reader.shell(follow)
    assert "Waiting" not in berm("reconcile", "status").stdout


@pytest.mark.page("docs/operator.md")
def test_operator(reader, own_cluster):
    """No operator runs: the API server judges what the page gives it."""
    reader.shell("kubectl create namespace team-a && kubectl config set-context --current --namespace=team-a")
    reader.run("operator manifests")
    reader.save("kind: Stack", "objects/stack.yaml")
    reader.berm.write('terraform {\n  required_providers {\n    aws = { source = "hashicorp/aws" }\n  }\n}\n')
    reader.berm.init()
    reader.run("operator crds")
    reader.copy("examples/operator", "objects")
    reader.shell("kubectl wait --for=condition=Established --timeout=2m crd --all")
    assert reader.shell("kubectl apply --validate=strict -f objects").count(" created") == 3
    reader.run("berm.dev/approve")
    reader.run("berm.dev/abandon")

    assert list(yaml.safe_load(reader.text("resource.customizations"))) == [
        "resource.customizations.health.berm.dev_Stack"
    ]
    reader.save("services.k8s.aws", "ack/bucket.yaml")
    assert "Bucket/logs" in reader.berm("search", "bucket", "ack").stdout


@pytest.mark.page("docs/fleet.md")
def test_fleet(reader, tmp_path):
    reader.berm.env["HOME"] = str(tmp_path)
    reader.berm.write({"repos/app/main.tf": FLEET})
    buckets, listeners, users, edit, inventory = reader.run("berm inventory")
    assert "aws_s3_bucket.logs" in buckets and "aws_s3_bucket.logs" in users and "aws_lb_listener.web" in listeners
    assert '+  ssl_policy = "ELBSecurityPolicy-TLS13-1-2-2021-06"' in edit
    assert "unprotected pet" in inventory

    reader.save("@address@", "policy.tf")
    reader.berm.write({"policy.yaml": '"@name@Policy":\n  Type: AWS::S3::BucketPolicy\n'})
    reader.shell("cd repos/app")
    reader.run("#!/bin/sh", {"/abs": tmp_path})
    assert "bucket = aws_s3_bucket.logs.id" in (tmp_path / "repos/app/main.tf").read_text()
