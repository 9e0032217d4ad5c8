"""Gzip with the very bytes that the peers produce.

zlib would give other, equally valid bytes. But `base64gzip` usually feeds a machine's user data, where any change
replaces the machine, so this makes the same choices as Go's compressor at its default level. The format is RFC 1951.
"""

from __future__ import annotations

import struct
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, groupby
from typing import TypeAlias

Symbol: TypeAlias = tuple[int, int, int]
"""A symbol to be Huffman-coded, then the value and the width of the plain bits that follow it."""

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_WINDOW = 32768
_SHORTEST, _LONGEST = 4, 258
_LAZY_BELOW, _GOOD_ENOUGH, _TRIES, _NEAR = 16, 128, 128, 4096
_TOKENS_PER_BLOCK = 16384

_END_OF_BLOCK = 256
_DISTANCE = 1000
"""Added to distance symbols, so that one table holds both alphabets."""
_LENGTH_BITS = [max(0, code // 4 - 1) for code in range(28)] + [0]
_LENGTH_BASES = [*accumulate([1 << bits for bits in _LENGTH_BITS[:27]], initial=3), _LONGEST]
_DISTANCE_BITS = [max(0, code // 2 - 1) for code in range(30)]
_DISTANCE_BASES = [*accumulate([1 << bits for bits in _DISTANCE_BITS[:-1]], initial=1)]
_FIXED_LITERALS = dict(enumerate([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8))
_FIXED_DISTANCES = dict.fromkeys(range(_DISTANCE, _DISTANCE + 30), 5)
_CODE_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)


def compress(data: bytes) -> bytes:
    """Bits are kept as a string of digits, in the order that they are sent."""
    bits = ""
    for symbols, stored in _Matcher(data).blocks():
        block, size = _coded_block(symbols)
        if stored is not None and len(stored) < 65536 and (len(stored) + 5) * 8 < size:
            block = _stored_block(len(bits), stored)
        bits += block
    bits += _stored_block(len(bits), b"")
    bits += _stored_block(len(bits), b"", final=True)
    body = int(bits[::-1], 2).to_bytes(len(bits) // 8, "little")
    return _HEADER + body + struct.pack("<II", zlib.crc32(data), len(data) & 0xFFFFFFFF)


class _Matcher:
    """Finds repeats lazily: a match is kept only if the next byte does not start a longer one."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._oldest = 0
        """Where Go's buffer of two windows starts. Nothing before it can be matched or stored."""
        self._earlier: list[int] = []
        """For each position, the one before it whose four bytes hash alike."""
        latest: dict[int, int] = {}
        for position in range(len(data) - _SHORTEST + 1):
            key = (int.from_bytes(data[position : position + _SHORTEST]) * 0x1E35A7BD & 0xFFFFFFFF) >> 15
            self._earlier.append(latest.get(key, -1))
            latest[key] = position

    def blocks(self) -> Iterator[tuple[list[Symbol], bytes | None]]:
        """Each block's symbols, and its plain bytes if they are still in the buffer."""
        data, symbols = self._data, list[Symbol]()
        start = position = tokens = 0
        length, distance = 0, 0
        while position < len(data):
            end = self._oldest + 2 * _WINDOW
            if end < len(data) and end - position <= _SHORTEST + _LONGEST:
                self._oldest += _WINDOW
            if not length:
                length, distance = self._longest_match(position)
            following = self._longest_match(position + 1) if length < _LAZY_BELOW else (0, 0)
            if length and following[0] <= length:
                symbols += _match_symbols(length, distance)
                position, length = position + length, 0
            else:
                symbols.append((data[position], 0, 0))
                position += 1
                length, distance = following
            tokens += 1
            if tokens == _TOKENS_PER_BLOCK or position == len(data):
                yield symbols, data[start:position] if start >= self._oldest else None
                symbols, start, tokens = [], position, 0

    def _longest_match(self, position: int) -> tuple[int, int]:
        """Length and distance, or zeros."""
        if position >= len(self._earlier):
            return 0, 0
        data = self._data
        ahead = data[position : position + _LONGEST]
        best, found = _SHORTEST - 1, (0, 0)
        candidate, oldest = position, max(position - _WINDOW, self._oldest)
        for _ in range(_TRIES):
            candidate = self._earlier[candidate]
            if candidate < oldest:
                break
            if data.startswith(ahead[: best + 1], candidate):
                difference = int.from_bytes(ahead) ^ int.from_bytes(data[candidate : candidate + len(ahead)])
                length = len(ahead) - (difference.bit_length() + 7) // 8
                if length > _SHORTEST or position - candidate <= _NEAR:
                    best, found = length, (length, position - candidate)
                    if length >= min(_GOOD_ENOUGH, len(ahead)):
                        break
        return found


def _match_symbols(length: int, distance: int) -> list[Symbol]:
    first, second = bisect_right(_LENGTH_BASES, length) - 1, bisect_right(_DISTANCE_BASES, distance) - 1
    return [
        (_END_OF_BLOCK + 1 + first, length - _LENGTH_BASES[first], _LENGTH_BITS[first]),
        (_DISTANCE + second, distance - _DISTANCE_BASES[second], _DISTANCE_BITS[second]),
    ]


def _plain(value: int, width: int) -> str:
    return format(value, f"0{width}b")[::-1] if width else ""


def _stored_block(offset: int, content: bytes, final: bool = False) -> str:
    framed = struct.pack("<HH", len(content), len(content) ^ 0xFFFF) + content
    return _plain(final, 3 + -(offset + 3) % 8) + _plain(int.from_bytes(framed, "little"), 8 * len(framed))


def _coded_block(symbols: list[Symbol]) -> tuple[str, int]:
    """The shorter of the fixed and the dynamic coding, and its size as Go estimates it."""
    symbols = [*symbols, (_END_OF_BLOCK, 0, 0)]
    counts = Counter(symbol for symbol, _, _ in symbols)
    literals = _code_lengths({symbol: count for symbol, count in counts.items() if symbol < _DISTANCE}, 15)
    used = {symbol: count for symbol, count in counts.items() if symbol >= _DISTANCE}
    distances = _code_lengths(used or {_DISTANCE: 1}, 15)
    fixed = "010" + _coded(symbols, _FIXED_LITERALS, _FIXED_DISTANCES)
    dynamic = "001" + _code_tables(literals, distances) + _coded(symbols, literals, distances)
    # With no matches, the estimate still counts one distance symbol.
    return min((fixed, len(fixed) + 5 * (not used)), (dynamic, len(dynamic) + (not used)), key=lambda each: each[1])


def _coded(symbols: list[Symbol], *alphabets: Mapping[int, int]) -> str:
    codes = {}
    for lengths in alphabets:
        code = previous = 0
        for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
            code <<= length - previous
            codes[symbol] = format(code, f"0{length}b")
            code, previous = code + 1, length
    return "".join([codes[symbol] + _plain(value, width) for symbol, value, width in symbols])


def _code_lengths(counts: Mapping[int, int], limit: int) -> dict[int, int]:
    """Package-merge. On a tie, a package goes before a leaf."""
    if len(counts) <= 2:
        return dict.fromkeys(counts, 1)
    leaves = sorted((count, [symbol]) for symbol, count in counts.items())
    row = leaves
    for _ in range(min(limit, len(counts) - 1) - 1):
        packages = [(left[0] + right[0], left[1] + right[1]) for left, right in zip(row[::2], row[1::2], strict=False)]
        row = sorted(packages + leaves, key=lambda item: item[0])
    return Counter(symbol for _, members in row[: 2 * len(counts) - 2] for symbol in members)


def _code_tables(literals: Mapping[int, int], distances: Mapping[int, int]) -> str:
    lengths = [literals.get(symbol, 0) for symbol in range(max(literals) + 1)]
    lengths += [distances.get(symbol, 0) for symbol in range(_DISTANCE, max(distances) + 1)]
    symbols = [symbol for length, run in groupby(lengths) for symbol in _run_symbols(length, len(list(run)))]
    own = _code_lengths(Counter(symbol for symbol, _, _ in symbols), 7)
    sent = max(4, max(map(_CODE_LENGTH_ORDER.index, own)) + 1)
    sizes = _plain(max(literals) - _END_OF_BLOCK, 5) + _plain(max(distances) - _DISTANCE, 5) + _plain(sent - 4, 4)
    return sizes + "".join([_plain(own.get(each, 0), 3) for each in _CODE_LENGTH_ORDER[:sent]]) + _coded(symbols, own)


def _run_symbols(length: int, count: int) -> Iterator[Symbol]:
    if length:
        yield length, 0, 0
        count -= 1
    while count >= 3:
        symbol, fewest, width = (16, 3, 2) if length else (18, 11, 7) if count >= 11 else (17, 3, 3)
        extra = min(count - fewest, (1 << width) - 1)
        yield symbol, extra, width
        count -= fewest + extra
    yield from [(length, 0, 0)] * count
