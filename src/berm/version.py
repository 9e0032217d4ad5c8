"""Berm's own version, and the versions of the peers' language that it implements."""

VERSION = "0.1.0"

# A `required_version` constraint is met if either peer's version meets it.
TERRAFORM_VERSION = "1.15.5"
OPENTOFU_VERSION = "1.11.5"
