"""A module's `source`, in the normal form that the peers record in `modules.json`."""

from __future__ import annotations

import posixpath
import re

from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.install.hosts import PUBLIC_REGISTRIES, normalize_host

_NAME = r"[0-9A-Za-z](?:[0-9A-Za-z_-]{0,62}[0-9A-Za-z])?"
_REGISTRY_ADDRESS = rf"(?:([\w-]+(?:\.[\w-]+)+(?::\d+)?)/)?({_NAME}/{_NAME}/[0-9a-z]{{1,64}})"
S3_BUCKET_HOST = r"(.+)\.(s3(?:[.-][a-z0-9-]+)?\.amazonaws\.com(?:\.cn)?)"
# A user with a password, or a name so long that it is a token.
_SECRET_LOGIN = r"(?<=://)(?:[^/?@]*:[^/?]*|[^/?]{20,})@"
_SECRET_PARAMETER = r"(?i)(?<=[?&])([\w.-]*(?:key|secret|token|pass|sig|credential|auth)[\w.-]*)=(?!masked-)([^&]+)"
_GIT_HOSTS = ("github.com", "bitbucket.org")
_METHODS = ("git", "http", "https", "s3", "gcs", "file", "oci")


class RegistrySource(Struct, frozen=True):
    hostname: str
    name: str
    """`namespace/name/system`."""
    subdirectory: str = ""

    def __str__(self) -> str:
        return f"{self.hostname}/{self.name}" + (f"//{self.subdirectory}" if self.subdirectory else "")


class RemoteSource(Struct, frozen=True):
    forced_method: str
    """The `git` of `git::https://...`."""
    url: str
    subdirectory: str = ""

    @property
    def method(self) -> str:
        return self.forced_method or self.url.partition(":")[0].lower()

    @property
    def package(self) -> RemoteSource:
        return RemoteSource(self.forced_method, self.url)

    def __str__(self) -> str:
        base, mark, query = self.url.partition("?")
        prefix = f"{self.forced_method}::" if self.forced_method else ""
        return prefix + base + (f"//{self.subdirectory}" if self.subdirectory else "") + mark + query


def is_local(source: str) -> bool:
    return source.startswith(("./", "../", ".\\", "..\\")) or source in (".", "..")


def normalize_local(source: str) -> str:
    path = posixpath.normpath(source.replace("\\", "/"))
    return f"{path}/" if path in (".", "..") else path if path.startswith("../") else f"./{path}"


def parse_module_source(source: str, default_registry: str) -> RegistrySource | RemoteSource:
    """Any source but a local one."""
    package, subdirectory = split_subdirectory(source)
    match = re.fullmatch(_REGISTRY_ADDRESS, package)
    if match and match[1] not in _GIT_HOSTS:
        return RegistrySource(normalize_host(match[1] or default_registry), match[2], subdirectory)
    return parse_remote_source(source)


def parse_remote_source(source: str) -> RemoteSource:
    if not source.isprintable():
        raise _invalid(source, "It contains a control character.")
    package, subdirectory = split_subdirectory(source)
    forced = re.match(r"([A-Za-z0-9]+)::(.*)", package)
    method, address = forced.groups() if forced else ("", package)
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", address):
        implied_method, address, inner = _expand_shorthand(address, source)
        method = method or implied_method
        subdirectory = _clean_subdirectory(posixpath.join(inner, subdirectory), source)
    remote = RemoteSource(method, address, subdirectory)
    if remote.method not in _METHODS:
        detail = f'Berm cannot fetch modules by "{remote.method}". The methods are {", ".join(_METHODS)}.'
        raise error("Unsupported module source", detail)
    return remote


def same_source(first: RegistrySource | RemoteSource, second: RegistrySource | RemoteSource) -> bool:
    """Either public registry stands for the other, so that what one peer installed serves for both."""
    if isinstance(first, RegistrySource) and isinstance(second, RegistrySource):
        same_host = first.hostname == second.hostname or {first.hostname, second.hostname} == set(PUBLIC_REGISTRIES)
        return same_host and (first.name, first.subdirectory) == (second.name, second.subdirectory)
    return without_secrets(first) == without_secrets(second)


