"""A network, a bucket and a user who may read it. `berm init` and `berm apply` run it; `berm synth` shows its HCL."""

from berm.authoring import Construct, Provider, Resource, Stack, fn
from berm.authoring.aws import Network, PrivateBucket


class Reader(Construct):
    def __init__(self, scope, name, bucket):
        super().__init__(scope, name)
        self.user = Resource(self, "aws_iam_user", "user", name=name, tags={})
        statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"{bucket.arn}/*"}
        policy = fn.jsonencode({"Version": "2012-10-17", "Statement": [statement]})
        Resource(self, "aws_iam_user_policy", "read", user=self.user.name, name="read", policy=policy)


stack = Stack()
Provider(stack, "aws", region="us-east-1")
stack.tag(Team="data")
stage = stack.variable("stage", default="dev")

network = Network(stack, "main", zones=["us-east-1a"])
reports = PrivateBucket(stack, "reports", bucket=f"reports-{stage}")
Reader(stack, "analyst", reports.bucket)

stack.output("subnets", [subnet.id for subnet in network.private_subnets])
