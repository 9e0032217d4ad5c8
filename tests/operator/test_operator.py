"""The operator on a real API server with the real Job controller. One file, so that they share one installation."""

import base64
import gzip
import json
import os
import re
import signal
import urllib.request
from pathlib import Path

import pytest

from berm.operator.api import Api
from berm.operator.election import TERM_SECONDS, Election
from berm.operator.objects import Identity, plural_of
from tests.lab.git import Repository
from tests.lab.operator import HOME, install_operator
from tests.lab.servers import eventually
from tests.runbook.test_repository import Static
from tests.runbook.writing import config_map, package, plan, task

ECHO = """
variable "text" { default = "none" }
resource "terraform_data" "a" { input = var.text }
output "text" { value = terraform_data.a.output }
output "hidden" {
  value     = "hunter2"
  sensitive = true
}
"""
FAILING = """
resource "terraform_data" "b" {
  input = terraform_data.a.output
  provisioner "local-exec" { command = "false" }
}
"""
CLAIM = """{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
"spec": {"volumeName": "shop", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"} } } }"""
BUCKET = Path(__file__).parents[2] / "examples/operator/bucket.yaml"


@pytest.fixture(scope="module")
def operator(lab, kube, kube_controllers):
    with install_operator(lab, kube) as installation:
        installation.start_replica()
        yield installation
        print(installation.logs())


class Tenant:
    def __init__(self, operator, is_enabled=True):
        self.operator = operator
        self.name = f"tenant-{os.urandom(4).hex()}"
        if is_enabled:
            operator.enable(self.name)
        else:
            operator.kubectl("create", "namespace", self.name)

    def kubectl(self, *arguments, **options):
        return self.operator.kubectl(f"--namespace={self.name}", *arguments, **options)

    def manifest(self, name, kind="Stack", **spec):
        group = "berm.dev" if kind == "Stack" else "resources.berm.dev"
        if kind == "Stack":
            spec.setdefault("source", {"inline": {"main.tf": ECHO}})
        metadata = {"name": name, "namespace": self.name}
        return {"apiVersion": f"{group}/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}

    def apply(self, name, kind="Stack", **spec):
        self.operator.apply(self.manifest(name, kind, **spec))

    def secret(self, name, entries, labels=None):
        secret = {"metadata": {"name": name, "labels": labels}, "stringData": entries}
        assert self.operator.cluster.request("POST", f"/api/v1/namespaces/{self.name}/secrets", secret)[0] == 201

    def get(self, name, kind="Stack"):
        status, found = self.operator.cluster.request("GET", Identity(kind, self.name, name).path)
        return found if status == 200 else None

    def reaches(self, name, *reasons, kind="Stack", after=None):
        """Its status, once the last condition has one of these reasons, and a run later than `after`'s has ended."""

        def check():
            found = self.get(name, kind)
            status = found["status"]
            is_seen = status["observedGeneration"] == found["metadata"]["generation"]
            is_later = not after or status["schedule"]["settledRun"] != after["schedule"]["settledRun"]
            return is_seen and is_later and status["conditions"][-1]["reason"] in reasons and status

        try:
            return eventually(check, 90)
        except AssertionError:
            pytest.fail(f"{json.dumps(self.get(name, kind)['status'])}\n{self.operator.logs()}")

    def delete(self, name, kind="Stack"):
        self.kubectl("delete", plural_of(kind), name, "--timeout=120s")

    def list(self, plural):
        return self.operator.cluster.request("GET", f"/api/v1/namespaces/{self.name}/{plural}")[1]["items"]

    def state(self, name):
        wanted = f"tfstate-default-{Identity('Stack', self.name, name).slug}"
        [secret] = [each for each in self.list("secrets") if each["metadata"]["name"] == wanted]
        return json.loads(gzip.decompress(base64.b64decode(secret["data"]["tfstate"])))

    def has_event(self, reason, text=""):
        return any(each["reason"] == reason and text in each["message"] for each in self.list("events"))


@pytest.fixture
def tenant(operator):
    return Tenant(operator)


def test_a_dependency_feeds_its_dependent_and_outlasts_it(tenant):
    tenant.apply("app", valuesFrom=[{"to": "text", "objectRef": {"name": "base", "output": "text"}}])
    assert "does not exist" in tenant.reaches("app", "DependencyNotReady")["conditions"][0]["message"]
    tenant.apply("base", parameters={"text": "${one} $(two)"})
    tenant.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "stack/app")
    assert tenant.get("app")["status"]["outputs"] == {"text": "${one} $(two)"}
    assert tenant.state("app")["outputs"]["hidden"]["value"] == "hunter2"
    assert re.search(r"app +True +Applied", tenant.kubectl("get", "berm").stdout)

    def deleting_namespace():
        return tenant.operator.kubectl("delete", "namespace", tenant.name, "--dry-run=server", status=None).stderr

    assert "Delete the Stacks and cloud resources first" in eventually(deleting_namespace)
    tenant.kubectl("annotate", "namespace", tenant.name, "berm.dev/abandon=true")
    assert deleting_namespace() == ""
    tenant.kubectl("annotate", "namespace", tenant.name, "berm.dev/abandon-")

    tenant.kubectl("delete", "stack", "base", "--wait=false")
    assert f"Stack {tenant.name}/app" in tenant.reaches("base", "InUse")["conditions"][-1]["message"]
    assert len(tenant.state("base")["resources"]) == 1
    tenant.delete("app")
    eventually(lambda: not tenant.get("base"))
    assert tenant.list("secrets") == []
    eventually(lambda: not deleting_namespace())


