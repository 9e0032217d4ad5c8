"""Arithmetic on IP address prefixes."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from berm.lang.functions.signature import ArgumentError, Catalogue, whole_number
from berm.values.core import BadValue, List, Value
from berm.values.types import BOOL, NUMBER, STRING, list_of

FUNCTIONS = Catalogue()

_IPV4 = r"0*([0-9]{1,3})\.0*([0-9]{1,3})\.0*([0-9]{1,3})\.0*([0-9]{1,3})"
_IPV4_MAPPED = 0xFFFF


class _Network(Struct, frozen=True):
    first: int
    length: int
    bits: int
    """32 or 128."""

    @property
    def size(self) -> int:
        return 1 << (self.bits - self.length)

    def __str__(self) -> str:
        mapped = self.first >> 32 == _IPV4_MAPPED
        return f"{_address_text(self.first, self.bits)}/{self.length - 96 * mapped}"


def _address_text(address: int, bits: int) -> str:
    if bits == 32 or address >> 32 == _IPV4_MAPPED:
        return ".".join(map(str, (address & 0xFFFFFFFF).to_bytes(4)))
    from ipaddress import IPv6Address

    return str(IPv6Address(address))


def _parse_address(text: str) -> tuple[int, int]:
    """Leading zeros are allowed, and do not mean octal. Raises ValueError."""
    if match := re.fullmatch(_IPV4, text):
        return int.from_bytes(bytes(map(int, match.groups()))), 32
    from ipaddress import IPv6Address

    return int(IPv6Address(re.sub(r"\b0+(?=[0-9a-fA-F])", "", text.replace("%", "?")))), 128


@lru_cache(maxsize=1024)
def _parse(text: str, index: int = 0) -> _Network:
    address, _, digits = text.partition("/")
    try:
        number, bits = _parse_address(address)
        if digits.isascii() and digits.isdigit() and (length := int(digits)) <= bits:
            return _Network(number >> (bits - length) << (bits - length), length, bits)
    except ValueError:
        pass
    raise ArgumentError(index, f'invalid CIDR address: "{text}"')


def _integer(number: Value, index: int) -> int:
    if type(number) is not int:
        raise ArgumentError(index, "a whole number is required")
    return number


def _extended(network: _Network, extra: Value, index: int) -> _Network:
    length = network.length + whole_number(extra, index)
    if not network.length <= length <= network.bits:
        raise ArgumentError(index, f"insufficient address space to extend prefix of {network.length} by {extra}")
    return _Network(network.first, length, network.bits)


@FUNCTIONS.define(STRING, prefix=STRING, hostnum=NUMBER)
def cidrhost(prefix: str, number: Value) -> str:
    network = _parse(prefix)
    if not -network.size <= _integer(number, 1) < network.size:
        raise ArgumentError(1, f"prefix of {network.length} does not accommodate a host numbered {number}")
    return _address_text(network.first + number % network.size, network.bits)


@FUNCTIONS.define(STRING, prefix=STRING)
def cidrnetmask(prefix: str) -> str:
    network = _parse(prefix)
    if network.bits != 32:
        raise ArgumentError(0, "IPv6 addresses cannot have a netmask")
    return _address_text((1 << 32) - network.size, 32)


@FUNCTIONS.define(STRING, prefix=STRING, newbits=NUMBER, netnum=NUMBER)
def cidrsubnet(prefix: str, extra: Value, number: Value) -> str:
    subnet = _extended(_parse(prefix), extra, 1)
    if not 0 <= _integer(number, 2) < 1 << extra:
        raise ArgumentError(2, f"prefix extension of {extra} does not accommodate a subnet numbered {number}")
    return str(_Network(subnet.first + number * subnet.size, subnet.length, subnet.bits))


@FUNCTIONS.define(list_of(STRING), variadic=True, prefix=STRING, newbits=NUMBER)
def cidrsubnets(prefix: str, *extras: Value) -> List:
    network = _parse(prefix)
    result, free = List((), STRING), network.first
    for index, extra in enumerate(extras, 1):
        subnet = _extended(network, extra, index)
        if not 1 <= extra <= 32:
            raise ArgumentError(index, "must extend prefix by 1 to 32 bits")
        first = free + -free % subnet.size
        free = first + subnet.size
        if free > network.first + network.size:
            raise ArgumentError(index, f"not enough remaining address space for a prefix of {subnet.length} bits")
        result.append(str(_Network(first, subnet.length, subnet.bits)))
    return result


@FUNCTIONS.define(BOOL, nullable=True, containing_prefix=STRING, contained_ip_or_prefix=STRING)
def cidrcontains(prefix: str, other: str) -> bool:
    outer = _parse(prefix)
    inner = _parse(other if "/" in other else f"{other}/{128 if ':' in other else 32}", 1)
    if outer.bits != inner.bits:
        raise BadValue(f'address family mismatch: "{prefix}" and "{other}"')
    return outer.first <= inner.first and inner.first + inner.size <= outer.first + outer.size
