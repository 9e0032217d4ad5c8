"""What the `package` commands share: the way to a repository, and to the package that an operand names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.install.archives import format_of
from berm.install.session import Session
from berm.runbook.repository import VARIABLE, Repository, is_url
from berm.workspace.directory import Directory
from berm.workspace.options import Interface, Options

REPOSITORY = Flag("-repository=URL", f"The repository, or a folder. By default {VARIABLE}, or the one in berm.toml.")


def here(call: Call) -> Directory:
    return Directory(Path.cwd(), call.environment, Options(), Interface())


@contextmanager
def repository(call: Call) -> Iterator[Repository]:
    directory = here(call)
    address = call.flags.get("repository") or call.environment.get(VARIABLE) or directory.settings.package_repository
    with Session(directory.cli_config, call.view.say) as session:
        yield Repository(address, session, directory.root, directory.cache)


def is_archive(operand: str) -> bool:
    return is_url(operand) or bool(format_of(operand))
