"""The operator in the lab's cluster, installed from its own manifests and running under its own service account.

There is no container runtime. A Job's command runs here as a process, with a token of its pod's service account.
"""

import contextlib
import http.client
import json
import os
import signal
import tempfile
import threading
from pathlib import Path

from berm.operator.objects import api_version_of
from tests.lab.commands import Command, kill_group
from tests.lab.servers import eventually

IMAGE = "berm-here"
HOME = "berm-system"


class Installation:
    def __init__(self, lab, cluster):
        self.cluster = cluster
        self.folder = Path(tempfile.mkdtemp(dir=lab.scratch))
        self.berm = Command(lab.program("berm"), self.folder, lab.environment())
        self.kubectl = Command(lab.program("kubectl"), self.folder, lab.bare_environment() | cluster.env)
        self.replicas = []
        self.pods = {}
        self.started = []
        """The namespace and name of the object of each run so far."""

    def apply(self, *documents, **options):
        text = "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in documents)
        return self.kubectl("apply", "-f", "-", input=text, **options)

    def wait_for_kind(self, kind):
        eventually(
            lambda: f'"{kind}"' in self.kubectl("get", "--raw", f"/apis/{api_version_of(kind)}", status=None).stdout
        )

    def enable(self, tenant):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tenant, "labels": labels}}
        self.apply(namespace, self.berm("operator", "manifests", f"-tenant={tenant}").stdout)

    def credentials(self, namespace, account):
        """The environment of a process that acts as this service account."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"] = [
            {"name": "admin", "user": {"token": self.cluster.request("POST", path, {})[1]["status"]["token"]}}
        ]
        file = self.folder / f"kubeconfig-{os.urandom(8).hex()}"
        file.write_text(json.dumps(config))
        return {"KUBECONFIG": str(file)}

    def start_replica(self, *more):
        """With the Deployment's own command. Gives the process and its log."""
        deployment = self.cluster.request("GET", f"/apis/apps/v1/namespaces/{HOME}/deployments/berm-operator")[1]
        pod = deployment["spec"]["template"]["spec"]
        log = self.folder / f"operator-{len(self.replicas)}.log"
        self.replicas.append(self._start(HOME, pod, log, "-listen=127.0.0.1:0", *more))
        return self.replicas[-1], log

    def run_pods(self):
        path = "/api/v1/pods?labelSelector=berm.dev/run-of&fieldSelector=status.phase%3DPending"
        for pod in self.cluster.request("GET", path)[1].get("items", ()):
            metadata = pod["metadata"]
            key = (metadata["namespace"], metadata["name"])
            if key not in self.pods and self._set_phase(key, "Running"):
                self.pods[key] = self._start(key[0], pod["spec"], self.folder / f"{key[0]}-{key[1]}.log")
                self.started.append(tuple(pod["spec"]["containers"][0]["command"][-3:-1]))
        for key, process in list(self.pods.items()):
            if process.poll() is not None and self._set_phase(key, "Failed" if process.returncode else "Succeeded"):
                del self.pods[key]

    def logs(self):
        return "".join(f"== {path.name}\n{path.read_text()}" for path in sorted(self.folder.glob("*.log")))

    def _start(self, namespace, pod, log, *more):
        program, *arguments = pod["containers"][0]["command"]
        assert program == "berm"
        env = self.credentials(namespace, pod["serviceAccountName"]) | {"TMPDIR": str(self.folder)}
        with log.open("w") as output:
            return self.berm.start(*arguments, *more, env=env, stdout=output, stderr=output)

    def _set_phase(self, key, phase):
        """False if it has to be tried again."""
        path = "/api/v1/namespaces/{}/pods/{}".format(*key)
        status, pod = self.cluster.request("GET", path)
        if status == 404:
            return phase != "Running"
        pod["status"]["phase"] = phase
        return self.cluster.request("PUT", f"{path}/status", pod)[0] == 200


@contextlib.contextmanager
def install_operator(lab, cluster):
    """Needs `run_controllers`. No replica is running yet."""
    installation, stopped = Installation(lab, cluster), threading.Event()
    installation.apply(installation.berm("operator", "manifests", f"-image={IMAGE}").stdout)
    installation.wait_for_kind("Stack")

    def run():
        while not stopped.wait(0.1):
            with contextlib.suppress(OSError, http.client.HTTPException):
                installation.run_pods()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield installation
    finally:
        stopped.set()
        thread.join()
        for replica in installation.replicas:
            replica.send_signal(signal.SIGTERM)
            replica.wait()
        for process in installation.pods.values():
            kill_group(process)
