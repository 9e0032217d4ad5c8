"""Finds a built-in function by name. A module is imported only when one of its functions is first needed."""

from __future__ import annotations

from importlib import import_module

from berm.lang.functions.signature import Function

_CONTENTS = {
    "conversions": "ephemeralasnull issensitive nonsensitive sensitive tobool tolist tomap tonumber toset tostring",
    "crypto": "base64sha256 base64sha512 bcrypt filebase64sha256 filebase64sha512 filemd5 filesha1 filesha256 "
    "filesha512 md5 rsadecrypt sha1 sha256 sha512 uuid uuidv5",
    "dates": "formatdate plantimestamp timeadd timecmp timestamp",
    "encodings": "base64decode base64encode base64gunzip base64gzip csvdecode jsondecode jsonencode textdecodebase64 "
    "textencodebase64 urldecode urlencode",
    "files": "abspath basename dirname file filebase64 fileexists fileset pathexpand templatefile templatestring",
    "formatting": "format formatlist",
    "mappings": "keys lookup merge transpose values zipmap",
    "networks": "cidrcontains cidrhost cidrnetmask cidrsubnet cidrsubnets",
    "numeric": "abs ceil floor log max min parseint pow range signum sum",
    "patterns": "regex regexall replace",
    "searches": "alltrue anytrue coalesce coalescelist contains element index length matchkeys one",
    "sequences": "chunklist compact concat distinct flatten reverse slice sort",
    "set_algebra": "setintersection setproduct setsubtract setunion",
    "strings": "chomp endswith indent join lower split startswith strcontains strrev substr title trim trimprefix "
    "trimspace trimsuffix upper",
    "yaml_decoding": "yamldecode",
    "yaml_encoding": "yamlencode",
}
_MODULES = {name: module for module, contents in _CONTENTS.items() for name in contents.split()}


def find(name: str) -> Function | None:
    name = name.removeprefix("core::")
    module = _MODULES.get(name)
    return import_module(f"berm.lang.functions.{module}").FUNCTIONS[name] if module else None


def names() -> list[str]:
    return sorted(_MODULES)
