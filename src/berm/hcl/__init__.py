"""HCL syntax, native and JSON, with no knowledge of Terraform."""
