"""The Protocol Buffers encoding, as far as the plugin protocols use it.

Their messages are thin envelopes around MessagePack, so this costs a few microseconds a call, where importing the
protobuf library and building its descriptors would add a third to a small plan.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

Fields: TypeAlias = dict[str, Any]
"""A decoded message. Fields that were not sent are absent."""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_ONE_BYTE = [bytes([number]) for number in range(0x80)]


class Message:
    """Described as `name=NUMBER:KIND` words. A kind is `int`, `text`, `bytes` or a message's name; `*` repeats it."""

    def __init__(self, description: str, others: Mapping[str, Message]) -> None:
        self._others = others
        self._by_tag: dict[int, tuple[str, str, bool]] = {}
        self._by_name: dict[str, tuple[bytes, str, bool]] = {}
        for word in description.split():
            name, number, kind = word.replace("=", ":").split(":")
            tag = int(number) << 3 | (_VARINT if kind == "int" else _SIZED)
            self._by_tag[tag] = (name, kind.lstrip("*"), kind[0] == "*")
            self._by_name[name] = (_varint(tag), kind.lstrip("*"), kind[0] == "*")

    def encode(self, fields: Fields) -> bytes:
        """A field that is None is left out."""
        pieces: list[bytes] = []
        for name, given in fields.items():
            if given is None:
                continue
            tag, kind, repeated = self._by_name[name]
            if kind == "int":
                pieces += (tag, _varint(given))
                continue
            for item in given if repeated else (given,):
                data = item if kind == "bytes" else item.encode() if kind == "text" else self._others[kind].encode(item)
                pieces += (tag, _varint(len(data)), data)
        return b"".join(pieces)

    def decode(self, data: bytes) -> Fields:
        """Skips fields that it does not know. Raises ValueError."""
        fields: Fields = {}
        at, end = 0, len(data)
        value: Any
        try:
            while at < end:
                tag, value = data[at], data[at + 1]
                if (tag | value) < 0x80 and tag & 7 in (_SIZED, _VARINT):
                    at += 2
                else:
                    tag, value, at = _read_header(data, at)
                if tag & 7 == _SIZED:
                    value, at = data[at : at + value], at + value
                if (field := self._by_tag.get(tag)) is None:
                    continue
                name, kind, repeated = field
                if kind == "text":
                    value = value.decode(errors="replace")
                elif kind != "bytes" and kind != "int":
                    value = self._others[kind].decode(value)
                if repeated:
                    fields.setdefault(name, []).append(value)
                else:
                    fields[name] = value
        except IndexError:
            at = -1
        if at != end:
            raise ValueError("the message is cut short")
        return fields


def _varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _ONE_BYTE[number]
    number &= (1 << 64) - 1
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(data) + _ONE_BYTE[number]


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("a number is too long")


def _read_header(data: bytes, at: int) -> tuple[int, int, int]:
    """A field's tag, its number or length, and where reading goes on."""
    tag, at = _read_varint(data, at)
    form = tag & 7
    if form in (_FIXED32, _FIXED64):
        return tag, 0, at + (4 if form == _FIXED32 else 8)
    if form not in (_VARINT, _SIZED):
        raise ValueError("a field has an unknown form")
    number, at = _read_varint(data, at)
    return tag, number - (1 << 64) if form == _VARINT and number >> 63 else number, at