def test_pushes_are_applied_and_a_bad_one_waits(tenant, tmp_path, command_env):
    repository = Repository(tmp_path / "repository", command_env)
    first = repository.push({"prod/main.tf": ECHO})
    tenant.apply("web", source={"git": {"url": repository.url, "ref": "main", "path": "prod"}}, interval="1s")
    assert tenant.reaches("web", "Applied", "InSync")["appliedRevision"] == first
    repository.push({"prod/main.tf": ECHO.replace("none", "two") + FAILING})
    status = tenant.reaches("web", "AwaitingApproval")
    assert (status["pendingPlan"]["reason"], status["appliedRevision"]) == ("rolled back", first)
    assert tenant.state("web")["outputs"]["text"]["value"] == "none"
    assert tenant.has_event("RolledBack")
    repository.push({"prod/main.tf": "this does not load {"})
    tenant.delete("web")


def test_manual_approval_and_suspension(tenant):
    tenant.apply("web", approval="Manual", suspend=True)
    tenant.reaches("web", "Suspended")
    assert (tenant.name, "web") not in tenant.operator.started
    tenant.apply("web", approval="Manual")
    pending = tenant.reaches("web", "AwaitingApproval")["pendingPlan"]
    assert [(step["address"], step["action"]) for step in pending["steps"]] == [("terraform_data.a", "create")]
    tenant.kubectl("annotate", "stack/web", f"berm.dev/approve={pending['id']}")
    assert "pendingPlan" not in tenant.reaches("web", "Applied")
    tenant.apply("web", approval="Manual", parameters={"text": "two"})
    assert tenant.reaches("web", "AwaitingApproval")["outputs"] == {"text": "none"}


def test_a_backup_of_the_namespace_restores_a_stack_with_its_key_and_a_dead_runs_lock(operator, tenant):
    spec = {"encryptionKeyRef": {"name": "key", "key": "passphrase"}}
    tenant.secret("key", {"passphrase": "a passphrase of some length"})
    tenant.apply("web", **spec)
    tenant.reaches("web", "Applied")
    assert "encrypted_data" in tenant.state("web")
    restored, slug = Tenant(operator), Identity("Stack", "", "web").slug
    for secret in tenant.list("secrets"):
        secret["metadata"] = {key: secret["metadata"].get(key) for key in ("name", "labels", "annotations")}
        operator.cluster.request("POST", f"/api/v1/namespaces/{restored.name}/secrets", secret)
    holder = {"app.terraform.io/lock-info": json.dumps({"ID": "1", "Who": f"65532@{slug}-abcde"})}
    lease = {
        "metadata": {"name": f"lock-tfstate-default-{slug}", "annotations": holder},
        "spec": {"holderIdentity": "1"},
    }
    assert (
        operator.cluster.request("POST", f"/apis/coordination.k8s.io/v1/namespaces/{restored.name}/leases", lease)[0]
        == 201
    )
    restored.apply("web", **spec)
    assert restored.reaches("web", "InSync")["outputs"] == {"text": "none"}


