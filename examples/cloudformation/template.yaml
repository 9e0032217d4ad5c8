AWSTemplateFormatVersion: "2010-09-09"
Description: A bucket for uploads, and a queue of work on them

Parameters:
  Prefix:
    Type: String
    AllowedPattern: "[a-z][a-z0-9-]*"
  Timeout:
    Type: Number
    Default: 30
    MaxValue: 43200

Resources:
  Uploads:
    Type: AWS::S3::Bucket
    Properties:
      BucketName: !Sub ${Prefix}-uploads
      VersioningConfiguration:
        Status: Enabled
  Work:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${Prefix}-work
      VisibilityTimeout: !Ref Timeout

Outputs:
  Bucket:
    Value: !Ref Uploads
  QueueArn:
    Value: !GetAtt Work.Arn
