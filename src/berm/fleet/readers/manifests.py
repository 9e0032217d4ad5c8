"""Lists Kubernetes objects as they are written, and works out which others they name."""

from __future__ import annotations

from collections.abc import Iterator

from berm.fleet.readers.trees import Document
from berm.fleet.records import SECRET, Plain, Reading, Resource, Steps, Use, leaves, loose

_ACK_GROUP = ".services.k8s.aws"
_NAMING_FIELDS = {"claimName": "PersistentVolumeClaim", "secretName": "Secret", "serviceAccountName": "ServiceAccount"}
_REFERRING_FIELDS = {
    **dict.fromkeys(("secretRef", "secretKeyRef", "imagePullSecrets", "secret"), "Secret"),
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    "service": "Service",
}
# By how the name of an ACK reference field ends, as in `kmsKeyRef`.
_ACK_TARGETS = (
    *("kms/Key", "elbv2/LoadBalancer", "elbv2/TargetGroup", "ec2/SecurityGroup", "ec2/Subnet", "ec2/VPC"),
    *("iam/Role", "iam/Policy", "s3/Bucket", "sqs/Queue", "sns/Topic"),
)
_KEEPING = {
    "services.k8s.aws/deletion-policy": "retain",
    "helm.sh/resource-policy": "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def is_manifest(data: dict[str, Plain]) -> bool:
    return "apiVersion" in data and type(data.get("kind")) is str


def type_of(manifest: dict[str, Plain]) -> str:
    group = manifest["apiVersion"].rpartition("/")[0] if type(manifest["apiVersion"]) is str else ""
    return f"{group}/{manifest['kind']}" if group else manifest["kind"]


def read_manifest(document: Document, reading: Reading, note: str = "", at: Steps = ()) -> None:
    """`note` says in what way the file is less than the whole object."""
    data = document.at(*at)
    if data["kind"].endswith("List") and type(data.get("items")) is list:
        for index, item in enumerate(data["items"]):
            if type(item) is dict and is_manifest(item):
                read_manifest(document, reading, note, (*at, "items", index))
        return
    metadata = data["metadata"] if type(data.get("metadata")) is dict else {}
    name = metadata.get("name", metadata.get("generateName"))
    name = str(name) if type(name) in (str, int) else "?"
    annotations = metadata["annotations"] if type(metadata.get("annotations")) is dict else {}
    if data["kind"] == "Secret":
        data = data | {key: _hidden(data[key]) for key in ("data", "stringData") if key in data}
        data["metadata"] = {key: item for key, item in metadata.items() if key != "annotations"}
    reading.facts.append(document.fact("tool", "ACK" if _ACK_GROUP in type_of(data) else "Kubernetes manifests"))
    uses = []
    for path, value in leaves(data):
        if type(value) is not str:
            continue
        if path[-1] == "image" and {"containers", "initContainers"} & {*path}:
            image, _, version = value.partition("@")
            if not version and ":" in image.rpartition("/")[2]:
                image, _, version = image.rpartition(":")
            reading.facts.append(document.fact("image", image, version, *at, *path))
        names = [step for step in path if isinstance(step, str)]
        for kind in _named_types(names, document.at(*at, *path[:-1]) if names[-1] == "name" else {}):
            uses.append(Use(document.line(*at, *path), ".".join(names), f"{kind.rpartition('/')[2]}/{value}", kind))
    resource = Resource(
        format="kubernetes",
        type=type_of(data),
        name=name,
        address=f"{data['kind']}/{name}",
        file=document.file,
        line=document.line(*at),
        scope=document.file.rpartition("/")[0],
        anchor=(document.index, *at),
        note=note,
        is_partial=bool(note),
        is_protected=any(annotations.get(key) == value for key, value in _KEEPING.items()),
    )
    reading.resources.append(resource.holding([data], uses))


def _hidden(data: Plain) -> Plain:
    return dict.fromkeys(data, SECRET) if type(data) is dict else SECRET


def _named_types(path: list[str], parent: dict[str, Plain]) -> Iterator[str]:
    """The type of the object that the text at `path` names, if any."""
    if path[-1] in _NAMING_FIELDS:
        yield _NAMING_FIELDS[path[-1]]
    elif path[-1] != "name" or len(path) < 2 or path[-2] == "metadata":
        return
    elif type(parent.get("kind")) is str:
        yield parent["kind"]
    elif path[-2] in _REFERRING_FIELDS:
        yield _REFERRING_FIELDS[path[-2]]
    elif path[-2] == "from" and len(path) > 2 and path[-3].endswith(("Ref", "Refs")):
        field = path[-3].rpartition("Ref")[0]
        known = (each for each in _ACK_TARGETS if loose(field).endswith(each.partition("/")[2].lower()))
        yield next((each.replace("/", f"{_ACK_GROUP}/") for each in known), field[:1].upper() + field[1:])
