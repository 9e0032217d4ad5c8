"""Stands in for the scheduler and the kubelet: it runs nothing, and sets each pod's status by its images.

| An image whose name has | Its pod |
|---|---|
| `missing` | waits for ever in ImagePullBackOff, with an event |
| `crash` | crashes in a loop, or fails if it is not to be restarted |
| `berm-here` | is left to `tests.lab.operator`, which runs its command |
| anything else | is ready, or succeeds if it is not to be restarted for ever |
"""

import contextlib
import http.client
import threading

POLL_SECONDS = 0.15


@contextlib.contextmanager
def run_kubelet(cluster):
    stopped = threading.Event()

    def run():
        while not stopped.wait(POLL_SECONDS):
            with contextlib.suppress(OSError, http.client.HTTPException):
                pending = cluster.request("GET", "/api/v1/pods?fieldSelector=status.phase%3DPending")[1]
                for pod in pending.get("items", ()):
                    is_mine = "berm-here" not in pod["spec"]["containers"][0]["image"]
                    if is_mine and not pod["status"].get("containerStatuses"):
                        _start(cluster, pod)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _start(cluster, pod):
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    finite = pod["spec"]["restartPolicy"] != "Always"
    statuses = [_container(container, finite) for container in pod["spec"]["containers"]]
    states = [status["state"] for status in statuses]
    if any(state.get("waiting", {}).get("reason") == "ImagePullBackOff" for state in states):
        phase = "Pending"
        event = {
            "metadata": {"generateName": name},
            "involvedObject": {"kind": "Pod", "name": name, "namespace": namespace, "uid": pod["metadata"]["uid"]},
            "type": "Warning",
            "reason": "Failed",
            "message": "Failed to pull image: not found",
        }
        cluster.request("POST", f"/api/v1/namespaces/{namespace}/events", event)
    elif finite:
        phase = "Failed" if any(state["terminated"]["exitCode"] for state in states) else "Succeeded"
    else:
        phase = "Running"
    ready = all(status["ready"] for status in statuses)
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": "2020-01-01T00:00:00Z"}
    pod["status"] |= {"phase": phase, "conditions": [condition], "containerStatuses": statuses}
    cluster.request("PUT", f"/api/v1/namespaces/{namespace}/pods/{name}/status", pod)


def _container(container, finite):
    image = container["image"]
    if "missing" in image:
        state = {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}}
    elif finite:
        state = {"terminated": {"exitCode": int("crash" in image), "reason": "Error" if "crash" in image else ""}}
    elif "crash" in image:
        state = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}}
    else:
        state = {"running": {}}
    return {"name": container["name"], "image": image, "ready": "running" in state, "restartCount": 0, "state": state}
