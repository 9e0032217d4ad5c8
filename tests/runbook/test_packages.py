"""Packages against a real API server and controller manager. No container runs: the lab sets each pod's status."""

import base64
import json
import secrets

import pytest
import yaml

from tests.lab.pod_exec import run_exec_node
from tests.runbook.writing import config_map, log_of, logged, package, plan, plans_file, task, wait_for

APP = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Name }}", namespace: elsewhere}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: app, image: "{{ .Params.image }}"}]
      volumes: [{name: settings, configMap: {name: settings}}]
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: shop}}}
"""
JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .PlanName }}-job"}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: job, image: "{{ .Params.image }}"}]}
"""
CLAIM = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
POD = """
apiVersion: v1
kind: Pod
spec:
  volumes: [{name: out, emptyDir: {}}]
  initContainers: [{name: write, image: busybox, volumeMounts: [{name: out, mountPath: /out}]}]
"""
GROUPS = {"deployments": "apis/apps/v1", "jobs": "apis/batch/v1", "poddisruptionbudgets": "apis/policy/v1"}
IMAGE = {"name": "image", "default": "app"}


class Namespace:
    def __init__(self, kube):
        self.name, self._kube = f"package-{secrets.token_hex(4)}", kube
        kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})

    def path(self, plural, name=""):
        return f"/{GROUPS.get(plural, 'api/v1')}/namespaces/{self.name}/{plural}/{name}"

    def get(self, plural, name):
        status, found = self._kube.request("GET", self.path(plural, name))
        return found if status == 200 else None

    def names(self, plural):
        return sorted({each["metadata"]["name"] for each in self.get(plural, "")["items"]} - {"kube-root-ca.crt"})


@pytest.fixture
def space(berm, kube, kube_controllers):
    space = Namespace(kube)
    berm.write({"berm.toml": f'[select]\nnamespace = "{space.name}"\n'})
    return space


def shop(version):
    tasks = [
        task("app", "Apply", "app.yaml"),
        task("settings", "Apply", "settings.yaml"),
        task("job", "Apply", "job.yaml"),
        task("tidy", "Delete", "job.yaml"),
        task("claim", "Toggle", "claim.yaml", parameter="storage"),
        task("never", "Dummy"),
        *map(logged, ("update", "upgrade", "cleanup")),
    ]
    settings = config_map("settings", colour="{{ .Params.colour }}", version="{{ .OperatorVersion }}")
    parameters = [
        IMAGE,
        {"name": "colour", "default": "red"},
        {"name": "storage", "default": True, "trigger": "storage"},
        {"name": "disk", "default": 1, "trigger": "not-allowed"},
    ]
    plans = {
        "deploy": plan("app settings claim", "job", "tidy"),
        "update": plan("update", "settings", "app"),
        "upgrade": plan("upgrade", "settings"),
        "cleanup": plan("cleanup"),
        "storage": plan("claim"),
        "restore": plan("job"),
        "not-allowed": plan("never"),
    }
    templates = {"app.yaml": APP, "job.yaml": JOB, "claim.yaml": CLAIM, "settings.yaml": settings}
    return package(tasks, templates, parameters, version=version, **plans)


def test_the_life_of_a_package(berm, kube, space):
    berm.write(shop("1.0.0"))
    assert "is not installed yet" in berm("run", "restore", status=1).stderr
    assert "no longer has policy/v1beta1" in berm.plan("-out=saved.plan", "-stack=web").stdout
    berm("apply", "saved.plan")
    app = space.get("deployments", "web")
    assert app["status"]["readyReplicas"] == 1
    assert app["metadata"]["labels"] == {"heritage": "kudo", "kudo.dev/instance": "web", "kudo.dev/operator": "shop"}
    assert app["spec"]["selector"] == {"matchLabels": {"app": "shop"}}
    assert (space.names("jobs"), space.names("poddisruptionbudgets")) == ([], ["shop"])
    assert "Cannot change the stack" in berm.plan("-stack=other", status=1).stderr
    assert "Plan would never finish" in berm.apply("-var=disk=2", status=1).stderr

    berm("run", "restore", "-auto-approve")
    kube.request("DELETE", space.path("jobs", "restore-job") + "?propagationPolicy=Background")
    berm.plan("-detailed-exitcode")
    kube.request("DELETE", space.path("configmaps", "settings"))
    assert "templates/settings.yaml" in berm("drift", status=2).stdout
    berm.apply()
    assert (space.names("configmaps"), space.names("jobs"), log_of(berm)) == (["settings"], [], [])

    berm.write({"terraform.tfvars": 'colour = "blue"'})
    berm.apply()
    pods = [each["spec"]["template"]["metadata"]["annotations"] for each in (app, space.get("deployments", "web"))]
    assert pods[0]["kudo.dev/dependencies-hash"] != pods[1]["kudo.dev/dependencies-hash"]

    berm.write(shop("1.1.0"))
    assert "to upgrade shop from 1.0.0 to 1.1.0" in berm.apply().stdout
    assert space.get("configmaps", "settings")["data"] == {"colour": "blue", "version": "1.1.0"}

    assert "Data loss not allowed" in berm.apply("-var=storage=false", status=1).stderr
    berm.apply("-var=storage=false", "-allow-data-loss")
    assert space.names("persistentvolumeclaims") == []
    berm.plan("-var=storage=false", "-detailed-exitcode")

    berm.destroy()
    assert log_of(berm) == ["update", "upgrade", "cleanup"]
    assert (space.names("deployments"), space.names("configmaps"), berm.state()["resources"]) == ([], [], [])


