"""The running reconciler. Time is counted in its own rounds, so a slow machine changes nothing."""

import urllib.error
import urllib.request

import pytest

from berm.reconcile.monitoring import metric
from berm.reconcile.pacing import pause
from tests.lab.reconciler import reconciling
from tests.lab.servers import eventually


def groups(team):
    return f"""
resource "aws_cloudwatch_log_group" "a" {{
  name = "a"
  tags = {{ Team = "{team}" }}
}}
resource "aws_cloudwatch_log_group" "b" {{ name = "b" }}"""


def test_a_changed_tag_and_a_deleted_object_come_back_and_a_push_is_applied(berm, moto, repository):
    logs = moto.client("logs")
    repository.push({"main.tf": groups("web")})
    with reconciling(berm, f"-git={repository.url}", "-interval=100ms") as running:
        assert running.url.startswith("http://127.0.0.1:")
        assert running.next("result")["result"] == "applied"
        logs.tag_log_group(logGroupName="a", tags={"Team": "stray"})
        logs.delete_log_group(logGroupName="b")
        running.wait_two_rounds()
        assert logs.list_tags_log_group(logGroupName="a")["tags"] == {"Team": "web"}
        assert [each["logGroupName"] for each in logs.describe_log_groups()["logGroups"]] == ["a", "b"]
        commit = repository.push({"main.tf": groups("db")})
        eventually(lambda: f'berm_reconcile_revision_info{{revision="{commit}"}} 1' in running.get("/metrics"))
        assert logs.list_tags_log_group(logGroupName="a")["tags"] == {"Team": "db"}
        assert running.get("/readyz") == "ok\n"


def test_kubernetes_drift_is_reverted_without_waiting_for_the_interval(berm, kube):
    path = "/api/v1/namespaces/default/configmaps/watched"
    berm.write({"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: watched}\ndata: {colour: blue}\n"})
    with reconciling(berm, "-interval=1h") as running:
        assert running.next("result")["result"] == "applied"
        berm.plan()  # Which needs the lock.
        edited = kube.request("GET", path)[1] | {"data": {"colour": "red"}}
        for change in (("PUT", f"{path}?fieldManager=kubectl-edit", edited), ("DELETE", path)):
            assert kube.request(*change)[0] == 200
            assert len(running.next("result")["drifted"]) == 1
            assert kube.request("GET", path)[1]["data"] == {"colour": "blue"}
        assert running.rounds() == 3


def test_a_failing_reconciler_is_alive_but_not_ready(berm):
    with reconciling(berm) as running:
        assert running.next("result")["result"] == "failed"
        assert running.get("/healthz") == "ok\n"
        with pytest.raises(urllib.error.HTTPError, match="503"):
            running.get("/readyz")


def test_failures_back_off_with_jitter_up_to_a_limit():
    for failures, longest in [(1, 30), (2, 60), (4, 240), (5, 300), (5000, 300)]:
        pauses = {pause(30, failures) for _ in range(20)}
        assert len(pauses) > 1
        assert longest / 2 <= min(pauses) <= max(pauses) <= longest


def test_a_label_stays_text():
    assert metric("a", "gauge", "A.", {'x"} 1\n\\': 1}, "b").splitlines()[2:] == ['a{b="x\\"} 1\\n\\\\"} 1']
