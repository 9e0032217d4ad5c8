"""What the CloudFormation source and provider both need: the template language, packaging, and the account."""
