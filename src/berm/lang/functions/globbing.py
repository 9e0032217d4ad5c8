"""The patterns of `fileset`: `*`, `?`, `[a-z]`, `{a,b}` and `**`. Unlike Python's, they match hidden files."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from unicodedata import normalize

from berm.lang.functions.signature import ArgumentError
from berm.values.limits import LimitExceeded

MAX_PATTERN_LENGTH = 10_000
MAX_ALTERNATIVES = 10_000
_TOKEN = r"(?s)\\.|\[[!^]?+(?:\\.|[^\]\\])+\]|."


def matching_files(directory: str, pattern: str) -> Iterator[str]:
    """Paths of regular files, relative to the directory."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise LimitExceeded(f"the pattern is longer than {MAX_PATTERN_LENGTH:,} characters")
    alternatives = list(islice(_alternatives(re.findall(_TOKEN, pattern)), MAX_ALTERNATIVES + 1))
    if len(alternatives) > MAX_ALTERNATIVES:
        raise LimitExceeded(f"the pattern has more than {MAX_ALTERNATIVES:,} alternatives")
    for alternative in alternatives:
        written = posixpath.normpath(alternative.lstrip("/")).split("/")
        segments = [each for before, each in pairwise(["", *written]) if not before == each == "**"]
        for path in _walk(directory, [each if each == "**" else _matcher(each) for each in segments], frozenset()):
            yield normalize("NFC", os.fsencode(os.path.relpath(path, directory)).decode(errors="replace"))


def _alternatives(tokens: list[str]) -> Iterator[str]:
    if "{" not in tokens:
        yield "".join(tokens)
        return
    start = tokens.index("{")
    depth, cuts = 0, [start]
    for position in range(start, len(tokens)):
        depth += (tokens[position] == "{") - (tokens[position] == "}")
        if depth == 0 or (depth == 1 and tokens[position] == ","):
            cuts.append(position)
        if depth == 0:
            for before, after in pairwise(cuts):
                yield from _alternatives(tokens[:start] + tokens[before + 1 : after] + tokens[position + 1 :])
            return
    raise ArgumentError(1, 'the pattern has a "{" that is never closed')


def _matcher(segment: str) -> str | re.Pattern[str]:
    """A plain name stays a string, so that its directory need not be listed."""
    if not re.search(r"[*?\[\\]", segment):
        return segment
    stretches = [""]
    for token in re.findall(_TOKEN, segment):
        if token in ("[", "\\"):
            raise ArgumentError(1, f'the pattern has an unfinished "{token}"')
        if token == "*":
            stretches.append("")
        elif token[0] == "[":
            negated = token[1] in "!^"
            ranges = re.findall(r"(?s)\\?(.)(?:-\\?(.))?", token[1 + negated : -1])
            members = [f"{re.escape(low)}-{re.escape(high or low)}" for low, high in ranges if low <= (high or low)]
            stretches[-1] += f"[{'^' * negated}/{''.join(members)}]"
        else:
            stretches[-1] += "." if token == "?" else re.escape(token[-1])
    # Between two stars the earliest match is as good as any, and trying the others would take exponential time.
    first, *middle = stretches
    last = f".*{middle.pop()}" if middle else ""
    return re.compile(first + "".join(f"(?>.*?{each})" for each in middle) + last, re.DOTALL)


def _walk(path: str, segments: list[str | re.Pattern[str]], ancestors: frozenset[str]) -> Iterator[str]:
    if not segments:
        if os.path.isfile(path):
            yield path
        return
    first, rest = segments[0], segments[1:]
    if first == "**":
        yield from _walk(path, rest, ancestors)
        names = _listing(path)
        if names and (real := os.path.realpath(path)) not in ancestors:  # Links can form a loop.
            for name in names:
                yield from _walk(os.path.join(path, name), segments, ancestors | {real})
        return
    for name in [first] if isinstance(first, str) else filter(first.fullmatch, _listing(path)):
        yield from _walk(os.path.join(path, name), rest, ancestors)


def _listing(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []
    except OSError as cause:
        # An unreadable directory taken for an empty one would plan to destroy whatever was made from its files.
        raise ArgumentError(0, f'cannot list "{path}": {cause.strerror}') from None
