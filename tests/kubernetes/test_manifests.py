"""The provider against a real API server and controller manager, by way of plain manifests."""

import base64
import json
import time
from pathlib import Path

import pytest

from tests.kubernetes.samples import (
    claim,
    config_map,
    container_of,
    definition,
    deployment,
    documents,
    manifest,
    secret,
)
from tests.lab.commands import kill_group
from tests.lab.servers import LOOPBACK, free_port


def write(berm, *manifests):
    berm.write({"app.yaml": documents(*manifests)})


def test_life_of_a_directory(berm, ns):
    decomposed = "e\u0301"
    service = manifest("v1", "Service", "web", spec={"ports": [{"port": 80}], "type": "NodePort"})
    limited = deployment(container={"resources": {"limits": {"cpu": 0.5}}})
    write(berm, limited, service, config_map("old", text=decomposed))
    berm.write({"docker-compose.yml": "services: !override {}"})
    ns.kubectl("create", "configmap", "bystander")

    shown = berm.apply().stdout
    assert 'k8s_object.all["Deployment/web"] will be created' in shown and "(at app.yaml:1)" in shown
    assert '"500m"' in shown and '"RollingUpdate"' in shown
    assert ns.get("deployments", "web")["status"]["availableReplicas"] == 1
    assert ns.get("configmaps", "old")["data"] == {"text": decomposed}
    assert "No changes" in berm.plan("-refresh-only", "-detailed-exitcode").stdout

    write(berm, limited, service, config_map("new"))
    berm.plan("-out=saved")
    write(berm, config_map("not-planned"))
    assert "1 added, 0 changed, 1 destroyed" in berm("apply", "saved").stdout
    assert ns.names("configmaps") == ["bystander", "new"]
    berm.destroy()
    assert (ns.names("configmaps"), ns.names("services"), ns.names("deployments")) == (["bystander"], [], [])


def test_failed_rollout_goes_back_to_what_was_live(berm, ns):
    write(berm, deployment(), secret("key", password="first-password"), config_map("pruned", a="1"))
    berm.apply()
    by_hand = {"name": "web", "image": "web:hotfix", "workingDir": "/by-hand"}
    patch = {"spec": {"template": {"spec": {"containers": [by_hand]}}}}
    ns.kubectl("patch", "deployment", "web", "--field-manager=kubectl-edit", "-p", json.dumps(patch))
    ns.kubectl("rollout", "status", "deployment/web")
    before = ns.get("deployments", "web")["spec"]

    broken = deployment("missing:2", container={"workingDir": "/new", "args": ["x"]}, progressDeadlineSeconds=2)
    write(berm, broken, secret("key", password="second-password"), config_map("added"))
    failed = berm.apply(status=1)

    assert "container web: ImagePullBackOff" in failed.stderr and "Failed to pull image" in failed.stderr
    assert ns.get("deployments", "web")["spec"] == before
    assert base64.b64decode(ns.get("secrets", "key")["data"]["password"]) == b"first-password"
    assert ns.names("configmaps") == ["pruned"]
    for text in ("first-password", "second-password"):
        assert (
            text not in failed.stdout + failed.stderr and base64.b64encode(text.encode()).decode() not in failed.stdout
        )


def test_a_pruned_config_map_outlasts_the_rollout(berm, ns):
    write(berm, deployment(), config_map("settings-1"))
    berm.apply()
    uid = ns.get("configmaps", "settings-1")["metadata"]["uid"]
    write(berm, deployment("missing:2", progressDeadlineSeconds=1), config_map("settings-2"))
    berm.plan("-out=saved")
    berm("apply", "saved", status=1)
    assert ns.get("configmaps", "settings-1")["metadata"]["uid"] == uid
    write(berm, deployment("web:2"), config_map("settings-2"))
    berm.apply()
    assert ns.names("configmaps") == ["settings-2"]


def test_unhealthy_object_is_tried_again_and_not_replaced(berm, ns):
    write(berm, deployment("crash:1", progressDeadlineSeconds=1))
    assert "did not become healthy" in berm.apply(status=1).stderr
    assert "0 to add, 1 to change, 0 to destroy" in berm.plan().stdout
    write(berm, deployment())
    assert "0 added, 1 changed, 0 destroyed" in berm.apply().stdout
    berm.plan("-detailed-exitcode")


