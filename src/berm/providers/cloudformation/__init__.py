"""The built-in provider whose one resource is a real CloudFormation stack."""
