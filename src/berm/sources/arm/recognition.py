"""Finds the Bicep file or ARM template among a directory's files. Other formats pay for no more than this."""

from __future__ import annotations

import posixpath
import re

from berm.diagnostics import BermError, error
from berm.model.declarations import Module
from berm.sources.table import Site

_USUAL = ("main.bicep", "azuredeploy.bicep", "main.json", "azuredeploy.json", "mainTemplate.json")
_SCHEMA = r'(?i)"\$schema"\s*:\s*"[^"]*deploymentTemplate\.json'


def load(site: Site) -> Module | None:
    if not (name := _find(site)):
        return None
    from berm.sources.arm.module import template_module

    return template_module(site, name)


def _find(site: Site) -> str | None:
    """A Bicep file comes before JSON, which is likely to be built from it."""
    found = site.matching("*.bicep") or [n for n in site.matching("*.json") if re.search(_SCHEMA, _text(site, n))]
    if found and site.is_root and (chosen := site.host.selections.get("template")):
        site.read(found[0])  # A saved plan is recognised by it.
        return posixpath.normpath(chosen)
    usual = [name for name in found if posixpath.basename(name) in _USUAL]
    texts = {name: _text(site, name) for name in found}
    outermost = [n for n in found if not any(re.search(_mention(n), texts[other]) for other in found if other != n)]
    found = usual or outermost or found
    if len(found) > 1:
        advice = "Choose one with -template=FILE." if site.is_root else "Give the module one of them as its source."
        raise error("Several Azure templates", f"{site.directory} holds {', '.join(found)}. {advice}")
    return found[0] if found else None


def _mention(name: str) -> str:
    return rf"'(\./)?{re.escape(posixpath.basename(name))}'"


def _text(site: Site, name: str) -> str:
    """Only looked at, so that parameter files stay out of a saved plan."""
    try:
        return site.files.read(name).text
    except BermError:
        if posixpath.basename(name) in _USUAL:
            raise
        return ""
