"""Azure wraps an error in several that say nothing. This finds the innermost, and the resource that each blames."""

from __future__ import annotations

import json
import re
from typing import Any

from berm.diagnostics import Diagnostic
from berm.providers.arm.resource_ids import part_name


def explained(fault: dict[str, Any], scope: str, blamed: str = "") -> list[Diagnostic]:
    message, target = str(fault.get("message", "")), str(fault.get("target") or "")
    named = re.search(r"template resource '([^']+)'", message)
    is_resource = bool(re.match(r"(?i)/(subscriptions|providers)/(?!.*microsoft.resources/deployment)", target))
    blamed = target if is_resource else blamed or (named[1] if named else "" if "/" in target else target)
    if inner := fault.get("details") or _quoted(message):
        return list(dict.fromkeys(found for each in inner for found in explained(each, scope, blamed)))
    name = part_name(blamed, scope)
    summary = f"Azure refused {name}" if name else "Azure refused the request"
    detail = f"{fault['code']}: {message}" if fault.get("code") else message
    return [Diagnostic(summary, detail, path=("parts", name) if name else ())]


def _quoted(message: str) -> list[dict[str, Any]]:
    """A resource provider's own reply often comes as the text of a message."""
    try:
        return [dict(json.loads(message)["error"])]
    except (ValueError, KeyError, TypeError):
        return []
