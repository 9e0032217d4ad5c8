"""The Kubernetes operator. It only schedules Jobs; each is one round of `berm.reconcile` under a tenant's account."""