def test_a_stateful_set_gets_rid_of_the_pod_that_never_became_ready(berm, ns):
    def pods():
        return [(each["spec"]["containers"][0]["image"], each["metadata"]["uid"]) for each in ns.get("pods")["items"]]

    write(berm, deployment("missing:1", replicas=2) | {"kind": "StatefulSet"})
    berm.apply("-timeout=1s", status=1)
    ns.kubectl("wait", "--for=create", "pod/web-0", "--timeout=60s")
    write(berm, deployment(replicas=2) | {"kind": "StatefulSet"})
    berm.apply("-timeout=60s")
    untouched = pods()[0]

    write(berm, deployment("missing:2", replicas=2) | {"kind": "StatefulSet"})
    berm.apply("-timeout=0")
    deadline = time.monotonic() + 60
    while "missing:2" not in dict(pods()) and time.monotonic() < deadline:
        time.sleep(0.1)
    berm("rollback", "-auto-approve")
    assert (pods()[0], pods()[1][0]) == (untouched, "web:1")


def test_other_managers_are_left_alone(berm, ns):
    write(berm, deployment(replicas=1), config_map("settings", mine="1", injected="none"))
    berm.apply()
    scale = ("--subresource=scale", "--type=merge", "-p", '{"spec": {"replicas": 2}}')
    ns.kubectl("patch", "deployment", "web", "--field-manager=kube-controller-manager", *scale)
    ns.kubectl("patch", "configmap", "settings", "--field-manager=injector", "-p", '{"data": {"injected": "ca"}}')

    write(berm, deployment("web:2", replicas=1), config_map("settings", mine="2", injected="none"))
    applied = berm.apply()
    assert '"injector" manages data.injected' in applied.stdout + applied.stderr
    live = ns.get("deployments", "web")
    assert (live["spec"]["replicas"], container_of(live)["image"]) == (2, "web:2")
    assert ns.get("configmaps", "settings")["data"] == {"mine": "2", "injected": "ca"}
    berm.plan("-detailed-exitcode")


def test_only_an_immutable_field_replaces(berm, ns):
    write(berm, deployment())
    berm.apply()
    uid = ns.get("deployments", "web")["metadata"]["uid"]
    for invalid in (deployment(replicas=-1), deployment(label="other", replicas=-1)):
        write(berm, invalid)
        assert "must be greater than or equal to 0" in berm.apply(status=1).stderr
    assert ns.get("deployments", "web")["metadata"]["uid"] == uid

    write(berm, deployment(label="other"))
    shown = berm.apply().stdout
    assert "must be replaced" in shown and "# forces replacement" in shown
    assert ns.get("deployments", "web")["metadata"]["uid"] != uid


def test_definitions_go_first_and_pets_are_guarded(berm, ns, kube):
    group, home = f"{ns.name}.example.com", f"{ns.name}-new"

    def widget(**spec):
        return manifest(f"{group}/v1", "Widget", "one", spec=spec)

    inside = claim("data")
    inside["metadata"]["namespace"] = home
    rest = (inside, manifest("v1", "Namespace", home))
    write(berm, widget(size="large"), definition(group, size="integer"), *rest)
    assert "spec.size must be of type integer" in berm.plan(status=1).stderr
    write(berm, widget(size=1), definition(group, size="integer"), *rest)
    berm.apply()
    write(berm, widget(size=1, colour="red"), definition(group, size="integer", colour="string"), *rest)
    berm.apply()
    live = kube.request("GET", f"/apis/{group}/v1/namespaces/{ns.name}/widgets/one")[1]
    assert live["spec"] == {"size": 1, "colour": "red"}

    write(berm, rest[1])
    refused = berm.apply(status=1).stderr
    assert f"PersistentVolumeClaim/{home}/data" in refused and f"CustomResourceDefinition/widgets.{group}" in refused
    assert "Widget/one" in refused
    assert "3 destroyed" in berm.apply("-allow-data-loss").stdout


def test_adopts_what_kubectl_applied(berm, ns):
    write(berm, deployment(container={"args": ["old"]}))
    ns.kubectl("apply", "-f", "app.yaml")
    before = ns.get("deployments", "web")

    shown = berm.apply().stdout
    assert "1 imported, 0 added, 1 changed, 0 destroyed" in shown and '"kubectl-client-side-apply" -> null' in shown
    after = ns.get("deployments", "web")
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])

    write(berm, deployment())
    berm.apply()
    assert "args" not in container_of(ns.get("deployments", "web"))


