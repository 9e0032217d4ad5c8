import aws_cdk as cdk
from aws_cdk import aws_s3 as s3

app = cdk.App()
stack = cdk.Stack(app, "Storage")
bucket = s3.Bucket(stack, "Data", versioned=True, removal_policy=cdk.RemovalPolicy.DESTROY)
cdk.Tags.of(bucket).add("team", app.node.get_context("team"))
cdk.CfnOutput(stack, "Bucket", value=bucket.bucket_name)
app.synth()
