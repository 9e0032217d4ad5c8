"""State in a Google Cloud Storage bucket, locked with an object beside it."""

from berm.store.backends.gcs.backend import connect

__all__ = ["connect"]
