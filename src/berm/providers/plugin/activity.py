"""Why a call is taking long, from the AWS provider's log: the request that is being refused or retried.

The log holds whole requests and responses. Only an operation's name, an error code and a count are taken from it.
"""

from __future__ import annotations

import re

_RESPONSE = b'"@message":"HTTP Response Received"'
_RETRY = b'"@message":"retrying request '
_OPERATION = r"[A-Za-z0-9 ]{1,60}/[A-Za-z0-9]{1,80}"
_ERROR_CODE = r'(?:"__type": ?"(?:[\w.]+#)?|<Code>)([A-Z][A-Za-z.]{1,60})["<]'


class Activity:
    """`note` runs on the thread that reads the log, and `latest` on any other."""

    def __init__(self) -> None:
        self._refusals: dict[str, str] = {}
        self._attempts: dict[str, str] = {}

    def latest(self, type_name: str) -> str:
        refusal = self._refusals.get(type_name, "")
        attempt = self._attempts.get(type_name)
        return f"{refusal}; trying again (attempt {attempt})" if refusal and attempt else refusal

    def note(self, line: bytes) -> None:
        if _RESPONSE not in line and _RETRY not in line:
            return
        import msgspec

        try:
            entry = msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        type_name = str(entry.get("tf_resource_type") or entry.get("tf_data_source_type"))
        operation, status = str(entry.get("rpc.method")), entry.get("http.status_code")
        if not re.fullmatch(_OPERATION, operation):
            return
        if attempt := re.fullmatch(r"retrying request .*, attempt ([0-9]{1,4})", str(entry.get("@message"))):
            self._refusals.setdefault(type_name, f"{operation} got no answer")
            self._attempts[type_name] = attempt[1]
        elif isinstance(status, int) and status >= 400:
            code = re.search(_ERROR_CODE, str(entry.get("http.response.body")))
            self._refusals[type_name] = f"{operation} answered {code[1] if code else f'HTTP {status}'}"
        else:
            self._refusals.pop(type_name, None)
            self._attempts.pop(type_name, None)
