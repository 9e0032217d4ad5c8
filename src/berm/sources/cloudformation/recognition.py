"""Finds the template among a directory's files. Directories of other formats pay for no more than this."""

from __future__ import annotations

import posixpath
import re

from berm.diagnostics import BermError, error
from berm.model.declarations import Module
from berm.sources.table import Site

PATTERNS = ("*.yaml", "*.yml", "*.json", "*.template")
_USUAL = ("template.yaml", "template.yml", "template.json")
_YAML = r"""(?m)^["']?(AWSTemplateFormatVersion["']?\s*:|Resources["']?\s*:[ \t]*([#{&].*)?\r?$)"""
_JSON = r'\bAWSTemplateFormatVersion"?\s*:|\A(?>[\s\S]*?\bResources"?\s*:\s*\{)[\s\S]*?\bType"?\s*:\s*"?\w+::'
"""The quotes are optional, for YAML in flow style."""


def find_template(site: Site) -> str | None:
    """Files are only looked at here, so that those with parameters stay out of a saved plan."""
    texts = {name: text for name in site.matching(*PATTERNS) if _is_template(text := _text(site, name))}
    if site.is_root and (chosen := site.host.selections.get("template")) and texts:
        site.read(next(iter(texts)))  # A saved plan is recognised by it.
        return posixpath.normpath(chosen)
    usual = [name for name in texts if posixpath.basename(name) in _USUAL]
    outermost = [name for name in texts if not any(_nests(texts[other], name) for other in texts if other != name)]
    found = usual or outermost or list(texts)
    if len(found) > 1:
        advice = "Choose one with -template=FILE." if site.is_root else "Give the module one of them as its source."
        raise error("Several CloudFormation templates", f"{site.directory} holds {', '.join(found)}. {advice}")
    return found[0] if found else None


def _text(site: Site, name: str) -> str:
    try:
        return site.files.read(name).text
    except BermError:
        if posixpath.basename(name) in _USUAL or name == site.path:
            raise
        return ""


def _is_template(text: str) -> bool:
    if "Resources" not in text and "AWSTemplateFormatVersion" not in text:
        return False
    if text.lstrip().startswith("{"):
        return bool(re.search(_JSON, text)) and '"apiVersion"' not in text[:200]
    return bool(re.search(_YAML, text))


def _nests(text: str, name: str) -> bool:
    return bool(
        re.search(rf"""(TemplateURL|Location)["']?\s*:\s*["']?(\./)?{re.escape(posixpath.basename(name))}""", text)
    )


def load(site: Site) -> Module | None:
    if not (name := find_template(site)):
        return None
    from berm.sources.cloudformation.module import template_module

    return template_module(site, name)
