"""Errors and warnings, as text that quotes the source and as the peers' JSON."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any

import msgspec

from berm.diagnostics import BermError, Diagnostic, SourceFile, Span
from berm.hcl.ast import Block
from berm.hcl.quoting import quote
from berm.report.styling import Palette, counted, palette, printable, printable_lines

_MAX_QUOTED_LINES = 6
_MAX_LINE_LENGTH = 160
_MAX_JSON_MARGIN = 1000
_CHUNK = 1024
_MAX_ADDRESSES = 3
_BOX_WIDTH = 78
_CREDENTIALS = (
    r'(?i)(?:passphrase|password|secret|secret_key|token)"?[ \t]*[=:][ \t]*"((?:[^"\\\n$%]|\\.|[$%](?!\{))++)(?![$%])'
    r'|://[^/:@"\s]*:([^/@"\s{]+)@'
)


def render_diagnostics(diagnostics: Iterable[Diagnostic], *, color: bool, compact_warnings: bool = False) -> str:
    """Warnings, then errors, each in the order given. As in the peers, an error turns `compact_warnings` off."""
    errors: dict[object, list[Diagnostic]] = {}
    warnings: dict[object, list[Diagnostic]] = {}
    for item in diagnostics:
        if item.severity == "error":
            errors.setdefault(_sameness(item), []).append(item)
        else:
            warnings.setdefault(item.summary if item.span else _sameness(item), []).append(item)
    colors = palette(color)
    if compact_warnings and warnings and not errors:
        return _compact(warnings.values(), colors)
    return "".join([_message(group, colors) for group in (*warnings.values(), *errors.values())])


def diagnostic_json(diagnostic: Diagnostic) -> dict[str, Any]:
    """Plain data, to be encoded as part of a larger document."""
    data: dict[str, Any] = {"severity": diagnostic.severity, "summary": diagnostic.summary, "detail": diagnostic.detail}
    if diagnostic.address:
        data["address"] = diagnostic.address
    if span := diagnostic.span:
        source = span.source
        first, last = _line_range(span)
        offset = source.line_start(first)
        code = _starred_lines(source, first, last)
        if len(code) > span.end - span.start + 2 * _MAX_JSON_MARGIN:  # As in a minified file.
            cut = max(span.start - offset - _MAX_JSON_MARGIN, 0)
            code, offset = code[cut : span.end - offset + _MAX_JSON_MARGIN], offset + cut
        data["range"] = {
            "filename": source.name,
            "start": _position(source, span.start),
            "end": _position(source, span.end),
        }
        data["snippet"] = {
            "context": _context(span),
            "code": code,
            "start_line": first,
            "highlight_start_offset": len(code[: span.start - offset].encode()),
            "highlight_end_offset": len(code[: span.end - offset].encode()),
            "values": [{"traversal": name, "statement": statement} for name, statement in diagnostic.values],
        }
    return data


def validate_json(diagnostics: Iterable[Diagnostic]) -> bytes:
    """The document that `validate -json` prints."""
    items = [diagnostic_json(item) for item in diagnostics]
    errors = sum(item["severity"] == "error" for item in items)
    document = {
        "format_version": "1.0",
        "valid": not errors,
        "error_count": errors,
        "warning_count": len(items) - errors,
        "diagnostics": items,
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _sameness(item: Diagnostic) -> object:
    return item.summary, item.detail, item.span and (item.span.source.name, item.span.start, item.span.end)


def _message(group: list[Diagnostic], colors: Palette) -> str:
    first = group[0]
    sameness = _sameness(first)
    addresses = list(dict.fromkeys(item.address for item in group if item.address and _sameness(item) == sameness))
    tint = colors.red if first.severity == "error" else colors.yellow
    headline = f"{colors.bold}{tint}{first.severity.title()}: {colors.reset}{colors.bold}{printable(first.summary)}"
    lines = [headline + colors.reset]
    if place := list(_place(first, addresses, colors)):
        lines += ["", *place]
    if first.detail:
        lines += ["", *_detail(first.detail, wrapped=bool(tint))]
    if others := len(set(map(_sameness, group))) - 1:
        lines += ["", f"(and {counted(others, 'more similar warning')} elsewhere)"]
    if not tint:
        return "\n" + "\n".join(lines) + "\n"
    boxed = "".join([f"{tint}│{colors.reset} {line}\n" for line in lines])
    return f"{tint}╷{colors.reset}\n{boxed}{tint}╵{colors.reset}\n"


def _detail(detail: str, wrapped: bool) -> Iterator[str]:
    """Only a terminal's box needs wrapping; in a log, a whole sentence can be searched for."""
    for line in printable_lines(detail.rstrip("\n")):
        if wrapped and len(line) > _BOX_WIDTH and not line[0].isspace():
            from textwrap import wrap

            yield from wrap(line, _BOX_WIDTH, break_long_words=False, break_on_hyphens=False)
        else:
            yield line


