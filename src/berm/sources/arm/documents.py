"""Reads JSON as Azure does: with comments, trailing commas, line breaks in strings, and keys in any case."""

from __future__ import annotations

import json
import re
from typing import Any

from berm.aws.documents import span_at
from berm.diagnostics import SourceFile, error

MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 200
_STRING = r'"(?:[^"\\]|\\.)*+"'


def strict_text(source: SourceFile) -> str:
    """Comments and trailing commas become spaces, so that every offset stays."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0].startswith('"') else re.sub(r"[^\n]", " ", found[0])

    text = re.sub(rf"(?s){_STRING}?|//[^\n]*|/\*.*?(?:\*/|\Z)", blank, source.text)
    return re.sub(rf"(?s){_STRING}?|,(?=\s*+[}}\]])", blank, text)


def read_json(source: SourceFile, *, may_hold_secrets: bool = False) -> Any:
    if len(source.text) > MAX_CHARACTERS:
        raise error("File too large", f"{source.name} has over {MAX_CHARACTERS:,} characters.")
    try:
        data = json.loads(strict_text(source).replace("\r\n", "\n"), strict=False)
        json.dumps(data, allow_nan=False)
    except json.JSONDecodeError as cause:
        span = span_at(source, cause.lineno - 1, cause.colno - 1)
        if may_hold_secrets:
            raise error("Invalid JSON", f"{span}: {cause.msg}.") from None
        raise error("Invalid JSON", f"{cause.msg}.", span) from None
    except (ValueError, RecursionError):
        raise error("Invalid JSON", f"{source.name} is nested too deeply, or has NaN or an infinite number.") from None
    level = [data]
    for _ in range(MAX_DEPTH):
        level = [item for each in level for item in items_of(each)]
    if level:
        raise error("Invalid JSON", f"{source.name} is nested more than {MAX_DEPTH} deep.")
    return data


def items_of(node: Any) -> Any:
    return node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def field(holder: Any, name: str, default: Any = None) -> Any:
    pairs = holder.items() if isinstance(holder, dict) else ()
    return next((value for key, value in pairs if key.lower() == name.lower()), default)


def mapping(holder: Any, name: str) -> dict[str, Any]:
    return found if isinstance(found := field(holder, name), dict) else {}


def declared_resources(holder: Any) -> list[tuple[str | int, Any]]:
    """By index, or by symbolic name."""
    found = field(holder, "resources")
    return list(found.items() if isinstance(found, dict) else enumerate(items_of(found)))


def inline_template(resource: Any) -> dict[str, Any]:
    return mapping(field(resource, "properties"), "template")
