"""The Kubernetes cases, on the lab's API server: first applies against kubectl, and a change against helm."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import psutil
import yaml

from tests.lab.commands import Command
from tests.lab.kubernetes import run_cluster, run_controllers
from tools.bench.latency import delayed
from tools.bench.measure import Failure, measure

CHART = {"Chart.yaml": "apiVersion: v2\nname: bench\nversion: 1.0.0", "values.yaml": "first: before"}
FLOOR = str(Path(__file__).with_name("kubernetes_floor.py"))
RBAC = "rbac.authorization.k8s.io"
COLUMNS = ("Case", "Tool", "Wall", "Own CPU", "API server CPU", "etcd CPU", "Speed-up")
LEGEND = (
    "Seconds, from the run with the median wall time. Speed-up is over the case's peer. A floor is a minimal client "
    "that sends prepared requests concurrently and checks only their status. The mix runs with the controller manager, "
    "and Berm alone waits for its Deployments."
)


def _object(api_version, kind, name, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def config_maps(count, first="same"):
    """No controller acts on these, so no tool has anything to wait for."""
    return [_object("v1", "ConfigMap", f"map-{i}", data={"text": "same" if i else first}) for i in range(count)]


def application(name):
    labels = {"app": name}
    container = {
        "name": "web",
        "image": "registry.example.com/web:1",
        "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    pod = {"metadata": {"labels": dict(labels)}, "spec": {"containers": [container]}}
    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    return [
        _object("v1", "ConfigMap", name, data={"MODE": "production"}),
        _object(f"{RBAC}/v1", "Role", name, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
        _object(f"{RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[{"kind": "Group", "name": name}]),
        _object("v1", "Service", name, spec={"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}),
        _object(
            "apps/v1", "Deployment", name, spec={"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}
        ),
    ]


def run(lab, env, count, repeat, conditions, latency):
    """Print a table, and return the exit code."""
    berm = ("berm", "apply", "-auto-approve")
    floor = ("floor", "-S", FLOOR)
    connections = "64" if latency else "10"
    # Each tool's commands: those that prepare, and last the one that is timed. The peer comes first.
    applies = {
        "kubectl": [("kubectl", "apply", "--server-side", "-f", "objects.yaml")],
        "berm": [berm],
        "floor: writes": [(*floor, "writes.requests", connections)],
        "floor: dry runs and writes": [(*floor, "both.requests", connections)],
    }
    changes = {
        "helm": [("helm", "install", "bench", "."), ("helm", "upgrade", "bench", ".", "--set=first=after")],
        "berm": [berm, (*berm, "-var=first=after")],
    }
    chart = CHART | {"templates/objects.yaml": yaml.safe_dump_all(config_maps(count, "{{ .Values.first }}"))}
    mix = [each for index in range(count) for each in application(f"app-{index}")][:count]
    env = env | {"PATH": f"{lab.program('helm').parent}{os.pathsep}{env['PATH']}"}
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(run_cluster(lab))
        port = stack.enter_context(delayed(cluster.port, latency / 1000)) if latency else cluster.port
        bench = _Bench(lab, env, cluster, port, repeat, conditions.caps)
        print(_line(COLUMNS), _line(["---"] * len(COLUMNS)), sep="\n")
        bench.case(f"{count:,} ConfigMaps, first apply", applies, lambda name: _manifests(config_maps(count), name))
        bench.case(f"A chart of {count:,}, one change", changes, lambda name: chart)
        stack.enter_context(run_controllers(lab, cluster))
        bench.case(f"A mix of {count:,}, first apply", applies, lambda name: _manifests(mix, name))
    print(f"\n{LEGEND} Runs: {repeat}. Added latency: {latency or 0} ms.")
    for failure in bench.failures:
        print(failure.reason, file=sys.stderr)
    return int(bool(bench.failures))


def _manifests(objects, namespace):
    """With the same objects as the floor's requests."""

    def requests(query):
        for each in objects:
            group = f"{'apis' if '/' in each['apiVersion'] else 'api'}/{each['apiVersion']}"
            path = f"/{group}/namespaces/{namespace}/{each['kind'].lower()}s/{each['metadata']['name']}"
            yield f"{path}?fieldManager=floor&fieldValidation=Strict{query}", json.dumps(each)

    writes = list(requests(""))
    return {
        "objects.yaml": yaml.safe_dump_all(objects),
        "writes.requests": json.dumps([writes]),
        "both.requests": json.dumps([list(requests("&dryRun=All")), writes]),
    }


class _Bench:
    def __init__(self, lab, env, cluster, port, repeat, caps):
        self.failures = []
        self._lab, self._env, self._cluster, self._port, self._repeat, self._caps = (
            lab,
            env,
            cluster,
            port,
            repeat,
            caps,
        )
        self._servers = [psutil.Process(pid) for pid in cluster.server_ids]
        self._runs = 0

    def case(self, title, tools, files_for):
        """Tools take turns, so a slow spell of the machine hits them all."""
        runs = {name: [] for name in tools}
        for _ in range(self._repeat):
            for name, commands in tools.items():
                runs[name].append(self._measure(commands, files_for))
        peer = None
        for name, results in runs.items():
            if failed := [cost for cost, _ in results if isinstance(cost, Failure)]:
                self.failures += failed
                print(_line([title, name, "failed", "", "", "", ""]))
                peer = peer or 0
                continue
            cost, servers = sorted(results, key=lambda result: result[0].wall)[len(results) // 2]
            figures = [f"{each:.2f}" for each in (cost.wall, cost.engine_cpu + cost.provider_cpu, *servers)]
            remark = f"{cost.capped} cap" if cost.capped else f"{peer / cost.wall:.1f}x" if peer else ""
            print(_line([title, name, *figures, remark]), flush=True)
            peer = cost.wall if peer is None else peer

    def _measure(self, commands, files_for):
        self._runs += 1
        namespace = f"bench-{self._runs}"
        *preparing, (program, *timed) = commands
        tool = self._in_new_namespace(program, namespace)
        tool.write(files_for(namespace))
        for _, *arguments in preparing:
            tool(*arguments)
        before = self._once_quiet()
        cost = measure(tool, timed, self._caps)
        return cost, [after - earlier for after, earlier in zip(self._server_cpu(), before, strict=True)]

    def _server_cpu(self):
        return [sum(each.cpu_times()[:2]) for each in self._servers]

    def _once_quiet(self):
        """The controllers go on working after a tool has left, which must not be on the next one's bill."""
        for _ in range(100):
            before = self._server_cpu()
            time.sleep(0.3)
            if sum(after := self._server_cpu()) - sum(before) < 0.025:
                break
        return after

    def _in_new_namespace(self, program, namespace):
        lab, cluster = self._lab, self._cluster
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        config = json.loads(cluster.kubeconfig.read_text().replace(f":{cluster.port}", f":{self._port}"))
        config["contexts"][0]["context"]["namespace"] = namespace
        path = lab.scratch / f"{namespace}.kubeconfig"
        path.write_text(json.dumps(config))
        executable = sys.executable if program == "floor" else lab.program(program)
        return Command(executable, lab.scratch / namespace, self._env | {"KUBECONFIG": str(path)})


def _line(cells):
    return f"| {' | '.join(cells)} |"
