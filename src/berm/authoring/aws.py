"""AWS constructs that say what is wanted, with safe defaults. They need no generated bindings."""

from __future__ import annotations

from collections.abc import Sequence

from berm.authoring.expressions import Block, Ref, fn
from berm.authoring.stack import Construct, Resource, Scope

_LONGEST_RETENTION_SECONDS = 14 * 24 * 3600


class PrivateBucket(Construct):
    """A versioned, encrypted bucket that can never be made public."""

    def __init__(
        self, scope: Scope, name: str, /, *, bucket: str | Ref | None = None, key_arn: str | Ref | None = None
    ) -> None:
        """With no `bucket`, AWS chooses the name. With no `key_arn`, S3's own key encrypts it."""
        super().__init__(scope, name)
        self.bucket = Resource(self, "aws_s3_bucket", "bucket", bucket=bucket, tags={})
        own = self.bucket.id
        Resource(
            self, "aws_s3_bucket_versioning", "bucket", bucket=own, versioning_configuration=Block(status="Enabled")
        )
        Resource(
            self,
            "aws_s3_bucket_public_access_block",
            "bucket",
            bucket=own,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
        )
        default = Block(sse_algorithm="AES256" if key_arn is None else "aws:kms", kms_master_key_id=key_arn)
        rule = Block(apply_server_side_encryption_by_default=default)
        Resource(self, "aws_s3_bucket_server_side_encryption_configuration", "bucket", bucket=own, rule=rule)


class WorkQueue(Construct):
    """An encrypted queue, with a dead-letter queue that keeps failed messages for as long as SQS allows."""

    def __init__(self, scope: Scope, name: str, /, *, queue_name: str | Ref | None = None, attempts: int = 5) -> None:
        super().__init__(scope, name)
        self.dead_letters = Resource(
            self,
            "aws_sqs_queue",
            "dead_letters",
            name=None if queue_name is None else f"{queue_name}-dead-letters",
            message_retention_seconds=_LONGEST_RETENTION_SECONDS,
            sqs_managed_sse_enabled=True,
            tags={},
        )
        redrive = fn.jsonencode({"deadLetterTargetArn": self.dead_letters.arn, "maxReceiveCount": attempts})
        self.queue = Resource(
            self,
            "aws_sqs_queue",
            "queue",
            name=queue_name,
            redrive_policy=redrive,
            sqs_managed_sse_enabled=True,
            tags={},
        )


class Network(Construct):
    """A VPC with a public and a private subnet in each zone. The private ones have no way out.

    A zone's subnets are numbered by its place in `zones`, so add new zones at the end.
    """

    def __init__(self, scope: Scope, name: str, /, *, zones: Sequence[str], cidr: str | Ref = "10.0.0.0/16") -> None:
        super().__init__(scope, name)
        self.vpc = Resource(self, "aws_vpc", "vpc", cidr_block=cidr, enable_dns_hostnames=True, tags={})
        gateway = Resource(self, "aws_internet_gateway", "gateway", vpc_id=self.vpc.id, tags={})
        routes = Resource(self, "aws_route_table", "public", vpc_id=self.vpc.id, tags={})
        Resource(
            self,
            "aws_route",
            "out",
            route_table_id=routes.id,
            destination_cidr_block="0.0.0.0/0",
            gateway_id=gateway.id,
        )

        def subnet(side: str, zone: str, number: int) -> Resource:
            block = fn.cidrsubnet(cidr, 4, number)
            return Resource(
                self,
                "aws_subnet",
                f"{side}_{zone}",
                vpc_id=self.vpc.id,
                availability_zone=zone,
                cidr_block=block,
                tags={},
            )

        self.public_subnets = [subnet("public", zone, 2 * place) for place, zone in enumerate(zones)]
        self.private_subnets = [subnet("private", zone, 2 * place + 1) for place, zone in enumerate(zones)]
        for zone, public in zip(zones, self.public_subnets, strict=True):
            Resource(
                self, "aws_route_table_association", f"public_{zone}", subnet_id=public.id, route_table_id=routes.id
            )
