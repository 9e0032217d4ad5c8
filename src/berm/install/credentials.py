"""API tokens by host: from the environment, the CLI configuration or a credentials helper, in that order."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

import msgspec

from berm.diagnostics import error
from berm.install.cli_config import CREDENTIALS_FILE, CliConfig
from berm.install.files import explaining, locked, read_source, write_atomically
from berm.install.hosts import normalize_host
from berm.install.layout import current_platform

_HELPER_SECONDS = 300


class _Stored(msgspec.Struct):
    token: str = ""


class Credentials:
    def __init__(self, config: CliConfig) -> None:
        self._config = config
        self._found: dict[str, str] = {}
        self._lookup = threading.Lock()

    def token(self, host: str) -> str:
        """Empty if there is none. A helper is asked once for each host."""
        with self._lookup:
            if host not in self._found:
                token = self._find(host).strip()
                if not (token.isascii() and token.isprintable()):
                    raise error("Invalid credentials", f"The token for {host} holds a character that no token can.")
                self._found[host] = token
            return self._found[host]

    def store(self, host: str, token: str) -> str:
        """Returns where the token was put."""
        path = self.file_for(host)
        if path is None:
            self._run_helper("store", host, msgspec.json.encode(_Stored(token)))
            return f'the "{self._config.credentials_helper[0]}" credentials helper'
        _edit_file(path, host, token)
        return str(path)

    def forget(self, host: str) -> bool:
        """Returns whether there may have been a token."""
        path = self.file_for(host)
        if path is None:
            self._run_helper("forget", host)
        elif host in self._config.tokens:
            _edit_file(path, host, None)
        return path is None or host in self._config.tokens

    def file_for(self, host: str) -> Path | None:
        """The file that keeps the host's token, or None for the helper. Raises for a file that the user wrote."""
        if host not in self._config.tokens:
            return None if self._config.credentials_helper else self._config.directories[0] / CREDENTIALS_FILE
        path = self._config.tokens[host][1]
        if path.name != CREDENTIALS_FILE:
            detail = f'{path} has a "credentials" block for this host. Change or remove it there.'
            raise error(f"Credentials for {host} are manually configured", detail)
        return path

    def _find(self, host: str) -> str:
        for name, value in reversed(list(self._config.environment.items())):
            spelled = name.removeprefix("TF_TOKEN_").replace("__", "-").replace("_", ".")
            if name.startswith("TF_TOKEN_") and value and normalize_host(spelled) == host:
                return value
        if host in self._config.tokens:
            return self._config.tokens[host][0]
        if not self._config.credentials_helper:
            return ""
        try:
            return msgspec.json.decode(self._run_helper("get", host), type=_Stored).token
        except msgspec.DecodeError:
            raise error("Credentials helper failed", f"Its answer for {host} is not a JSON object.") from None

    def _run_helper(self, verb: str, host: str, content: bytes = b"") -> bytes:
        import subprocess

        name, *arguments = self._config.credentials_helper
        try:
            with explaining("Credentials helper failed"):
                result = subprocess.run(
                    [self._helper_program(name), *arguments, verb, host],
                    input=content,
                    capture_output=True,
                    env=self._config.environment,
                    timeout=_HELPER_SECONDS,
                )
        except subprocess.TimeoutExpired:
            raise error("Credentials helper failed", f'"{name}" gave no answer in {_HELPER_SECONDS} s.') from None
        if result.returncode:
            complaint = result.stderr.decode(errors="replace").strip()
            raise error("Credentials helper failed", f'"{name}" could not {verb} the token for {host}: {complaint}')
        return result.stdout

    def _helper_program(self, name: str) -> Path:
        program = f"terraform-credentials-{name}"
        for base in self._config.plugin_directories:
            for directory in (base, base / current_platform()):
                if found := sorted([*directory.glob(program), *directory.glob(f"{program}_v*")]):
                    return found[-1]
        detail = f"There is no {program} in {self._config.plugin_directories[0]}. Install it there."
        raise error("Credentials helper not found", detail)


def _edit_file(path: Path, host: str, token: str | None) -> None:
    """Change one host's entry, and keep everything else in the file."""
    with explaining("Failed to save credentials"), locked(path):
        source = read_source(path)
        try:
            document = msgspec.json.decode(source.text if source and source.text else "{}", type=dict[str, Any])
            existing = msgspec.convert(document.get("credentials", {}), dict[str, Any])
        except msgspec.DecodeError:
            raise error("Failed to save credentials", f"{path} is not a JSON object. Correct or remove it.") from None
        entries = {name: entry for name, entry in existing.items() if normalize_host(name) != host}
        document["credentials"] = entries if token is None else entries | {host: _Stored(token)}
        write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n", 0o600)
