"""Small manifests."""

import json


def documents(*manifests):
    return "\n---\n".join(json.dumps(each, indent=1) for each in manifests)


def manifest(api_version, kind, name, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def config_map(name, **data):
    return manifest("v1", "ConfigMap", name, data=data)


def secret(name, **texts):
    return manifest("v1", "Secret", name, stringData=texts)


def deployment(image="web:1", label="web", container=None, **spec):
    containers = [{"name": "web", "image": image, **(container or {})}]
    template = {"metadata": {"labels": {"app": label}}, "spec": {"containers": containers}}
    spec |= {"selector": {"matchLabels": {"app": label}}, "template": template}
    return manifest("apps/v1", "Deployment", "web", spec=spec)


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, spec=spec)


def definition(group, **fields):
    spec = {"type": "object", "properties": {name: {"type": of} for name, of in fields.items()}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    described = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=described)


def container_of(live):
    return live["spec"]["template"]["spec"]["containers"][0]