@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side"])
def test_a_takeover_removes_what_the_next_kubectl_apply_would_have(berm, ns, mode):
    def variables(*names):
        return [{"name": name, "value": "1"} for name in names]

    write(berm, deployment(container={"env": variables("KEPT", "OLD"), "livenessProbe": {"httpGet": {"port": 1}}}))
    ns.kubectl("apply", mode, "-f", "app.yaml")
    ns.kubectl("set", "env", "deployment/web", "BY_HAND=1")
    write(berm, deployment(container={"env": variables("KEPT"), "livenessProbe": {"tcpSocket": {"port": 1}}}))
    (change,) = berm.plan_json()["resource_changes"]
    berm("apply", "saved.plan")
    live = ns.get("deployments", "web")
    assert container_of(live)["env"] == variables("KEPT", "BY_HAND")
    assert change["change"]["after"]["manifest"]["spec"] == live["spec"]
    berm.plan("-detailed-exitcode")


def test_a_context_that_was_switched_to_another_namespace_moves_nothing(berm, ns):
    write(berm, config_map("settings"))
    berm.apply()
    ns.kubectl("config", "set-context", "--current", "--namespace=default")
    assert f"-namespace={ns.name} to stay" in berm.apply(status=1).stderr
    berm.plan("-detailed-exitcode", f"-namespace={ns.name}")


def test_the_default_strategy_can_be_left(berm, ns):
    for spec in ({}, {"strategy": {"type": "Recreate"}}):
        write(berm, deployment(replicas=0, **spec))
        berm.apply()
    assert ns.get("deployments", "web")["spec"]["strategy"] == {"type": "Recreate"}


def test_the_servers_warnings_are_in_the_plan(berm, ns):
    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/warn=restricted")
    write(berm, deployment())
    planned = berm.plan()
    assert 'would violate PodSecurity "restricted:latest"' in planned.stdout + planned.stderr


def test_never_deletes_or_overwrites_what_is_not_its_own(berm, ns):
    write(berm, config_map("reborn"), config_map("readdressed"))
    berm.apply()
    ns.kubectl("delete", "configmap", "reborn")
    ns.kubectl("create", "configmap", "reborn")
    readdressed = config_map("readdressed")
    readdressed["metadata"]["namespace"] = ns.name
    write(berm, readdressed)
    berm.apply()
    assert ns.names("configmaps") == ["readdressed", "reborn"]

    write(berm, readdressed, config_map("late", by="berm"))
    berm.plan("-out=saved")
    ns.kubectl("create", "configmap", "late", "--from-literal=by=other")
    assert "was made after the plan" in berm("apply", "saved", status=1).stderr
    assert ns.get("configmaps", "late")["data"] == {"by": "other"}


def test_state_remembers_its_cluster_and_namespace(berm, ns):
    write(berm, config_map(ns.name))
    berm.apply("-namespace=default")
    assert "State belongs to another namespace" in berm.plan(status=1).stderr
    berm.write({"berm.toml": '[select]\nnamespace = "default"'})
    berm.plan("-detailed-exitcode")

    state = berm.state()
    (instance,) = state["resources"][0]["instances"]
    private = json.loads(base64.b64decode(instance["private"])) | {"cluster": "another"}
    instance["private"] = base64.b64encode(json.dumps(private).encode()).decode()
    berm.write({"terraform.tfstate": json.dumps(state)})
    assert "State belongs to another cluster" in berm.destroy(status=1).stderr


def test_secret_data_needs_a_decision(berm, ns):
    del berm.env["BERM_SECRETS"]
    berm.write({"app.json": json.dumps(secret("key", password="very-secret"))})
    refused = berm.apply(status=1)
    assert "plaintext" in refused.stderr and ns.names("secrets") == []
    berm.apply(env={"BERM_PASSPHRASE": "a long enough passphrase"})
    assert b"dmVyeS1zZWNyZXQ" not in (berm.directory / "terraform.tfstate").read_bytes()

    berm.write({"app.json": json.dumps(secret("key", password="very-secret") | {"typo": 1})})
    failed = berm.plan(status=1, env={"BERM_PASSPHRASE": "a long enough passphrase"})
    assert "typo" in failed.stderr and "very-secret" not in failed.stderr + berm("synth").stdout


