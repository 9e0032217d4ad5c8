from aws_cdk import Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

PREFIX = "acme"


class Media(Stack):
    def __init__(self, scope, name):
        self.key = kms.Key(self, "MediaKey")
        s3.Bucket(self, "Media", bucket_name=f"{PREFIX}-media", encryption_key=self.key)


raise SystemExit("A search must not run this.")
