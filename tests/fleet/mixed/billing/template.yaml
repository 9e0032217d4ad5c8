AWSTemplateFormatVersion: "2010-09-09"
Parameters:
  Stage: {Type: String, Default: prod}
Resources:
  Key:
    Type: AWS::KMS::Key
    DeletionPolicy: Retain

  Invoices:  # née "Factures"
    Type: AWS::S3::Bucket
    Properties:
      BucketName: !Sub "invoices-${Stage}"
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt Key.Arn}

  Listener:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties:
      Protocol: HTTPS
      SslPolicy: 'ELBSecurityPolicy-2016-08'  # audited yearly