def _place(item: Diagnostic, addresses: list[str], colors: Palette) -> Iterator[str]:
    if len(addresses) > 1:
        rest = len(addresses) - _MAX_ADDRESSES
        named = ", ".join(addresses[:_MAX_ADDRESSES]) + (f" and {rest} more" if rest > 0 else "")
        yield f"  with {len(addresses)} instances: {printable(named)},"
    elif addresses:
        yield f"  with {printable(addresses[0])},"
    for module, span in item.calls:
        yield printable(f"  in {module}, called at {span},")
    if item.span and not item.span.source.text:
        yield printable(f"  in {item.span.source.name}")
    elif item.span:
        context = _context(item.span)
        if item.span.origin:
            yield printable(f"  declared at {item.span.origin},")
        yield printable(f"  on {item.span.source.name} line {item.span.line}{f', in {context}' if context else ''}:")
        yield from _quoted(item.span, colors)
    if item.values:
        yield f"    {colors.dim}├────────────────{colors.reset}"
    for name, statement in item.values:
        value = f"{colors.bold}{_clipped(name)}{colors.reset} {_clipped(statement)}"
        yield f"    {colors.dim}│{colors.reset} {value}"


def _quoted(span: Span, colors: Palette) -> Iterator[str]:
    first, last = _line_range(span)
    for number in range(first, min(last + 1, first + _MAX_QUOTED_LINES)):
        line, offset = _starred_lines(span.source, number, number), span.source.line_start(number)
        start, end = max(span.start - offset, 0), span.end - offset
        left, marked = line[max(start - _MAX_LINE_LENGTH, 0) : start], line[start:end]
        right = line[end : end + _MAX_LINE_LENGTH]
        if len(line) > _MAX_LINE_LENGTH:
            margin = _MAX_LINE_LENGTH // 4
            left = left if len(left) <= margin else "..." + left[-margin:]
            marked, right = _clipped(marked, 2 * margin), _clipped(right, margin)
        left, marked = f"{number:4}: {printable(left)}", printable(marked)
        yield f"{left}{colors.underline}{marked}{colors.reset}{printable(right)}"
        if not colors.underline and first == last:
            yield _blanked(left, " ") + (_blanked(marked, "^") or "^")
    if last - first >= _MAX_QUOTED_LINES:
        yield f"      ... ({counted(last - first + 1 - _MAX_QUOTED_LINES, 'more line')})"


@lru_cache(maxsize=32)
def _starred_lines(source: SourceFile, first: int, last: int) -> str:
    """Errors end up in logs that more people read than the source, so credentials written there are not quoted."""
    code = source.text[source.line_start(first) : source.line_start(last)] + source.line(last)

    def star(found: re.Match[str]) -> str:
        start, end = found.span(found.lastindex or 0)
        return code[found.start() : start] + "*" * (end - start) + code[end : found.end()]

    return re.sub(_CREDENTIALS, star, code)


def _blanked(text: str, filler: str) -> str:
    """As wide as the text is on a terminal."""
    from unicodedata import combining, east_asian_width

    return "".join(
        each if each == "\t" else filler * (2 if east_asian_width(each) in "WF" else not combining(each))
        for each in text
    )


def _clipped(text: str, length: int = _MAX_LINE_LENGTH) -> str:
    return printable(text if len(text) <= length else text[:length] + "...")


def _line_range(span: Span) -> tuple[int, int]:
    return span.line, span.source.position(max(span.start, span.end - 1))[0]


def _position(source: SourceFile, offset: int) -> dict[str, int]:
    line, column = source.position(offset)
    chunk, rest = divmod(offset, _CHUNK)
    byte = _chunk_starts(source)[chunk] + len(source.text[offset - rest : offset].encode())
    return {"line": line, "column": column, "byte": byte}


@lru_cache(maxsize=32)
def _chunk_starts(source: SourceFile) -> list[int]:
    """In bytes, which would otherwise be counted from the file's start for each diagnostic."""
    text = source.text
    return [0, *accumulate(len(text[at : at + _CHUNK].encode()) for at in range(0, len(text) + _CHUNK, _CHUNK))]


def _context(span: Span) -> str | None:
    """The header of the top-level block around the span."""
    blocks = _top_level_blocks(span.source)
    index = bisect_right(blocks, span.start, key=lambda block: block.start)
    if index and span.start < (block := blocks[index - 1]).body.span.end:
        return " ".join([block.type, *map(quote, block.labels)])
    return None


@lru_cache(maxsize=32)
def _top_level_blocks(source: SourceFile) -> list[Block]:
    from berm.hcl.parser import parse_file

    try:
        return parse_file(source).content({}).blocks if source.name.endswith((".tf", ".tofu", ".hcl")) else []
    except BermError:
        return []


def _compact(groups: Iterable[list[Diagnostic]], colors: Palette) -> str:
    lines = ["", f"{colors.bold}{colors.yellow}Warnings:{colors.reset}", ""]
    for group in groups:
        lines.append(f"- {printable(group[0].summary)}")
        if span := group[0].span:
            more = f" (and {len(group) - 1} more)" if len(group) > 1 else ""
            lines.append(f"  on {printable(span.source.name)} line {span.line}{more}")
    return "\n".join([*lines, "", "To see the full warnings, run again without -compact-warnings.", ""])
