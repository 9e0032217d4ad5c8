"""Fetches a module package with the user's own git, so that its credentials and URL rewrites apply."""

from __future__ import annotations

import binascii
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from berm.diagnostics import Diagnostic, error
from berm.install.files import remove, staging, write_atomically
from berm.install.module_sources import redact, take_parameters
from berm.install.session import Unreachable

_SCHEMES = ("https", "http", "ssh", "git", "file")
_COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"
_NETWORK_FAILURES = (
    r"(?i)could not resolve|unable to look up|failed to connect|couldn't connect|connection (refused|reset|timed out)"
    r"|network is unreachable|no route to host|operation timed out|returned error: 50[0234]"
)
# A git hook exports these, and they would point every command below at the user's own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def names_a_commit(url: str) -> bool:
    return bool(re.fullmatch(_COMMIT, take_parameters(url, "ref")[1].get("ref", "")))


def clone(url: str, destination: Path, environment: Mapping[str, str]) -> str:
    """Returns the commit."""
    with _prepared(url, destination, environment) as (git, url, ref, depth):
        destination.mkdir()
        _check_out(git, url, ref, [f"--depth={depth}"] if depth else [])
        git.run("rev-parse", "HEAD")
    remove(destination / ".git")
    return git.output.strip()


def advertised(url: str, directory: Path, environment: Mapping[str, str]) -> str:
    """Text that changes when the URL's ref moves. It is empty for a commit, and for a ref that does not exist."""
    with _prepared(url, directory, environment) as (git, url, ref, _):
        git.run("ls-remote", "--", url, ref or "HEAD")
    return git.output


@contextmanager
def _prepared(url: str, destination: Path, environment: Mapping[str, str]) -> Iterator[tuple[_Git, str, str, int]]:
    """The user's text reaches git only after `--`, as an option's value, or once it is known not to be an option."""
    url, parameters = take_parameters(url, "ref", "depth", "sshkey")
    ref, depth = parameters.get("ref", ""), parameters.get("depth", "")
    scheme, _, rest = url.partition("://")
    if scheme not in _SCHEMES or rest.startswith("-") or "@-" in rest.partition("/")[0]:
        raise error("Invalid git address", f"Write a host after one of the schemes {', '.join(_SCHEMES)}.")
    if ref.startswith("-") or not ref.isprintable():
        raise error("Invalid git ref", f"{ref!r} is not the name of a branch, tag or commit.")
    if depth and not (depth.isascii() and depth.isdecimal()):
        raise error("Invalid git depth", f"The depth must be a whole number, not {depth!r}.")
    environment = {name: value for name, value in environment.items() if name not in _REPOSITORY_VARIABLES}
    with staging(destination) as key_file:
        if "sshkey" in parameters:
            write_atomically(key_file, _decode_key(parameters["sshkey"]), 0o600)
            command = environment.get("GIT_SSH_COMMAND") or "ssh"
            environment["GIT_SSH_COMMAND"] = f"{command} -i {shlex.quote(str(key_file.absolute()))}"
        yield _Git(destination, environment), url, ref, int(depth or 0)


def _check_out(git: _Git, url: str, ref: str, shallow: list[str]) -> None:
    """Only the one revision is needed, so its history is left behind wherever the server allows."""
    git.run("init", "--quiet")
    git.run("remote", "add", "--", "origin", url)
    # In a refspec these characters would have a meaning of their own.
    is_name = not re.search(r"^\+|[:*^~]", ref)
    if is_name and git.run("fetch", "--quiet", *(shallow or ["--depth=1"]), "--", "origin", ref or "HEAD", check=False):
        revision = "FETCH_HEAD"
    else:
        # An abbreviated commit cannot be asked for, and a plain HTTP server cannot cut history short.
        git.run("fetch", "--quiet", "--tags", "--update-head-ok", "--", "origin", "+refs/heads/*:refs/heads/*")
        if not ref:
            git.run("fetch", "--quiet", "--", "origin", "HEAD")
        revision = ref or "FETCH_HEAD"
        if not git.run("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}", check=False):
            raise error("Invalid git ref", f'{redact(url)} has no branch, tag or commit named "{ref}".')
    git.run("checkout", "--quiet", "--force", "--detach", revision, "--")
    if (git.directory / ".gitmodules").exists():
        git.run("submodule", "--quiet", "update", "--init", "--recursive", *shallow)
        for pointer in list(git.directory.glob("*/**/.git")):
            remove(pointer)


def _decode_key(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text.replace(" ", "+"))
    except ValueError:
        raise error("Invalid sshkey", "The sshkey parameter must be a private key in base64.") from None


class _Git:
    def __init__(self, directory: Path, environment: dict[str, str]) -> None:
        self.directory = directory
        self.output = ""
        """Of the last command."""
        self._environment = environment | {"LC_ALL": "C"}

    def run(self, *arguments: str, check: bool = True) -> bool:
        """Whether it succeeded. A network failure always raises."""
        try:
            result = subprocess.run(
                ["git", *arguments],
                cwd=self.directory,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except FileNotFoundError:
            raise error("Git is not installed", "This module is in a git repository. Put git on the PATH.") from None
        self.output = result.stdout.decode(errors="replace")
        if result.returncode == 0:
            return True
        complaint = f"git {arguments[0]} failed: {redact(result.stderr.decode(errors='replace').strip())}"
        if re.search(_NETWORK_FAILURES, complaint):
            raise Unreachable(Diagnostic("Failed to download module", complaint))
        if check:
            raise error("Failed to download module", complaint)
        return False
