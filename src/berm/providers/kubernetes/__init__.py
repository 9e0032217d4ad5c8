"""The built-in Kubernetes provider, `terraform.io/builtin/k8s`."""
