"""Berm: infrastructure as code that plans against live state and rolls back.

The public names are imported on first use, because the command line starts providers before it loads any of them.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from berm.diagnostics import BermError, Diagnostic
    from berm.model.address_parsing import parse_address, parse_target
    from berm.model.plans import Change, Plan, PlanOptions
    from berm.model.runs import Applied
    from berm.model.state import State
    from berm.values.json_codec import to_python
    from berm.workspace.options import InitOptions, Interface, Options
    from berm.workspace.workspace import Workspace

__all__ = [
    "Applied",
    "BermError",
    "Change",
    "Diagnostic",
    "InitOptions",
    "Interface",
    "Options",
    "Plan",
    "PlanOptions",
    "State",
    "Workspace",
    "parse_address",
    "parse_target",
    "to_python",
]

_HOMES = {
    "diagnostics": ("BermError", "Diagnostic"),
    "model.address_parsing": ("parse_address", "parse_target"),
    "model.plans": ("Change", "Plan", "PlanOptions"),
    "model.runs": ("Applied",),
    "model.state": ("State",),
    "values.json_codec": ("to_python",),
    "workspace.options": ("InitOptions", "Interface", "Options"),
    "workspace.workspace": ("Workspace",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"berm.{module}"), name)
    raise AttributeError(f"module 'berm' has no attribute {name!r}")