def test_a_failed_step_is_rolled_back_and_going_back_runs_the_plan_again(berm, space):
    tasks = [task("settings", "Apply", "settings.yaml"), task("app", "Apply", "app.yaml")]
    templates = {"app.yaml": APP, "settings.yaml": config_map("noted", image="{{ .Params.image }}")}
    berm.write(package(tasks, templates, [IMAGE], deploy=plan("settings", "app")))
    berm.apply()
    assert "1 restored" in berm.apply("-var=image=missing", "-timeout=1s", status=1).stdout
    assert space.get("deployments", "shop-instance")["spec"]["template"]["spec"]["containers"][0]["image"] == "app"
    assert space.get("configmaps", "noted")["data"] == {"image": "missing"}
    berm.apply()
    assert space.get("configmaps", "noted")["data"] == {"image": "app"}


def test_an_install_resumes_after_kill_and_can_time_out(berm, kube, space):
    tasks = [logged("first"), task("job", "Apply", "job.yaml"), task("tidy", "Delete", "job.yaml")]
    plans = {"deploy": plan("first", "job", "tidy"), "slow": plan("job", timeout="1s")}
    # A Job gets no pod until its account exists.
    held = JOB.replace("restartPolicy: Never", "restartPolicy: Never, serviceAccountName: '{{ .PlanName }}'")
    berm.write(package(tasks, {"job.yaml": held}, [IMAGE], **plans))
    with berm.start("apply", "-auto-approve") as process:
        wait_for(lambda: space.names("jobs"))
        process.kill()
    kube.request("POST", space.path("serviceaccounts"), {"metadata": {"name": "deploy"}})
    berm.apply()
    assert (log_of(berm), space.names("jobs")) == (["first"], [])
    assert "Timed out" in berm("run", "slow", "-auto-approve", status=1).stderr


def test_pipes_and_secrets(berm, kube, space, tmp_path_factory):
    pipes = [
        {"file": "/out/tls.key", "kind": "Secret", "key": "private_Key"},
        {"envFile": "/out/env", "kind": "ConfigMap", "key": "env"},
    ]
    tasks = [task("make-keys", "Pipe", pod="pod.yaml", pipe=pipes), task("use", "Apply", "use.yaml")]
    use = config_map("use", key="{{ .Pipes.private_Key }}", url="{{ .Params.password | upper }}")
    parameters = [{"name": "password", "sensitive": True, "default": "hunter2"}]
    berm.write(package(tasks, {"pod.yaml": POD, "use.yaml": use}, parameters, deploy=plan("make-keys", "use")))
    refused = berm.apply(status=1)
    assert "pipe private_Key" in refused.stderr
    assert space.names("pods") == []
    berm("state", "encrypt")
    files = {"/out/env": b"# note\nA=1=2\n\nB=\n"}
    with run_exec_node(kube, tmp_path_factory.mktemp("node"), files):
        assert "/out/tls.key could not be copied" in berm.apply(status=1).stderr
        files["/out/tls.key"] = b"\0\xffkey"
        shown = refused.stdout + berm.apply().stdout + berm("show").stdout
    name = "shopinstance.deploy.main.s1.makekeys"
    assert space.get("configmaps", "use")["data"] == {"key": f"{name}.privatekey", "url": "HUNTER2"}
    assert base64.b64decode(space.get("secrets", f"{name}.privatekey")["data"]["tls.key"]) == b"\0\xffkey"
    assert space.get("configmaps", f"{name}.env")["data"] == {"A": "1=2", "B": ""}
    assert space.names("pods") == []
    assert "hunter2" not in shown.lower()
    berm.plan("-detailed-exitcode")


