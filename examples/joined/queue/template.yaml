Parameters:
  Release:
    Type: String

Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: joined-jobs
  Current:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /joined/release
      Type: String
      Value: !Ref Release

Outputs:
  Arn:
    Value: !GetAtt Jobs.Arn
