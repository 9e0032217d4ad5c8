"""Base64, gzip, URL, JSON and CSV encodings, and character sets."""

from __future__ import annotations

import re
from binascii import a2b_base64, b2a_base64
from collections import Counter

from berm.lang.functions.json_text import json_text
from berm.lang.functions.signature import ArgumentError, Catalogue, takes
from berm.values.core import BadValue, List, Object, Value, traits, type_of
from berm.values.json_codec import inferred, parse_json
from berm.values.limits import MAX_STRING_LENGTH, check_count, check_length
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Type, Unknown, object_of

FUNCTIONS = Catalogue()

_CHARACTER_SETS = (
    r"utf-8|utf-16(be|le)?|us-ascii|iso[-_]8859-([1-9]|10|1[3-6])|latin[1-6]|l[1-6]|windows-(125[0-8]|874)|koi8-[ru]"
    r"|(ibm|cp)(037|437|850|852|855|860|862|863|865|866)|macintosh|shift_jis|euc-(jp|kr)|iso-2022-jp|gbk|gb18030"
    r"|big5|hz-gb-2312"
)
_CSV_FIELD = r'(?:"((?:[^"]|"")*+)"|([^",\n]*))(,|\n+|\Z)'
_JSON_OPENINGS = {"list": "[", "set": "[", "tuple": "[", "map": "{", "object": "{", "string": '"'}


def to_base64(content: bytes) -> str:
    return b2a_base64(content, newline=False).decode()


def from_base64(text: str) -> bytes:
    text = text.replace("\r", "").replace("\n", "")
    if len(text) % 4 or not re.fullmatch(r"[A-Za-z0-9+/]*={0,2}", text):
        raise ArgumentError(0, "the string is not valid base64")
    return a2b_base64(text)


def utf8_text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise BadValue("the result is not valid UTF-8, so it cannot be a string") from None


@FUNCTIONS.define(STRING, str_=STRING)
def base64encode(text: str) -> str:
    return to_base64(text.encode())


@FUNCTIONS.define(STRING, str_=STRING)
def base64decode(text: str) -> str:
    return utf8_text(from_base64(text))


@FUNCTIONS.define(STRING, str_=STRING)
def base64gzip(text: str) -> str:
    from berm.lang.functions.go_gzip import compress

    return to_base64(compress(text.encode()))


@FUNCTIONS.define(STRING, str_=STRING)
def base64gunzip(text: str) -> str:
    import gzip
    import io
    import zlib

    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(from_base64(text) or b"?")).read(MAX_STRING_LENGTH + 1)
    except (OSError, EOFError, zlib.error):
        raise ArgumentError(0, "the data is not valid gzip") from None
    check_length(len(content))
    return utf8_text(content)


def _codec(name: str) -> str:
    name = name.strip().lower()
    if not re.fullmatch(_CHARACTER_SETS, name):
        raise ArgumentError(1, f'"{name}" is not a supported IANA encoding name')
    return name.replace("windows-", "cp")


@FUNCTIONS.define(STRING, string=STRING, encoding=STRING)
def textencodebase64(text: str, encoding: str) -> str:
    codec = _codec(encoding)
    if codec == "utf-16":
        codec, text = "utf-16be", text and "\ufeff" + text
    try:
        return to_base64(text.encode(codec))
    except UnicodeEncodeError:
        raise ArgumentError(0, f"the string has characters that {encoding} cannot represent") from None


@FUNCTIONS.define(STRING, source=STRING, encoding=STRING)
def textdecodebase64(source: str, encoding: str) -> str:
    codec, content = _codec(encoding), from_base64(source)
    if codec == "utf-16" and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
        codec = "utf-16be"
    text = content.decode(codec, errors="replace")
    if "\ufffd" in text:
        raise ArgumentError(0, f"the data has symbols that are not defined for {encoding}")
    return text


@FUNCTIONS.define(STRING, str_=STRING)
def urlencode(text: str) -> str:
    from urllib.parse import quote_plus

    return quote_plus(text)


@FUNCTIONS.define(STRING, str_=STRING)
def urldecode(text: str) -> str:
    from urllib.parse import unquote_plus

    if re.search(r"%(?![0-9a-fA-F]{2})", text):
        raise ArgumentError(0, "a percent sign must be followed by two hexadecimal digits")
    return unquote_plus(text)


@FUNCTIONS.define(STRING, val=takes(null=True, unknown=True, untyped=True))
def jsonencode(value: Value) -> Value:
    if not traits(value):
        return json_text(value)
    may_be_null = type(value) is Unknown and not value.not_null
    return Unknown(STRING, prefix="" if may_be_null else _JSON_OPENINGS.get(type_of(value).kind, ""))


def _decoded_type(text: Unknown) -> Type:
    opening = text.prefix.strip()[:1]
    if opening in ("", "{", "[", "n"):
        return DYNAMIC
    if opening not in '"tf-.0123456789':
        raise ArgumentError(0, f'a JSON document cannot begin with "{opening}"')
    return STRING if opening == '"' else BOOL if opening in "tf" else NUMBER


@FUNCTIONS.define(_decoded_type, nullable=True, str_=STRING)
def jsondecode(text: str) -> Value:
    if text.startswith("\ufeff"):
        raise BadValue('the text starts with a byte order mark; remove it, as with trimprefix(text, "\\ufeff")')
    return inferred(parse_json(text))


@FUNCTIONS.define(DYNAMIC, str_=STRING)
def csvdecode(text: str) -> List:
    records = _csv_records(text)
    if not records:
        raise BadValue("missing header line")
    (_, names), *rows = records
    if len(set(names)) < len(names):
        raise BadValue(f'duplicate column name "{Counter(names).most_common(1)[0][0]}"')
    for line, row in rows:
        if len(row) != len(names):
            raise BadValue(f"line {line} has {len(row)} fields, but the header has {len(names)}")
    return List([Object(zip(names, row, strict=True)) for _, row in rows], object_of(dict.fromkeys(names, STRING)))


def _csv_records(text: str) -> list[tuple[int, list[str]]]:
    """Each record with its line. Python's `csv` would accept a stray quote, which RFC 4180 and the peers refuse."""
    text = text.replace("\r\n", "\n").removesuffix("\r")
    field = re.compile(_CSV_FIELD)
    position = len(text) - len(text.lstrip("\n"))
    line, records, ending = position + 1, list[tuple[int, list[str]]](), ""
    while position < len(text) or ending == ",":
        match = field.match(text, position)
        if match is None:
            raise BadValue(f"line {line} has a misplaced or unclosed quote")
        if ending != ",":
            check_count(len(records))
            records.append((line, []))
        quoted, plain, ending = match.groups()
        records[-1][1].append(plain if quoted is None else quoted.replace('""', '"'))
        position, line = match.end(), line + match[0].count("\n")
    return records
