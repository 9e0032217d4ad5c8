AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31

Parameters:
  Greeting:
    Type: String
    Default: hello

Resources:
  Greeter:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: src
      Handler: greeter.handle
      Runtime: python3.14
      Environment:
        Variables:
          GREETING: !Ref Greeting

Outputs:
  Function:
    Value: !Ref Greeter
