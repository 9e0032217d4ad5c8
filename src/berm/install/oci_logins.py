"""Signs in to an OCI registry, with the credentials of the CLI configuration, of Docker or of Podman."""

from __future__ import annotations

import binascii
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from berm.diagnostics import error
from berm.install.cli_config import CliConfig
from berm.install.files import explaining, read_source
from berm.install.session import Session
from berm.install.web import bearer, invalid_response
from berm.net.client import basic_authorization


class _Grant(Struct):
    token: str = ""
    access_token: str = ""


class _Login(Struct):
    """An `oci_credentials` block, or an entry of a Docker configuration file."""

    username: str = ""
    password: str = ""
    auth: str = ""
    access_token: str = ""
    refresh_token: str = ""
    identitytoken: str = ""
    docker_credentials_helper: str = ""


class _Defaults(Struct):
    discover_ambient_credentials: bool = True
    docker_style_config_files: list[str] | None = None
    docker_credentials_helper: str = ""


class _DockerConfig(Struct, rename="camel"):
    auths: dict[str, _Login] = {}
    cred_helpers: dict[str, str] = {}
    creds_store: str = ""


class _HelperAnswer(Struct, rename="pascal"):
    username: str
    secret: str


def authorize(session: Session, host: str, name: str, challenge: str) -> str:
    """The header that answers a `WWW-Authenticate` challenge."""
    login = _find_login(session.config, host, name)
    if login.access_token:
        return bearer(login.access_token)
    encoded = login.auth and f"Basic {login.auth}"
    password = basic_authorization(login.username, login.password) if login.username else encoded
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    if not challenge.lower().startswith("bearer"):
        return password
    if not fields.get("realm", "").startswith("https://"):
        raise invalid_response(f"https://{host}", "its token service does not use HTTPS")
    realm, wanted = fields["realm"], {"service": fields.get("service", host), "scope": f"repository:{name}:pull"}
    if refresh_token := login.refresh_token or login.identitytoken:
        form = wanted | {"grant_type": "refresh_token", "refresh_token": refresh_token, "client_id": "berm"}
        grant = session.web.post(realm, form).decode(_Grant)
    else:
        grant = session.web.get(f"{realm}{'&' if '?' in realm else '?'}{urlencode(wanted)}", password).decode(_Grant)
    return bearer(grant.token or grant.access_token)


def _find_login(config: CliConfig, host: str, name: str) -> _Login:
    """The login with the longest matching prefix. Among equals, the CLI configuration's comes first."""
    try:
        matching = [(prefix, login) for prefix, login in _logins(config) if f"{host}/{name}/".startswith(prefix)]
        login = max(matching, key=lambda match: len(match[0]), default=("", _Login()))[1]
        binascii.a2b_base64(login.auth, strict_mode=True)
        return _ask_helper(config, login.docker_credentials_helper, host) if login.docker_credentials_helper else login
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise error(
            "Invalid OCI credentials", f"The settings or Docker configuration for {host} are malformed."
        ) from None


def _logins(config: CliConfig) -> Iterator[tuple[str, _Login]]:
    blocks: dict[str, Any] = dict(config.oci_credentials)
    defaults = msgspec.convert(blocks.pop("", {}), _Defaults)
    yield from ((f"{prefix}/", msgspec.convert(block, _Login)) for prefix, block in blocks.items())
    if defaults.docker_credentials_helper:
        yield "", _Login(docker_credentials_helper=defaults.docker_credentials_helper)
    for path in _docker_files(config, defaults):
        if (source := read_source(path)) and source.text.strip():
            docker = msgspec.json.decode(source.text, type=_DockerConfig)
            yield from ((f"{host}/", _Login(docker_credentials_helper=h)) for host, h in docker.cred_helpers.items())
            for prefix, login in docker.auths.items():
                if login.auth or login.identitytoken:
                    # Older entries are URLs, of which only the host counts.
                    yield f"{prefix.split('/')[2] if '://' in prefix else prefix}/", login
            if docker.creds_store:
                yield "", _Login(docker_credentials_helper=docker.creds_store)


def _docker_files(config: CliConfig, defaults: _Defaults) -> list[Path]:
    if not defaults.discover_ambient_credentials:
        return []
    if defaults.docker_style_config_files is not None:
        return list(map(Path, defaults.docker_style_config_files))
    environment = config.environment
    bases = [environment.get("XDG_RUNTIME_DIR"), environment.get("XDG_CONFIG_HOME") or config.home / ".config"]
    docker = Path(environment.get("DOCKER_CONFIG") or config.home / ".docker")
    return [*[Path(base, "containers/auth.json") for base in bases if base], docker / "config.json"]


def _ask_helper(config: CliConfig, helper: str, host: str) -> _Login:
    with explaining("Credentials helper failed"):
        command = [f"docker-credential-{helper}", "get"]
        result = subprocess.run(command, input=host.encode(), capture_output=True, env=config.environment)
    if result.returncode:
        return _Login()  # This is how a helper says that it has nothing for the host.
    answer = msgspec.json.decode(result.stdout, type=_HelperAnswer)
    return (
        _Login(refresh_token=answer.secret) if answer.username == "<token>" else _Login(answer.username, answer.secret)
    )
