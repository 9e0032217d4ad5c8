"""CloudFormation templates, SAM applications and CDK apps, as modules of `cloudformation_stack` resources."""
