"""Infrastructure written in Python. A `Stack` becomes flat HCL, which Berm reads like any other module."""

from berm.authoring.expressions import Block, Ref, StackError, fn
from berm.authoring.stack import Construct, Declaration, Module, Provider, Resource, Scope, Stack

__all__ = [
    "Block",
    "Construct",
    "Declaration",
    "Module",
    "Provider",
    "Ref",
    "Resource",
    "Scope",
    "Stack",
    "StackError",
    "fn",
]