def test_a_tenant_is_denied_what_is_anothers_and_the_operator_is_no_administrator(operator, tenant):
    other, outsider = Tenant(operator), Tenant(operator, is_enabled=False)
    other.apply("web")
    outsider.apply("web")
    other.reaches("web", "Applied")
    settings = {"secret_suffix": Identity("Stack", "", "web").slug, "namespace": other.name}
    reader = f"""
data "terraform_remote_state" "theirs" {{
  backend = "kubernetes"
  config  = merge({json.dumps(settings)}, {{ config_path = var.kubeconfig }})
}}
variable "kubeconfig" {{}}"""
    as_tenant = operator.credentials(tenant.name, "berm-runner")
    tenant.apply("web", source={"inline": {"main.tf": reader}}, parameters={"kubeconfig": as_tenant["KUBECONFIG"]})
    message = tenant.reaches("web", "RunFailed")["conditions"][0]["message"]
    assert f'"system:serviceaccount:{tenant.name}:berm-runner" cannot' in message
    for what in ("stack/web", "secrets"):
        assert "Forbidden" in other.kubectl("get", what, env=as_tenant, status=1).stderr

    as_operator = operator.credentials(HOME, "berm-operator")
    assert other.kubectl("auth", "can-i", "get", "secrets", env=as_operator, status=1).stdout == "no\n"
    assert outsider.kubectl("auth", "can-i", "create", "jobs", env=as_operator, status=1).stdout == "no\n"
    outsider.reaches("web", "NamespaceNotEnabled")
    for each in (outsider, tenant):
        each.delete("web")


def test_a_bucket_as_a_custom_resource(operator, tenant, berm, moto):
    berm.write('terraform {\n required_providers {\n aws = { source = "hashicorp/aws", version = "~> 6.0" }\n }\n}')
    berm.init()
    assert 'Did you mean "aws_s3_bucket"' in berm("operator", "crds", "aws_s3_buket", status=1).stderr
    operator.apply(berm("operator", "crds", "aws_s3_bucket", "aws_s3_bucket_ver*", "aws_ssm_parameter").stdout)
    bucket, parameter, s3 = "AwsS3Bucket", "AwsSsmParameter", moto.client("s3")
    for kind in (bucket, f"{bucket}Versioning", parameter):
        operator.wait_for_kind(kind)
    for spec, complaint in [
        ({"forProvider": {"buckit": "logs"}}, 'unknown field "spec.forProvider.buckit"'),
        ({"type": "aws_iam_user"}, "Unsupported value"),
    ]:
        assert complaint in operator.apply(tenant.manifest("logs", bucket, **spec), status=1).stderr

    tenant.secret("berm-provider-aws-default", moto.env | {"provider.json": '{"s3_use_path_style": true}'})
    tenant.secret("password", {"value": "hunter2"}, {"berm.dev/referable": "true"})
    tenant.kubectl("apply", "-f", BUCKET)
    sources = [
        {"to": "value", "secretKeyRef": {"name": "password", "key": "value"}},
        {"to": "tags.Bucket", "objectRef": {"kind": bucket, "name": "logs", "output": "arn"}},
    ]
    arguments = {"name": "password", "type": "SecureString", "description": "$${a} ${b} %{c}"}
    tenant.apply("password", parameter, forProvider=arguments, valuesFrom=sources)
    status = tenant.reaches("password", "Applied", kind=parameter)
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == ["logs"]
    assert status["outputs"]["tags"] == {"Bucket": "arn:aws:s3:::logs"}
    assert status["outputs"]["description"] == arguments["description"]
    assert "hunter2" not in json.dumps(status)
    ssm = moto.client("ssm")
    assert ssm.get_parameter(Name="password", WithDecryption=True)["Parameter"]["Value"] == "hunter2"

    tenant.reaches("logs", "Applied", kind=f"{bucket}Versioning")
    before = tenant.reaches("logs", "Applied", kind=bucket)
    s3.put_bucket_tagging(Bucket="logs", Tagging={"TagSet": [{"Key": "Stray", "Value": "1"}]})
    tenant.kubectl("annotate", "awss3bucket/logs", "berm.dev/run=now")
    assert tenant.reaches("logs", "Applied", kind=bucket, after=before)["drifted"] == ["aws_s3_bucket.this"]
    assert s3.get_bucket_tagging(Bucket="logs")["TagSet"] == [{"Key": "team", "Value": "web"}]

    tenant.kubectl("delete", "berm", "--all", "--timeout=120s")
    assert ssm.describe_parameters()["Parameters"] == []
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == ["logs"]
    assert s3.get_bucket_versioning(Bucket="logs")["Status"] == "Enabled"
    assert tenant.has_event("Deleted", "aws_s3_bucket.this")


