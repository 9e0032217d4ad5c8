"""Paths, files and templates."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader

from berm.diagnostics import SourceFile
from berm.hcl.quoting import is_identifier
from berm.lang.functions.encodings import to_base64
from berm.lang.functions.globbing import matching_files
from berm.lang.functions.signature import ArgumentError, Catalogue, Host, takes
from berm.lang.regular_files import open_regular
from berm.values.core import Value, type_of
from berm.values.limits import check_length
from berm.values.sets import make_set
from berm.values.types import BOOL, DYNAMIC, STRING, set_of

FUNCTIONS = Catalogue()


def _clean(path: str) -> str:
    return posixpath.normpath(path).replace("//", "/")


@FUNCTIONS.define(STRING, hosted=True, path=STRING)
def abspath(host: Host, path: str) -> str:
    return _clean(os.path.abspath(os.path.join(host.directory, path)).replace(os.sep, "/"))


@FUNCTIONS.define(STRING, path=STRING)
def basename(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path[:1] or "."


@FUNCTIONS.define(STRING, path=STRING)
def dirname(path: str) -> str:
    return _clean(path[: path.rfind("/") + 1])


@FUNCTIONS.define(STRING, path=STRING)
def pathexpand(path: str) -> str:
    if not path.startswith("~"):
        return path
    if path[1:2] not in ("", "/", "\\"):
        raise ArgumentError(0, "another user's home directory cannot be expanded")
    return _clean(f"{os.path.expanduser('~')}/{path[1:]}")


def _located(host: Host, path: str) -> str:
    if "\0" in path:
        raise ArgumentError(0, "a path cannot contain a null character")
    return os.path.join(host.directory, _clean(pathexpand(path)))


@contextmanager
def opened(host: Host, path: str) -> Iterator[BufferedReader]:
    try:
        with open_regular(_located(host, path)) as stream:
            yield stream
    except FileNotFoundError:
        advice = "only files that exist before the run starts can be read; for others, use a resource's attribute"
        raise ArgumentError(0, f'no file exists at "{path}"; {advice}') from None
    except OSError as cause:
        raise ArgumentError(0, f'cannot read "{path}": {cause.strerror}') from None


def _read(host: Host, path: str) -> bytes:
    with opened(host, path) as stream:
        check_length(os.fstat(stream.fileno()).st_size)
        return stream.read()


@FUNCTIONS.define(STRING, hosted=True, path=STRING)
def file(host: Host, path: str) -> str:
    """The text is data, which often goes into a hash or an attribute, so even a byte order mark stays."""
    try:
        return _read(host, path).decode()
    except UnicodeDecodeError:
        raise ArgumentError(0, f'"{path}" is not valid UTF-8; use filebase64 or a hash such as filesha256') from None


@FUNCTIONS.define(STRING, hosted=True, path=STRING)
def filebase64(host: Host, path: str) -> str:
    return to_base64(_read(host, path))


@FUNCTIONS.define(BOOL, hosted=True, path=STRING)
def fileexists(host: Host, path: str) -> bool:
    located = _located(host, path)
    try:
        os.stat(located)
    except FileNotFoundError:
        return False
    except OSError as cause:
        raise ArgumentError(0, f'cannot examine "{path}": {cause.strerror}') from None
    if not os.path.isfile(located):
        raise ArgumentError(0, f'"{path}" is {"a directory, " if os.path.isdir(located) else ""}not a regular file')
    return True


@FUNCTIONS.define(set_of(STRING), hosted=True, path=STRING, pattern=STRING)
def fileset(host: Host, path: str, pattern: str) -> Value:
    return make_set(matching_files(os.path.join(host.directory, path), pattern), STRING)


def _rendered(host: Host, template: SourceFile, variables: Value) -> Value:
    if not isinstance(variables, dict):
        raise ArgumentError(1, f"a map or object is required, but have {type_of(variables).friendly_name}")
    for name in variables:
        if not is_identifier(name):
            raise ArgumentError(1, f'"{name}" is not a valid name for a template variable')
    return host.render(template, variables)


@FUNCTIONS.define(DYNAMIC, hosted=True, nullable=True, path=STRING, vars=takes())
def templatefile(host: Host, path: str, variables: Value) -> Value:
    return _rendered(host, SourceFile.decode(path, _read(host, path)), variables)


@FUNCTIONS.define(DYNAMIC, hosted=True, nullable=True, data=STRING, vars=takes())
def templatestring(host: Host, template: str, variables: Value) -> Value:
    return _rendered(host, SourceFile("<templatestring>", template), variables)
