"""Where two JSON documents differ, as a list of paths with the value on each side."""

import json
import re

from msgspec import Struct

ABSENT = "(absent)"
WIDEST_VALUE = 300


class Difference(Struct, frozen=True):
    stage: str
    path: str
    expected: str
    actual: str

    def __str__(self):
        return f"{self.stage}: {self.path}\n    expected {self.expected}\n    actual   {self.actual}"


def find_differences(stage, expected, actual, path=""):
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in sorted(expected.keys() | actual.keys()):
            inner = _join(path, key)
            if key in expected and key in actual:
                yield from find_differences(stage, expected[key], actual[key], inner)
            else:
                sides = (_show(side[key]) if key in side else ABSENT for side in (expected, actual))
                yield Difference(stage, inner, *sides)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(stage, *pair, f"{path}[{index}]")
    # In Python, True equals 1.
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield Difference(stage, path, _show(expected), _show(actual))


def _join(path, key):
    if not path:
        return key
    return f"{path}.{key}" if re.fullmatch(r"\w+", key) else f"{path}[{key}]"


def _show(value):
    text = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return text if len(text) <= WIDEST_VALUE else text[:WIDEST_VALUE] + "..."