def redact(text: str) -> str:
    """`text` with the user information and query of each address taken out, apart from the version that it selects."""

    def harmless(query: re.Match[str]) -> str:
        kept = "&".join(pair for pair in query[1].split("&") if pair.startswith(("ref=", "tag=", "digest=")))
        return f"?{kept}" if kept else ""

    text = re.sub(r"(?<=://)(?!git@)(?:[^/\s]*|[^/\s:]*:(?!\d+/)\S*)@", "", text)
    return re.sub(r"\?([^\s'\"]+)", harmless, text)


def without_secrets(source: RegistrySource | RemoteSource) -> RegistrySource | RemoteSource:
    """As it is recorded. A source with no secret stays as it is, since the peers compare the record with it."""
    if isinstance(source, RegistrySource):
        return source

    def masked(parameter: re.Match[str]) -> str:
        from hashlib import sha256

        # A name only suggests a secret. The value may select the package, so a change to it must still show.
        return f"{parameter[1]}=masked-{sha256(parameter[2].encode()).hexdigest()[:8]}"

    url = re.sub(_SECRET_LOGIN, "", source.url)
    return RemoteSource(source.forced_method, re.sub(_SECRET_PARAMETER, masked, url), source.subdirectory)


def take_parameters(url: str, *names: str) -> tuple[str, dict[str, str]]:
    """The URL without the named query parameters, and their values. The rest, which may be signed, stays as written."""
    from urllib.parse import unquote_plus

    base, _, query = url.partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    kept = "&".join("".join(pair) for pair in pairs if pair[0] not in names)
    return base + (kept and f"?{kept}"), {name: unquote_plus(value) for name, _, value in pairs if name in names}


def split_subdirectory(source: str) -> tuple[str, str]:
    base, mark, query = source.partition("?")
    scheme, separator, rest = base.partition("://") if "://" in base else ("", "", base)
    package, _, subdirectory = rest.partition("//")
    return scheme + separator + package + mark + query, _clean_subdirectory(subdirectory, source)


def _clean_subdirectory(subdirectory: str, source: str) -> str:
    cleaned = posixpath.normpath(subdirectory.lstrip("/"))
    if cleaned.partition("/")[0] == "..":
        raise _invalid(source, 'The path after "//" leads outside the package.')
    return "" if cleaned == "." else cleaned


def _expand_shorthand(address: str, source: str) -> tuple[str, str, str]:
    """The method, the URL and any subdirectory that an address without a scheme implies."""
    base, mark, query = address.partition("?")
    query = mark + query
    host, *path = base.split("/")
    if not host and path:
        return "", f"file://{address}", ""
    if scp := re.fullmatch(r"(\w[\w.-]*@\w[\w.-]*):/?(.+)", base):
        return "git", f"ssh://{scp[1]}/{scp[2]}{_sorted_query(query)}", ""
    if host in _GIT_HOSTS and len(path) >= 2:
        return "git", f"https://{host}/{path[0]}/{path[1].removesuffix('.git')}.git{query}", "/".join(path[2:])
    if host.endswith(".amazonaws.com") and path:
        if bucket_first := re.fullmatch(S3_BUCKET_HOST, host):
            base = "/".join([bucket_first[2], bucket_first[1], *path])
        return "s3", f"https://{base}{query}", ""
    if host.endswith(".googleapis.com") and len(path) >= 4:
        return "gcs", f"https://www.googleapis.com/{'/'.join(path)}{query}", ""
    raise _invalid(source, 'Write a local path starting with "./" or "../", a registry address or a URL.')


def _sorted_query(query: str) -> str:
    """The peers re-encode the query of an scp-style address, and of no other."""
    from urllib.parse import parse_qsl, urlencode

    return query and "?" + urlencode(sorted(parse_qsl(query[1:], keep_blank_values=True)))


def _invalid(source: str, problem: str) -> BermError:
    return error("Invalid module source address", f'Berm cannot use the source "{redact(source)}". {problem}')
