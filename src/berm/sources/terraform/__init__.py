"""Terraform and OpenTofu configurations. `inputs` reads the values of their variables."""

from berm.sources.terraform.configuration import load_configuration, provider_requirements
from berm.sources.terraform.early import early_evaluator
from berm.sources.terraform.module import load_module

__all__ = ["early_evaluator", "load_configuration", "load_module", "provider_requirements"]
