"""State in Kubernetes Secrets, locked with a Lease."""

from berm.store.backends.kubernetes.backend import connect

__all__ = ["connect"]
