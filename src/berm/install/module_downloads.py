"""Turns a remote source into a folder of files, by whichever method it names."""

from __future__ import annotations

import glob
import hashlib
import html
import netrc
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from berm.diagnostics import error
from berm.install import archives, git
from berm.install.cli_config import CliConfig
from berm.install.files import staging
from berm.install.module_sources import RemoteSource, parse_remote_source, redact, split_subdirectory, take_parameters
from berm.install.session import Session

if TYPE_CHECKING:
    from berm.install.buckets import Bucket

_MAX_INDIRECTIONS = 10
_CHECKSUM_TYPES = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


def is_pinned(source: RemoteSource) -> bool:
    """Whether the address itself fixes the content."""
    if source.method == "git":
        return git.names_a_commit(source.url)
    return bool(take_parameters(source.url, "digest" if source.method == "oci" else "checksum")[1])


def local_directory(source: RemoteSource) -> Path | None:
    """The folder that a `file` source names, which is used in place. None for an archive or any other method."""
    if source.method == "file" and (path := _file_path(source.url)).is_dir():
        return path
    return None


def subdirectory_of(package: Path, pattern: str) -> Path:
    """A pattern such as `*` stands for the one folder that an archive wraps its files in."""
    matches = [package / name for name in glob.glob(pattern, root_dir=package)] if pattern else [package]
    folders = [path for path in matches if path.is_dir()]
    if len(folders) != 1:
        problem = "matches more than one folder" if folders else "is not a folder"
        raise error("Failed to expand subdir globs", f'"{pattern}" {problem} in the package. Correct the source.')
    if not folders[0].resolve().is_relative_to(package.resolve()):
        raise error("Invalid module source address", f'"{pattern}" is a link that leads outside the package.')
    return folders[0]


def location_from(base_url: str, location: str) -> RemoteSource:
    """The source that a server points to. A server may not point at this machine's files."""
    from berm.install.web import resolve

    if location.startswith(("/", "./", "../")):
        reference, subdirectory = (location, "") if location.startswith("//") else split_subdirectory(location)
        return RemoteSource("", resolve(base_url, reference), subdirectory)
    source = parse_remote_source(location)
    if source.method == "file":
        raise error("Invalid module source address", f"{redact(base_url)} points to a local file, which is refused.")
    return source


def download(source: RemoteSource, destination: Path, session: Session, indirections: int = 0) -> None:
    """Create `destination`, holding the source's whole package."""
    if source.method == "git":
        git.clone(source.url, destination, session.config.environment)
        return
    url, options = take_parameters(source.url, "archive", "checksum")
    extension = options.get("archive") or archives.format_of(url.partition("?")[0].partition("#")[0])
    extension = "zip" if source.method == "oci" else "" if extension in ("false", "0") else extension

    def unpack(fetch: Callable[[Path], object]) -> None:
        if extension not in archives.FORMATS:
            raise error("Unsupported archive format", f"The formats are {', '.join(archives.FORMATS)}.")
        with staging(destination) as archive:
            fetch(archive)
            if "checksum" in options:
                _verify(archive, options["checksum"])
            archives.unpack(archive, extension, destination)

    if "checksum" in options and not extension:
        raise error("Invalid module source address", "Only an archive can have a checksum.")
    if source.method == "file":
        if not _file_path(url).exists():
            raise error("Unreadable module directory", f"{_file_path(url)} does not exist. Correct the source.")
        unpack(lambda archive: shutil.copyfile(_file_path(url), archive))
    elif source.method == "oci":
        from berm.install.oci import download_module

        unpack(lambda archive: download_module(url, archive, session))
    elif source.method in ("s3", "gcs"):
        from berm.install.buckets import GcsBucket, S3Bucket

        bucket: Bucket = S3Bucket(url) if source.method == "s3" else GcsBucket(url, session)
        if extension:
            unpack(lambda archive: bucket.download(bucket.key, archive))
        else:
            _download_folder(bucket, destination)
    elif extension:
        unpack(lambda archive: session.web.download(url, archive, redact(url), _netrc_login(url, session.config)))
    else:
        _follow(url, destination, session, indirections)


def _follow(url: str, destination: Path, session: Session, indirections: int) -> None:
    """A URL that is not an archive answers with the module's real source."""
    from berm.install.web import invalid_response

    if indirections == _MAX_INDIRECTIONS:
        raise invalid_response(url, f"it passes the request on over {_MAX_INDIRECTIONS} times")
    reply = session.web.get(f"{url}{'&' if '?' in url else '?'}terraform-get=1", _netrc_login(url, session.config))
    location = reply.headers.get("X-Terraform-Get") or _meta_location(reply.content.decode(errors="replace"))
    if not location:
        raise invalid_response(url, 'it gives no X-Terraform-Get header (for an archive, add "?archive=zip")')
    source = location_from(reply.url, location)
    with staging(destination) as package:
        download(source.package, package, session, indirections + 1)
        subdirectory_of(package, source.subdirectory).rename(destination)


def _meta_location(page: str) -> str:
    for tag in re.findall(r"(?i)<meta\s[^<>]{0,4096}>", page):
        fields = {name.lower(): value for name, _, value in re.findall(r"""(\w+)\s*=\s*(["'])(.*?)\2""", tag)}
        if fields.get("name") == "terraform-get":
            return html.unescape(fields.get("content", ""))
    return ""


def _download_folder(bucket: Bucket, destination: Path) -> None:
    prefix = f"{bucket.key.rstrip('/')}/".lstrip("/")
    for key in bucket.keys(prefix):
        if not key.endswith("/"):
            path = destination / archives.confined_name(key.removeprefix(prefix))
            path.parent.mkdir(parents=True, exist_ok=True)
            bucket.download(key, path)
    if not destination.exists():
        raise error("Failed to download module", f'The bucket has nothing under "{prefix}". Correct the source.')


def _verify(archive: Path, checksum: str) -> None:
    kind, _, expected = checksum.lower().rpartition(":")
    algorithm = _CHECKSUM_TYPES.get(len(expected))
    if algorithm is None or kind not in ("", algorithm):
        raise error("Invalid checksum", f"Write TYPE:HEX, with one of the types {', '.join(_CHECKSUM_TYPES.values())}.")
    with archive.open("rb") as file:
        actual = hashlib.file_digest(file, algorithm).hexdigest()
    if actual != expected:
        raise error("Checksum mismatch", f"The archive's {algorithm} is {actual}, not {expected}. It was discarded.")


def _file_path(url: str) -> Path:
    return Path(unquote(url.partition("://")[2].partition("?")[0]))


def _netrc_login(url: str, config: CliConfig) -> str:
    from berm.install.web import resolve
    from berm.net.client import basic_authorization

    path = config.environment.get("NETRC") or config.home / ".netrc"
    address = urlsplit(resolve(url, ""))
    if address.username is not None or not os.path.isfile(path):
        return ""
    try:
        logins = netrc.netrc(path).hosts
    except (netrc.NetrcParseError, UnicodeDecodeError):
        raise error("Invalid netrc file", f"{path} is malformed. Correct it.") from None
    login = logins.get(address.netloc) or logins.get(address.hostname or "")
    return basic_authorization(login[0], login[2] or "") if login else ""
