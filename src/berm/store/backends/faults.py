"""The failures that all remote backends share, worded once."""

from __future__ import annotations

from berm.diagnostics import BermError, Diagnostic, error
from berm.store.backends.protocol import SideDenied


class Conflict(Exception):
    """A conditional request found another version than the one it named."""


def failed(verb: str, place: str, reason: str, denied: bool = False) -> BermError:
    """`denied` is for a missing permission only, never for credentials that are wrong or have expired."""
    detail = f"Cannot {verb} {place}: {' '.join(reason.split()).rstrip('.')}."
    return (
        SideDenied(Diagnostic("Backend access denied", detail)) if denied else error("Backend request failed", detail)
    )


def misconfigured(detail: str) -> BermError:
    return error("Invalid backend configuration", detail)
