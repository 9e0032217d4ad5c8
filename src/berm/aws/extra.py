"""The libraries for CloudFormation are optional, and a missing one is named with the extra that brings it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from berm.diagnostics import error


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise error("Missing extra", "CloudFormation needs: pip install 'berm[cloudformation]'") from None
