"""The characters that a reader sees, which is what `length`, `substr` and `format` count."""

from __future__ import annotations

from collections.abc import Sequence


def graphemes(text: str) -> Sequence[str]:
    if text.isascii() and "\r\n" not in text:
        return text
    import regex

    return regex.findall(r"\X", text)
