"""What the engine is given besides a configuration: where it runs, whom it tells, and when to stop."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct, field

from berm.model.addresses import Address, ProviderAddress
from berm.model.events import Event, Listener
from berm.model.providers import Provider, Providers
from berm.model.provisioners import Provisioner
from berm.model.settings import Settings
from berm.values.core import Value

DEFAULT_PARALLELISM = 10
StandIn = Callable[[ProviderAddress, Address], Provider | None]


class Interrupt:
    """A request to stop. `request` is safe to call from a signal handler or another thread.

    After the first request nothing new starts. The second also asks providers to end their running calls.
    """

    def __init__(self) -> None:
        self.count = 0
        self.watchers: list[Callable[[], object]] = []

    def request(self) -> None:
        self.count += 1
        for watcher in tuple(self.watchers):
            watcher()


def _ignore(event: Event) -> None:
    pass


class Context(Struct, frozen=True, kw_only=True):
    providers: Providers
    directory: str
    """The root module's directory, absolute."""
    working_directory: str = ""
    """`path.cwd`, if it is not `directory`."""
    workspace: str = "default"
    provisioner: Callable[[str], Provisioner | None] = lambda name: None
    parallelism: int = DEFAULT_PARALLELISM
    self_paced: frozenset[str] = frozenset()
    """Resource types whose calls do not count towards `parallelism`."""
    settings: Settings = Settings()
    listener: Listener = _ignore
    interrupt: Interrupt = field(default_factory=Interrupt)
    stand_in: StandIn | None = None
    """Gives what answers for an object in its provider's place, if anything does."""
    constants: Mapping[str, Value] = {}
    """More names that the root module can refer to, by `Reference.key`."""
