"""Runs a user's Python file, leaving nothing of it loaded, and turns its exceptions into diagnostics."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from berm.authoring.expressions import StackError
from berm.diagnostics import BermError, Diagnostic, SourceFile, Span

BINDINGS_PACKAGE = "berm_providers"


@contextmanager
def executed(source: SourceFile, root: Path) -> Iterator[dict[str, Any]]:
    """The file's global names. Its code may still be called inside the block. `source.name` is relative to `root`."""
    path = os.path.normpath(root / source.name)
    folders = list(dict.fromkeys([os.path.dirname(path), str(root)]))
    loaded, search_path, caching = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    # Cached bytecode goes by whole seconds, and would hide an edit made just after a run.
    sys.path[:0], sys.dont_write_bytecode = folders, True
    try:
        with redirect_stdout(sys.stderr):
            names: dict[str, Any] = {"__name__": "__berm__", "__file__": path}
            exec(compile(source.text, path, "exec", dont_inherit=True), names)
            yield names
    except BermError:
        raise
    except (Exception, SystemExit) as cause:
        raise _explained(cause, source, root, folders) from None
    finally:
        folders += [os.path.abspath(each) for each in sys.path if each not in search_path]
        # A namespace package works out its folders from `sys.path` and its parent, so ask before either goes.
        stale = [name for name in set(sys.modules) - loaded if _is_users(_place(sys.modules[name]), folders)]
        sys.path[:], sys.dont_write_bytecode = search_path, caching
        for name in stale:
            del sys.modules[name]


def _place(module: object) -> str:
    """A folder with no `__init__.py` has no file, and yet holds on to the modules imported from it."""
    names = getattr(module, "__dict__", {})
    place = names.get("__file__") or next(iter(names.get("__path__") or ()), "")
    return place and os.path.abspath(place)


def _is_users(file: str, folders: list[str]) -> bool:
    return any(file.startswith(folder + os.sep) for folder in folders) and "site-packages" not in file


def _explained(cause: BaseException, source: SourceFile, root: Path, folders: list[str]) -> BermError:
    from traceback import walk_tb

    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(cause.__traceback__)]
    detail = str(cause) if isinstance(cause, StackError) else f"{type(cause).__name__}: {cause}"
    if isinstance(cause, SyntaxError):
        places.append((cause.filename or "", cause.lineno or 1))
        detail = f"SyntaxError: {cause.msg}"
    if isinstance(cause, ImportError) and (cause.name or "").startswith(BINDINGS_PACKAGE):
        detail += '. Run "berm synth -bindings".'
    own = [
        (os.path.relpath(file, root), line)
        for file, line in places
        if _is_users(file, folders) and os.path.isfile(file)
    ]
    name, line = own.pop() if own else (source.name, 1)
    text = source if name == source.name else SourceFile.decode(name, (root / name).read_bytes())
    line = min(line, text.position(len(text.text))[0])
    start = text.line_start(line)
    detail += "".join(f"\n  called from {file}:{number}" for file, number in reversed(own))
    return BermError(Diagnostic(f"Error in {source.name}", detail, Span(text, start, start + len(text.line(line)))))
