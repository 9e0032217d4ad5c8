"""Tells of the exception that ended a command: a mistake of the user's in full, a bug of Berm's without any value."""

from __future__ import annotations

import os
import sys
from traceback import walk_tb

from berm.cli.call import Call
from berm.diagnostics import BermError, error
from berm.version import VERSION

_FRAMES = 25
_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def report_failure(call: Call, failure: BaseException) -> bool:
    """False if it was a bug."""
    if isinstance(failure, FileNotFoundError) and _directory_is_gone():
        failure = error("No working directory", "The current directory has been removed. Change to another one.")
    if isinstance(failure, RecursionError):
        detail = "A value is nested thousands of levels deep, as when each of many locals wraps another. Flatten it."
        failure = error("Nesting too deep", detail)
    if isinstance(failure, MemoryError):
        failure = error("Out of memory", "Any change that was made is in the state or its journal.")
    if isinstance(failure, UnicodeEncodeError) and failure.reason == "surrogates not allowed":
        failure = error("Invalid character encoding", "A file's name or an environment variable is not valid UTF-8.")
    if not isinstance(failure, BermError):
        call.terminal.write_error(crash_report(failure))
        return False
    try:
        call.view.diagnostics(failure.diagnostics)
    except (BermError, UnicodeError):  # The output is what failed, or JSON cannot hold the text.
        call.terminal.write_error(f"\nError: {failure}\n")
    return True


def _directory_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


def crash_report(failure: BaseException) -> str:
    """An exception's message may quote a secret, so only its type and frames are shown."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    frames = [
        f"  {frame.f_code.co_filename.removeprefix(_PACKAGES)}:{line} in {frame.f_code.co_name}\n"
        for frame, line in walk_tb(failure.__traceback__)
    ]
    return (
        f"\nBerm crashed. This is a bug in Berm {VERSION} (Python {sys.version.split()[0]}): please report it with "
        f"the lines below.\nAny change that was made is in the state or its journal.\n\n"
        f"{type(failure).__qualname__}\n{''.join(frames[-_FRAMES:])}"
    )
