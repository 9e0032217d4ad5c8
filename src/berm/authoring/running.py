"""Runs a user's Python file, leaving nothing of it loaded, and turns its exceptions into diagnostics."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from berm.authoring.expressions import StackError
from berm.authoring.guarding import guarding_imports, run_guarded
from berm.diagnostics import BermError, Diagnostic, SourceFile, Span

BINDINGS_PACKAGE = "berm_providers"
_MODULE = "__berm__"


@contextmanager
def executed(source: SourceFile, root: Path) -> Iterator[dict[str, Any]]:
    """The file's global names. Its code may still be called inside the block. `source.name` is relative to `root`."""
    path = os.path.normpath(root / source.name)
    folders = list(dict.fromkeys([os.path.dirname(path), str(root)]))
    loaded, search_path = set(sys.modules), sys.path[:]
    sys.path[:0] = folders

    def is_users(file: str) -> bool:
        added = [os.path.abspath(each) for each in sys.path if each not in search_path]
        file = os.path.abspath(file) if file else ""
        return "site-packages" not in file and any(file.startswith(each + os.sep) for each in (*folders, *added))

    # Dataclasses and pickle look a class's module up by its name.
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = path
    try:
        with redirect_stdout(sys.stderr), guarding_imports(is_users):
            run_guarded(source.text, path, module)
            yield module.__dict__
    except (BermError, KeyboardInterrupt):
        raise
    except BaseException as cause:
        raise _explained(cause, source, root, is_users) from None
    finally:
        # A namespace package works out its folders from `sys.path` and its parent, so ask before either goes.
        stale = [name for name in set(sys.modules) - loaded if is_users(_place(sys.modules[name]))]
        sys.path[:] = search_path
        for name in (*stale, _MODULE):
            sys.modules.pop(name, None)


def _place(module: object) -> str:
    """A folder with no `__init__.py` has no file, and yet holds on to the modules imported from it."""
    names = getattr(module, "__dict__", {})
    return str(names.get("__file__") or next(iter(names.get("__path__") or ()), ""))


def _explained(cause: BaseException, source: SourceFile, root: Path, is_users: Callable[[str], bool]) -> BermError:
    from traceback import format_exception_only, walk_tb

    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(cause.__traceback__)]
    detail = str(cause) if isinstance(cause, StackError) else "".join(format_exception_only(cause)).strip()
    if isinstance(cause, SystemExit):
        detail += ". The program must run to its end, without calling exit."
    if isinstance(cause, SyntaxError):
        places.append((cause.filename or "", cause.lineno or 1))
        detail = f"SyntaxError: {cause.msg}"
    if isinstance(cause, ImportError) and (cause.name or "").startswith(BINDINGS_PACKAGE):
        detail += '. Run "berm synth -bindings".'
    own = [(os.path.relpath(file, root), line) for file, line in places if is_users(file) and os.path.isfile(file)]
    name, line = own.pop() if own else (source.name, 1)
    text = source if name == source.name else SourceFile.decode(name, (root / name).read_bytes())
    line = min(line, text.position(len(text.text))[0])
    start = text.line_start(line)
    detail += "".join(f"\n  called from {file}:{number}" for file, number in reversed(own))
    return BermError(Diagnostic(f"Error in {source.name}", detail, Span(text, start, start + len(text.line(line)))))
