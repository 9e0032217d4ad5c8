"""What a caller can choose about a workspace, and how the workspace reaches the person who is running it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from msgspec import Struct

from berm.model.events import Listener
from berm.workspace.policies import Policy


class Options(Struct, frozen=True, kw_only=True):
    """Relative paths start at the workspace's directory."""

    variables: Mapping[str, Any] = {}
    """Plain Python values. They win over every other source."""
    variable_arguments: Sequence[tuple[Literal["var", "var-file"], str]] = ()
    """`-var` and `-var-file`, in the order given."""
    name: str = ""
    """The named workspace to use, if not the selected one."""
    settings: Mapping[str, Any] = {}
    """These win over `berm.toml`."""
    selections: Mapping[str, str] = {}
    """`namespace`, `context`, `stack` and `timeout`, as the flags of those names give them."""
    policies: Sequence[Policy] = ()
    """Each sees every plan, and blocks it by yielding messages. These add to the files that `berm.toml` names."""
    parallelism: int | None = None
    """By default 10, though a provider that paces itself may make more requests at once."""
    lock: bool = True
    lock_timeout: float = 0
    state_path: str = ""
    """With the local backend: where to read the state, where to write it, and where to keep the last one ("-": not)."""
    state_out_path: str = ""
    backup_path: str = ""
    test_directory: str = "tests"
    working_directory: str = ""
    """`path.cwd`, if it is not the workspace's directory."""
    home: str = ""
    """Where local state and key files are kept, if the workspace's directory is a checkout that will be replaced."""


class InitOptions(Struct, frozen=True, kw_only=True):
    backend: bool = True
    backend_config: Sequence[str] = ()
    """Each is `NAME=VALUE` or the name of a file."""
    migrate_state: bool = False
    force_copy: bool = False
    reconfigure: bool = False
    get: bool = True
    upgrade: bool = False
    readonly_lock_file: bool = False
    plugin_directories: Sequence[str] = ()
    from_module: str = ""


def _ignore(_: object) -> None:
    pass


class Interface(Struct, frozen=True, kw_only=True):
    """By default nobody is told anything, and nobody can be asked."""

    listener: Listener = _ignore
    running: AbstractContextManager[object] = nullcontext()
    """Entered for as long as `listener` may be called, and never around a question: where progress is drawn."""
    say: Callable[[str], None] = _ignore
    """Lines about installation and migration."""
    ask: Callable[[str, str, bool], str] | None = None
    """Given a question, its explanation and whether the answer is a secret. Raises `EOFError` if there is none."""
    is_attended: bool = False
    """A person, and not a script's piped input, answers `ask`."""
