"""What installs the operator, and what lets one namespace use it.

Whoever may create a Job in a namespace may act as any account there. So the operator gets that right from each tenant's
namespace, and never for the whole cluster.
"""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
import yaml

from berm.operator.api import Document
from berm.operator.definitions import stack_definition
from berm.operator.election import LEASE
from berm.operator.jobs import CONTAINER_SECURITY, POD_SECURITY
from berm.operator.objects import GROUP, RESOURCE_GROUP, RUNNER, STATE_LABEL

OPERATOR = "berm-operator"
PORT = 9742
_STARTER = f"{OPERATOR}-jobs"
_ABANDON = f"{GROUP}/abandon"
_RBAC = "rbac.authorization.k8s.io"
_READ = ("get", "list", "watch")
_WRITE = ("create", "update", "patch", "delete")


def as_yaml(documents: Iterable[Document]) -> str:
    """Through JSON, so that shared parts are not written as anchors."""
    return yaml.safe_dump_all(msgspec.json.decode(msgspec.json.encode(list(documents))), sort_keys=False)


def installation(namespace: str, image: str) -> list[Document]:
    own_kinds = [
        _rule(GROUP, ["stacks"], *_READ, "patch"),
        _rule(GROUP, ["stacks/status"], "patch"),
        _rule(RESOURCE_GROUP, ["*"], *_READ, "patch"),
    ]
    runner = [
        _rule("", ["pods"], "get"),
        _rule("", ["secrets"], "get", "list", *_WRITE),
        _rule("coordination.k8s.io", ["leases"], "get", *_WRITE),
        _rule(GROUP, ["stacks"], "get"),
        _rule(GROUP, ["stacks/status"], "patch"),
        _rule(RESOURCE_GROUP, ["*"], "get"),
        _rule(RESOURCE_GROUP, ["*/status"], "patch"),
    ]
    election = [
        _rule("coordination.k8s.io", ["leases"], "create"),
        _rule("coordination.k8s.io", ["leases"], "get", "update") | {"resourceNames": [LEASE]},
    ]
    starting = [_rule("batch", ["jobs"], *_READ, "create", "delete"), _rule("", ["events"], "create")]
    return [
        stack_definition(),
        _object("v1", "Namespace", namespace),
        _object("v1", "ServiceAccount", OPERATOR, namespace),
        _object(f"{_RBAC}/v1", "ClusterRole", OPERATOR, rules=[*own_kinds, _rule("", ["namespaces"], *_READ)]),
        _object(f"{_RBAC}/v1", "ClusterRole", _STARTER, rules=starting),
        _object(f"{_RBAC}/v1", "ClusterRole", RUNNER, rules=runner),
        _object(f"{_RBAC}/v1", "Role", OPERATOR, namespace, rules=election),
        _binding("", "ClusterRole", OPERATOR, namespace, OPERATOR),
        _binding(namespace, "Role", OPERATOR, namespace, OPERATOR),
        *_namespace_guard(),
        _deployment(namespace, image),
    ]


def _namespace_guard() -> list[Document]:
    """Once a namespace is being deleted, no Job can start there, and its states go. So that is refused beforehand.

    Each state has a Lease, which the API server can follow without holding every Secret in memory.
    """
    name, api_version = f"{OPERATOR}-keep-states", "admissionregistration.k8s.io/v1"
    advice = (
        "' here, and what it tracks would be left behind. Delete the Stacks and cloud resources first, or annotate "
        f"the namespace with {_ABANDON}=true.'"
    )
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["namespaces"]}
    check = {
        "expression": f"oldObject.metadata.?annotations[?'{_ABANDON}'].orValue('') == 'true'",
        "messageExpression": f"'Berm keeps the state of ' + params.metadata.labels['{STATE_LABEL}'] + {advice}",
    }
    policy = {
        "failurePolicy": "Ignore",
        "paramKind": {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [check],
    }
    states = {"matchExpressions": [{"key": STATE_LABEL, "operator": "Exists"}]}
    binding = {
        "policyName": name,
        "paramRef": {"selector": states, "parameterNotFoundAction": "Allow"},
        "validationActions": ["Deny"],
    }
    return [
        _object(api_version, "ValidatingAdmissionPolicy", name, spec=policy),
        _object(api_version, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def tenancy(tenant: str, operator_namespace: str) -> list[Document]:
    return [
        _object("v1", "ServiceAccount", RUNNER, tenant),
        _binding(tenant, "ClusterRole", RUNNER, tenant, RUNNER),
        _binding(tenant, "ClusterRole", _STARTER, operator_namespace, OPERATOR),
    ]


def _object(api_version: str, kind: str, name: str, namespace: str = "", **body: object) -> Document:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _rule(group: str, resources: list[str], *verbs: str) -> Document:
    return {"apiGroups": [group], "resources": resources, "verbs": verbs}


def _binding(namespace: str, role_kind: str, role: str, account_namespace: str, account: str) -> Document:
    return _object(
        f"{_RBAC}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        role,
        namespace,
        roleRef={"apiGroup": _RBAC, "kind": role_kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": account_namespace}],
    )


def _deployment(namespace: str, image: str) -> Document:
    labels = {"app.kubernetes.io/name": OPERATOR}
    container = {
        "name": "operator",
        "image": image,
        "command": ["berm", "operator", f"-image={image}", f"-namespace={namespace}", f"-listen=0.0.0.0:{PORT}"],
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "metrics"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}},
        "resources": {"requests": {"cpu": "50m", "memory": "96Mi"}},
        "securityContext": CONTAINER_SECURITY,
    }
    pod = {"serviceAccountName": OPERATOR, "securityContext": POD_SECURITY, "containers": [container]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return _object("apps/v1", "Deployment", OPERATOR, namespace, spec=spec)
