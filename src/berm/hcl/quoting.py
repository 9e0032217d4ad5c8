"""Writing names and strings so that the parser reads them back unchanged."""

from __future__ import annotations

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def is_identifier(text: str) -> bool:
    return not text.startswith("-") and text.replace("-", "_").isidentifier()


def quote(text: str) -> str:
    """`text` as an HCL string literal."""
    if not text.isprintable() or '"' in text or "\\" in text:
        text = "".join(map(_escape, text))
    return '"' + text.replace("${", "$${").replace("%{", "%%{") + '"'


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
