"""The Protocol Buffers encoding, against bytes worked out from its specification."""

import pytest

from berm.providers.plugin.wire import Message

KNOWN = {}
KNOWN["Sample"] = SAMPLE = Message("n=1:int s=2:text inner=3:*Sample far=20:bytes", KNOWN)


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({}, ""),
        ({"n": 0}, "0800"),
        ({"n": 150}, "089601"),
        ({"n": -2}, "08feffffffffffffffff01"),
        ({"s": "é"}, "1202c3a9"),
        ({"inner": [{"n": 150}, {}]}, "1a030896011a00"),
        ({"far": b"\0" * 300}, "a201ac02" + "00" * 300),
    ],
)
def test_round_trip(fields, written):
    assert SAMPLE.encode(fields).hex() == written
    assert SAMPLE.decode(bytes.fromhex(written)) == fields


def test_unknown_fields_are_skipped():
    assert SAMPLE.decode(bytes.fromhex("2001 2a026162 3501020304 390102030405060708 0807")) == {"n": 7}


@pytest.mark.parametrize(
    "written", ["08", "0896", "120561", "1a021205", "0b00", "0c00", "0e00", "08" + "ff" * 11, "3501"]
)
def test_damage_is_noticed(written):
    with pytest.raises(ValueError):
        SAMPLE.decode(bytes.fromhex(written))
