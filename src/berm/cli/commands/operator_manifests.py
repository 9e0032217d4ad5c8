"""Prints the manifests that install the operator (-image), and those that let a namespace use it (-tenant)."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import OPERATOR_IMAGE, OPERATOR_NAMESPACE
from berm.diagnostics import error
from berm.operator.manifests import as_yaml, installation, tenancy

OPERANDS = ""
FLAGS = (OPERATOR_IMAGE, OPERATOR_NAMESPACE, Flag("-tenant=NAME", "A namespace that may have Stacks.", repeats=True))


def run(call: Call) -> int:
    image, namespace, tenants = call.flags["image"], call.flags["namespace"], call.flags["tenant"]
    if not image and not tenants:
        raise error("Nothing to print", "Pass -image to install the operator, -tenant to enable a namespace, or both.")
    if not namespace or "" in tenants or namespace in tenants:
        raise error("Invalid namespace", "The operator and each tenant need a namespace of their own.")
    documents = installation(namespace, image) if image else []
    call.terminal.write(as_yaml([*documents, *(each for tenant in tenants for each in tenancy(tenant, namespace))]))
    return 0
