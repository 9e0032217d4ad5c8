"""Reaching a Kubernetes API server, for the provider, the state backend and the operator alike."""