def test_dependencies_and_the_namespace_manifest(berm, kube):
    name = f"made-{secrets.token_hex(4)}"
    child = {"db.yaml": config_map("{{ .Name }}", size="{{ .Params.size }}")}
    files = package([task("db", "Apply", "db.yaml")], child, [{"name": "size"}], "db", under="db/", deploy=plan("db"))
    berm.write(files)
    berm("package", "build", "db", "-out=repository")
    berm("package", "index", "repository")
    tasks = [
        task("near", "KudoOperator", package="./db", parameterFile="near.yaml"),
        task("far", "KudoOperator", package="db", instanceName="far", parameterFile="far.yaml"),
    ]
    templates = {"near.yaml": "size: {{ .Params.size }}", "far.yaml": "size: 9"}
    templates["space.yaml"] = "apiVersion: v1\nkind: Namespace\nmetadata: {labels: {team: shop}}"
    about = {"namespaceManifest": "space.yaml"}
    berm.write(package(tasks, templates, [{"name": "size", "default": 1}], about=about, deploy=plan("near", "far")))
    assert "No package repository" in berm.plan(status=1).stderr
    berm.write({"berm.toml": 'package_repository = "repository"'})
    berm.apply(f"-namespace={name}")
    assert "far is up to date" in berm.apply("-var=size=2").stdout
    found = kube.request("GET", f"/api/v1/namespaces/{name}/configmaps?labelSelector=heritage")[1]["items"]
    assert {each["metadata"]["name"]: each["data"]["size"] for each in found} == {"far": "9", "shop-instance-db": "2"}
    assert kube.request("GET", f"/api/v1/namespaces/{name}")[1]["metadata"]["labels"]["team"] == "shop"
    berm.write(package([task("up", "KudoOperator", package="../")], {}, name="db", under="db/", deploy=plan("up")))
    berm.write({"templates/near.yaml": ""})
    assert "shop -> db -> shop" in berm.plan(status=1).stderr


def test_a_job_beside_manifests(berm, space):
    spec = {"image": "{{ .Params.image }}", "command": ["python", "-c", "$(X)"], "env": {"P": "{{ .Params.password }}"}}
    parameters = [IMAGE, {"name": "password", "sensitive": True, "default": "hunter2"}]
    berm.write(
        {
            "map.yaml": config_map("kept", a="1"),
            **plans_file([task("work", "Job", **spec)], parameters, go=plan("work")),
        }
    )
    berm.env["BERM_SECRETS"] = "plaintext"
    berm.apply()
    berm("run", "go", "-auto-approve", "-var=image=crash", status=1)
    [name] = space.names("jobs")
    job = space.get("jobs", name)
    assert job["spec"]["template"]["spec"]["containers"][0]["command"] == ["python", "-c", "$$(X)"]
    assert "hunter2" not in json.dumps(job)
    assert space.get("secrets", name)["data"] == {"P": "aHVudGVyMg=="}
    berm("run", "go", "-auto-approve")
    assert (space.names("jobs"), space.names("secrets"), space.names("configmaps")) == ([], [], ["kept"])


def test_a_package_is_rendered_and_can_be_a_module(berm, kube, space):
    templates = {"map.yaml": config_map("{{ .Name }}", size="{{ .Params.size }}")}
    berm.write(
        package([task("map", "Apply", "map.yaml")], templates, [{"name": "size"}], under="p/", deploy=plan("map"))
    )
    assert yaml.safe_load(berm.at("p")("synth", "-var=size=3").stdout)["data"] == {"size": "3"}
    berm.at("p")("validate", "-var=size=3")
    berm.write('module "shop" {\n  source = "./p"\n  size = 4\n  instance_name = "inner"\n}')
    berm.init()
    berm.apply()
    assert space.get("configmaps", "inner")["data"] == {"size": "4"}
    berm.write({f"p/{name}": text for name, text in shop("2.0.0").items()})
    assert "not supported as a module" in berm.plan(status=1).stderr