def test_a_package_goes_with_its_stack_but_its_pet_stays_until_asked(tenant, berm):
    templates = {"map.yaml": config_map("shop", size="{{ .Params.size }}"), "claim.yaml": CLAIM}
    tasks = [task("all", "Apply", *templates)]
    berm.write(package(tasks, templates, [{"name": "size", "default": "1"}], under="shop/", deploy=plan("all")))
    berm("package", "build", "shop", "-out=served")
    berm("package", "index", "served")
    tenant.kubectl("create", "role", "app", "--verb=*", "--resource=configmaps,persistentvolumeclaims")
    tenant.kubectl("create", "rolebinding", "app", "--role=app", f"--serviceaccount={tenant.name}:berm-runner")
    claim = json.loads(CLAIM)["spec"]
    volume = {
        "capacity": claim["resources"]["requests"],
        "accessModes": claim["accessModes"],
        "hostPath": {"path": "/x"},
    }
    tenant.operator.cluster.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "shop"}, "spec": volume})

    def names(plural):
        return {each["metadata"]["name"] for each in tenant.list(plural)} - {"kube-root-ca.crt"}

    with Static(berm.directory / "served") as server:
        source = {"package": {"repository": server.url, "name": "shop"}}
        tenant.apply("shop", source=source, parameters={"size": 2})
        assert tenant.reaches("shop", "Applied")["appliedRevision"] == "1.0.0"
        assert tenant.kubectl("get", "configmap/shop", "-o=jsonpath={.data.size}").stdout == "2"
        tenant.delete("shop")
        assert (names("configmaps"), names("persistentvolumeclaims")) == (set(), {"data"})
        tenant.apply("shop", source=source, deletionPolicy="DeleteAll")
        tenant.reaches("shop", "Applied")
        assert names("configmaps") == {"shop"}
        tenant.delete("shop")
    assert names("configmaps") == names("persistentvolumeclaims") == names("secrets") == set()


def test_only_one_replica_acts_and_the_other_takes_over(operator, tenant):
    first = operator.replicas[-1]
    eventually(lambda: "Leading" in operator.logs())
    _, log = operator.start_replica()
    url = eventually(lambda: re.search(r"http://\S+", log.read_text()))[0]
    tenant.apply("web")
    tenant.reaches("web", "Applied")
    with urllib.request.urlopen(url) as reply:
        assert b"berm_operator_leader 0\n" in reply.read()
    assert len(log.read_text().splitlines()) == 1
    first.send_signal(signal.SIGTERM)
    assert first.wait() == 0
    tenant.apply("web", parameters={"text": "two"})
    assert tenant.reaches("web", "Applied")["outputs"] == {"text": "two"}
    assert operator.started.count((tenant.name, "web")) == 2


def test_a_leader_that_falls_silent_is_replaced_only_after_its_term(kube):
    now, api = 0, Api(kube.env)
    first, second = (Election(api, "default", name, lambda: now) for name in ("first", "second"))
    assert (first.leads(), second.leads()) == (True, False)
    now = TERM_SECONDS - 3
    assert (first.is_leader, second.leads()) == (False, False)
    now = TERM_SECONDS
    assert (second.leads(), first.leads()) == (True, False)
