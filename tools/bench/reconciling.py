"""Measure how fast the reconciler reverts drift, whether its memory stays flat, and how the operator scales."""

import argparse
import json
import resource
import statistics
import threading
import time

import psutil

from tests.lab.commands import Command
from tests.lab.kubernetes import run_cluster, run_controllers
from tests.lab.operator import install_operator
from tests.lab.reconciler import reconciling
from tests.lab.servers import eventually
from tools.scratch_lab import open_lab

OBJECTS = 10
MIXED = """
module "objects" { source = "./objects" }
resource "random_id" "each" {
  count       = 10
  byte_length = 4
}
"""


def config_map(name):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"colour": "blue"}})


def manifests(prefix):
    return "\n---\n".join(config_map(f"{prefix}-{number}") for number in range(OBJECTS))


def cpu_seconds(process):
    """Its own, and that of the children that have ended."""
    return sum(process.cpu_times()[:4])


def drift(lab, cluster, berm, count):
    berm.write({"app.yaml": manifests("drift")})
    path, walls = "/api/v1/namespaces/default/configmaps/drift-0", []
    with reconciling(berm, "-interval=1h") as running:
        running.next("result")
        process = psutil.Process(running.process.pid)
        cpu = cpu_seconds(process)
        for number in range(count):
            time.sleep(1.5)  # Changes that follow a revert at once are taken for a fight, and slowed down.
            edited = cluster.request("GET", path)[1] | {"data": {"colour": "red"}}
            began = time.monotonic()
            cluster.request(*(("DELETE", path) if number % 2 else ("PUT", f"{path}?fieldManager=kubectl", edited)))
            while cluster.request("GET", path)[1].get("data") != {"colour": "blue"}:
                time.sleep(0.02)
            walls.append(time.monotonic() - began)
            running.next("result")
        cpu = (cpu_seconds(process) - cpu) / count
    times = f"{statistics.median(walls):.2f} s (median), {max(walls):.2f} s (worst)"
    return f"{count} edits and deletions reverted in {times}; {cpu:.2f} s of CPU each"


def memory(lab, cluster, berm, count):
    berm.write({"main.tf": MIXED, "objects/app.yaml": manifests("memory")})
    berm.init()
    samples, began = [], time.monotonic()
    with reconciling(berm, "-interval=50ms") as running:
        process = psutil.Process(running.process.pid)
        threading.Thread(target=running.process.stdout.read, daemon=True).start()
        for goal in range(count // 5, count + 1, count // 5):
            eventually(lambda goal=goal: running.rounds() >= goal, 3600)
            samples.append(f"{process.memory_info().rss / 1e6:.1f} MB and {process.num_fds()} files at {goal}")
        assert 'result="failed"} 0' in running.get("/metrics")
        return f"{', '.join(samples)}; {time.monotonic() - began:.0f} s, {cpu_seconds(process):.0f} s of CPU"


def stacks(lab, cluster, berm, count):
    path = "/apis/berm.dev/v1alpha1/namespaces/bench/stacks"

    def are_ready():
        time.sleep(1)
        states = [each["status"].get("conditions", [{}])[0] for each in cluster.request("GET", path)[1]["items"]]
        return all(state.get("status") == "True" for state in states)

    with run_controllers(lab, cluster), install_operator(lab, cluster) as operator:
        operator.enable("bench")
        grant = ("create", "--namespace=bench")
        operator.kubectl(*grant, "role", "maps", "--verb=*", "--resource=configmaps")
        operator.kubectl(*grant, "rolebinding", "maps", "--role=maps", "--serviceaccount=bench:berm-runner")
        process = psutil.Process(operator.start_replica()[0].pid)
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        for name in (f"stack-{number}" for number in range(count)):
            spec = {"source": {"inline": {"app.yaml": config_map(name)}}, "interval": "1h"}
            stack = {"apiVersion": "berm.dev/v1alpha1", "kind": "Stack", "metadata": {"name": name}, "spec": spec}
            cluster.request("POST", path, stack)
        eventually(are_ready, 3600)
        wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        runs = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return (
            f"{count} ready in {wall:.0f} s; {len(operator.started)} runs took {runs:.0f} s of CPU, "
            f"and the operator {cpu_seconds(process):.1f} s and {process.memory_info().rss / 1e6:.0f} MB"
        )


CASES = {"drift": (drift, 10), "memory": (memory, 500), "stacks": (stacks, 200)}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench-reconcile", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="default: all")
    parser.add_argument("--count", type=int, help="of changes (10), rounds (500) or Stacks (200); at least 5")
    options = parser.parse_args()
    if options.count is not None and options.count < 5:
        parser.error("--count must be at least 5")
    with open_lab(None) as (lab, env), run_cluster(lab) as cluster:
        for name in options.cases:
            case, count = CASES[name]
            berm = Command(lab.program("berm"), lab.scratch / name, env | cluster.env)
            print(f"{name}: {case(lab, cluster, berm, options.count or count)}", flush=True)


if __name__ == "__main__":
    main()
