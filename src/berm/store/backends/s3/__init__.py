"""State in an S3 bucket, locked with an object beside it, a DynamoDB item, or both."""

from berm.store.backends.s3.backend import connect

__all__ = ["connect"]
