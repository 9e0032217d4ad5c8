"""A node whose only ability is exec, reached through the real API server. Every `cat` prints from `files`."""

import contextlib
import json
import threading
from urllib.parse import parse_qs, urlsplit

from websockets.sync.server import serve

from tests.lab.certificates import Authority
from tests.lab.kubelet import POLL_SECONDS
from tests.lab.servers import LOOPBACK

NODE = "pod-exec"


@contextlib.contextmanager
def run_exec_node(cluster, folder, files):
    """Pods that have a container named `waiter` are bound to it."""

    def answer(channels):
        path = parse_qs(urlsplit(channels.request.path).query)["command"][-1]
        channels.send(b"\1" + files.get(path, b""))
        channels.send(b"\3" + json.dumps({"status": "Success" if path in files else "Failure"}).encode())

    def bind():
        while not stopped.wait(POLL_SECONDS):
            for pod in cluster.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName%3D")[1]["items"]:
                if pod["spec"]["containers"][0]["name"] == "waiter":
                    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                    binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": NODE}}
                    cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/binding", binding)

    stopped = threading.Event()
    tls = Authority(folder).server_context()
    with serve(answer, LOOPBACK, 0, ssl=tls, subprotocols=["v4.channel.k8s.io"]) as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}},
        }
        cluster.request("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        binder = threading.Thread(target=bind, daemon=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        binder.start()
        try:
            yield
        finally:
            stopped.set()
            binder.join()
            cluster.request("DELETE", f"/api/v1/nodes/{NODE}")