def test_a_change_to_a_secret_is_drift(berm, ns):
    write(berm, secret("key", password="first-password"))
    berm.apply()
    ns.kubectl("patch", "secret", "key", "-p", '{"stringData": {"password": "by-hand"}}')
    shown = berm("drift", status=2).stdout
    assert "password" in shown and "by-hand" not in shown and base64.b64encode(b"by-hand").decode() not in shown


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
ELSEWHERE = config_map("lost") | {"metadata": {"name": "lost", "namespace": "no-such-namespace"}}
BAD_INPUT = {
    "malformed": ("apiVersion: v1\nkind: [ConfigMap\n", (), "Invalid YAML"),
    "alias bomb": (f"apiVersion: v1\nkind: ConfigMap\n{BOMB}", (), "aliases expand to more than"),
    "duplicate": (documents(config_map("good")), (), "ConfigMap/good is also at"),
    "unknown kind": (documents(manifest("apps/v1", "Deploymnet", "x")), (), 'Did you mean "Deployment"?'),
    "old version": (documents(manifest("batch/v1beta1", "CronJob", "x")), (), "It has it in batch/v1."),
    "unknown field": (documents(deployment(replica=2)), (), ".spec.replica"),
    "unknown namespace": (documents(ELSEWHERE), (), 'There is no namespace "no-such-namespace"'),
    "unknown context": ("", ("-context=lap",), 'no context "lap"'),
}


@pytest.mark.parametrize(("text", "options", "message"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_changes_nothing(berm, ns, text, options, message):
    berm.write({"a.yaml": documents(config_map("good")), "b.yaml": text})
    assert message in " ".join(berm.apply(*options, status=1).stderr.split())
    assert ns.names("configmaps") == []


def test_denied_verbs_change_nothing(berm, ns):
    ns.kubectl("create", "role", "writer", "--verb=get,create,patch", "--resource=configmaps")
    ns.kubectl("create", "rolebinding", "writer", "--role=writer", "--user=guest")
    write(berm, config_map("a"), deployment())
    assert "Kubernetes denied the request" in berm.apply("-context=guest", status=1).stderr
    assert ns.names("configmaps") == []

    write(berm, *map(config_map, "abcde"))
    berm.apply("-context=guest")
    write(berm, config_map("f"))
    assert 'cannot delete resource "configmaps"' in " ".join(berm.apply("-context=guest", status=1).stderr.split())
    assert ns.names("configmaps") == list("abcde")


def test_validate_with_and_without_a_cluster(berm, ns, kube):
    group = f"{ns.name}.example.com"
    widget = manifest(f"{group}/v1", "Widget", "one", spec={"sise": 1})
    write(berm, widget, definition(group, size="integer"), deployment(replica=2))
    problems = berm("validate", status=1).stderr
    assert (
        'spec.sise is an unknown field. Did you mean "size"?' in problems and "spec.replica is an unknown" in problems
    )

    config = Path(berm.env["KUBECONFIG"])
    config.write_text(config.read_text().replace(kube.url, f"https://{LOOPBACK}:{free_port()}"))
    offline = berm("validate", status=1)
    assert "spec.sise" in offline.stderr and "spec.replica" not in offline.stderr
    assert "No cluster to check against" in offline.stdout + offline.stderr
    assert "Kubernetes cluster is unreachable" in berm.apply(status=1).stderr


def test_backend_in_settings_needs_no_init(berm, ns):
    write(berm, config_map("a"))
    berm.write({"berm.toml": '[backend]\ntype = "local"\npath = "kept/state"'})
    berm.apply()
    assert (berm.directory / "kept/state").exists()
    berm.write({"berm.toml": '[backend]\ntype = "local"\npath = "other/state"'})
    assert "Backend initialization required" in berm.plan(status=1).stderr
    berm.init("-migrate-state", "-force-copy")
    berm.plan("-detailed-exitcode")


def test_crash_while_waiting_loses_nothing(berm, ns):
    write(berm, deployment("missing:1"), config_map("a"))
    process = berm.start("apply", "-auto-approve")
    try:
        ns.kubectl("wait", "--for=create", "deployment/web", "--timeout=60s")
    finally:
        kill_group(process)
    write(berm, deployment(), config_map("a"))
    assert "0 added, 1 changed, 0 destroyed" in berm.apply().stdout


def test_rollback_of_an_earlier_apply(berm, ns):
    write(berm, deployment(), config_map("a", text="1"))
    berm.apply()
    write(berm, deployment(label="other"), config_map("a", text="2", more="3"))
    berm.apply()
    berm("rollback", "-auto-approve")
    assert ns.get("configmaps", "a")["data"] == {"text": "1"}
    assert ns.get("deployments", "web")["spec"]["selector"] == {"matchLabels": {"app": "web"}}
    write(berm, deployment(), config_map("a", text="1"))
    berm.plan("-detailed-exitcode")


def test_an_object_cannot_be_written_as_a_resource_block(berm):
    berm.write("""
    terraform {
      required_providers {
        k8s = { source = "terraform.io/builtin/k8s" }
      }
    }
    resource "k8s_object" "a" { manifest = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "a" } } }
    """)
    assert "cannot be written directly" in berm("validate", status=1).stderr
