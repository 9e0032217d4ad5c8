"""RFC 3339 timestamps and Go's durations."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from berm.lang.functions.signature import ArgumentError, Catalogue, Host
from berm.values.core import Value
from berm.values.types import NUMBER, STRING

FUNCTIONS = Catalogue()

_TIMESTAMP = r"(?a)(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))"
_SECOND = 10**9
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": _SECOND}
_UNITS |= {"m": 60 * _SECOND, "h": 3600 * _SECOND}
_DURATION_PART = rf"(?=\.?[0-9])([0-9]{{0,30}})(?:\.([0-9]*))?({'|'.join(_UNITS)})"
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_RFC3339 = "YYYY-MM-DD'T'hh:mm:ssZ"


class _Moment(Struct, frozen=True):
    """The calendar repeats every 400 years, which lets `datetime` stand in for the years that it lacks, such as 0."""

    clock: datetime
    years_ahead: int
    nanoseconds: int
    offset: int
    """Minutes east of UTC."""

    def instant(self) -> tuple[timedelta, int]:
        shift = timedelta(days=self.years_ahead // 400 * 146097, minutes=-self.offset)
        return self.clock - datetime.min + shift, self.nanoseconds


def _parse(text: str, index: int) -> _Moment:
    if match := re.fullmatch(_TIMESTAMP, text):
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        fraction, sign, hours, minutes = match.groups("0")[6:]
        offset = (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)
        try:
            clock = datetime(2000 + year % 400, month, day, hour, minute, second)
            return _Moment(clock, year - clock.year, int(fraction[:9].ljust(9, "0")), offset)
        except ValueError:
            pass
    raise ArgumentError(index, f'"{text}" is not a valid RFC 3339 timestamp, such as "2006-01-02T15:04:05Z"')


def duration_nanoseconds(duration: str) -> int:
    if not re.fullmatch(rf"[+-]?(?:0|(?:{_DURATION_PART})+)", duration):
        raise ArgumentError(1, f'"{duration}" is not a duration, such as "1h30m"; units are {", ".join(_UNITS)}')
    total = 0
    for whole, fraction, unit in re.findall(_DURATION_PART, duration):
        total += int(whole + fraction[:18].ljust(18, "0")) * _UNITS[unit] // 10**18
    if total >= 1 << 63:
        raise ArgumentError(1, "a duration must be under 292 years")
    return -total if duration[0] == "-" else total


def _fields(moment: _Moment) -> dict[str, str]:
    clock, year = moment.clock, moment.clock.year + moment.years_ahead
    month, day = _MONTHS.split()[clock.month - 1], _DAYS.split()[clock.weekday()]
    zone = "{}{:02}:{:02}".format("-" if moment.offset < 0 else "+", *divmod(abs(moment.offset), 60))
    fields = {"YYYY": f"{year:0{4 + (year < 0)}}", "YY": f"{year % 100:02}"}
    fields |= {"MMMM": month, "MMM": month[:3], "EEEE": day, "EEE": day[:3]}
    fields |= {"AA": "AM" if clock.hour < 12 else "PM", "aa": "am" if clock.hour < 12 else "pm"}
    fields |= {"ZZZZZ": zone, "ZZZZ": zone.replace(":", "")}
    fields |= {"ZZZ": fields["ZZZZ"], "Z": zone} if moment.offset else {"ZZZ": "UTC", "Z": "Z"}
    numbers = clock.month, clock.day, clock.hour, clock.hour % 12 or 12, clock.minute, clock.second
    for letter, number in zip("MDhHms", numbers, strict=True):
        fields |= {letter: str(number), letter * 2: f"{number:02}"}
    return fields


def _format(layout: str, moment: _Moment) -> str:
    fields = _fields(moment)

    def expand(match: re.Match[str]) -> str:
        if match[0] == "''":
            return "'"
        if match[1] is not None:
            return match[1].replace("''", "'")
        if match[0] not in fields:
            raise ArgumentError(0, f'invalid date format verb "{match[0]}"; put literal letters in single quotes')
        return fields[match[0]]

    return re.sub(r"''|'((?:[^']|'')*+)'|([a-zA-Z])\2*|'", expand, layout)


@FUNCTIONS.define(STRING, format=STRING, time=STRING)
def formatdate(layout: str, time: str) -> str:
    return _format(layout, _parse(time, 1))


@FUNCTIONS.define(STRING, nullable=True, timestamp=STRING, duration=STRING)
def timeadd(time: str, duration: str) -> str:
    moment = _parse(time, 0)
    seconds = (moment.nanoseconds + duration_nanoseconds(duration)) // _SECOND
    return _format(_RFC3339, _Moment(moment.clock + timedelta(seconds=seconds), moment.years_ahead, 0, moment.offset))


@FUNCTIONS.define(NUMBER, timestamp_a=STRING, timestamp_b=STRING)
def timecmp(first: str, second: str) -> int:
    left, right = _parse(first, 0).instant(), _parse(second, 1).instant()
    return (left > right) - (left < right)


@FUNCTIONS.define(STRING, impure=True)
def timestamp(host: Host) -> Value:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if host.applying else STRING.unknown


@FUNCTIONS.define(STRING, hosted=True)
def plantimestamp(host: Host) -> Value:
    return host.plan_timestamp or STRING.unknown
