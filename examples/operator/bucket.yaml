# A versioned bucket with a tag. Its kinds come from: berm operator crds aws_s3_bucket aws_s3_bucket_versioning
apiVersion: resources.berm.dev/v1alpha1
kind: AwsS3Bucket
metadata:
  name: logs
spec:
  forProvider:
    bucket: logs
    tags:
      team: web
---
apiVersion: resources.berm.dev/v1alpha1
kind: AwsS3BucketVersioning
metadata:
  name: logs
spec:
  forProvider:
    versioning_configuration:
      - status: Enabled
  valuesFrom:
    - to: bucket
      objectRef: {kind: AwsS3Bucket, name: logs, output: id}
