"""The two Kubernetes cases, on the lab's API server: a first apply against kubectl, and a change against helm."""

import contextlib
import json
import os
import sys

from tests.lab.commands import Command
from tests.lab.kubernetes import run_cluster
from tools.bench import table
from tools.bench.latency import delayed
from tools.bench.measure import Failure, measure

CHART = {"Chart.yaml": "apiVersion: v2\nname: bench\nversion: 1.0.0", "values.yaml": "first: before"}


def config_maps(count, first):
    """No controller acts on these, so no tool has anything to wait for."""
    return "\n---\n".join(
        f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-{index}\ndata:\n  text: {'same' if index else first}"
        for index in range(count)
    )


def run(lab, env, count, repeat, conditions, latency):
    """Print a table for each case, and return the exit code."""
    berm_apply = ("apply", "-auto-approve", f"-parallelism={conditions.parallelism}")
    manifests = {"objects.yaml": config_maps(count, "same")}
    chart = CHART | {"templates/objects.yaml": config_maps(count, "{{ .Values.first }}")}
    # Each tool's commands: those that prepare, and last the one that is timed.
    cases = {
        ("manifests", "apply"): (manifests, {"berm": [berm_apply], "kubectl": [("apply", "--server-side", "-f", ".")]}),
        ("chart", "change"): (
            chart,
            {
                "berm": [berm_apply, (*berm_apply, "-var=first=after")],
                "helm": [("install", "bench", "."), ("upgrade", "bench", ".", "--set=first=after")],
            },
        ),
    }
    env = env | {"PATH": f"{lab.program('helm').parent}{os.pathsep}{env['PATH']}"}
    failures = []
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(run_cluster(lab))
        if latency:
            port = stack.enter_context(delayed(cluster.port, latency / 1000))
            cluster.kubeconfig.write_text(cluster.kubeconfig.read_text().replace(f":{cluster.port}", f":{port}"))
        for (workload, step), (files, tools) in cases.items():
            runs = {name: [] for name in tools}
            for turn in range(repeat):
                for name, (*preparing, timed) in tools.items():
                    tool = _in_new_namespace(lab, env, cluster, name, f"{workload}-{name}-{turn}")
                    tool.write(files)
                    for arguments in preparing:
                        tool(*arguments)
                    runs[name].append(measure(tool, timed, conditions.caps))
            print(table.header(tools), table.row(f"{workload} {count:,}", step, runs), "", sep="\n", flush=True)
            failures += [each for results in runs.values() for each in results if isinstance(each, Failure)]
    print(table.LEGEND)
    for failure in failures:
        print(failure.reason, file=sys.stderr)
    return int(bool(failures))


def _in_new_namespace(lab, env, cluster, program, namespace):
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    config = json.loads(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    path = lab.scratch / f"{namespace}.kubeconfig"
    path.write_text(json.dumps(config))
    return Command(lab.program(program), lab.scratch / namespace, env | {"KUBECONFIG": str(path)})
