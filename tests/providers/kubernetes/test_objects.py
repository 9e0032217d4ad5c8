"""Which objects are pets."""

import pytest

from berm.providers.kubernetes.objects import holds_data


@pytest.mark.parametrize(
    ("api_version", "kind", "mark", "is_pet"),
    [
        ("v1", "ConfigMap", None, False),
        ("v1", "ConfigMap", "true", True),
        ("v1", "PersistentVolumeClaim", None, True),
        ("minio.min.io/v2", "Tenant", None, True),
        ("minio.min.io/v2", "Tenant", "false", False),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", None, True),
        ("monitoring.coreos.com/v1", "Prometheus", None, True),
        ("monitoring.coreos.com/v1", "ServiceMonitor", None, False),
        ("cert-manager.io/v1", "Certificate", None, False),
        ("gateway.networking.k8s.io/v1", "HTTPRoute", None, False),
    ],
)
def test_pets(api_version, kind, mark, is_pet):
    metadata = {"annotations": {"berm.dev/pet": mark}} if mark else {}
    assert holds_data({"apiVersion": api_version, "kind": kind, "metadata": metadata}) is is_pet
