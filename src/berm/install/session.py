"""What the installers share during one command: settings, progress lines, and a network opened on first use."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from berm.diagnostics import BermError, Diagnostics
from berm.install.cli_config import CliConfig
from berm.install.credentials import Credentials

if TYPE_CHECKING:
    from berm.install.discovery import Discovery
    from berm.install.web import Web

T = TypeVar("T")
R = TypeVar("R")
Progress: TypeAlias = Callable[[str], None]

_PARALLEL_DOWNLOADS = 8


class Unreachable(BermError):
    """No answer was had, as opposed to a refusal. Only then may a cached copy stand in for a fresh one."""


def silent(line: str) -> None:
    """Progress that nobody reads."""


class Session:
    def __init__(self, config: CliConfig, progress: Progress) -> None:
        self.config = config
        self.credentials = Credentials(config)
        self.warnings = Diagnostics()
        self._progress = progress
        self._guard = threading.RLock()
        self._stopping = False
        self._discovery: Discovery | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._discovery:
            self._discovery.web.close()
            self._discovery = None

    def progress(self, line: str) -> None:
        """One line at a time, from any thread. After Ctrl-C, this is where a download in another thread ends."""
        with self._guard:
            if self._stopping:
                raise KeyboardInterrupt
            self._progress(line)

    @property
    def discovery(self) -> Discovery:
        with self._guard:
            if self._discovery is None:
                from berm.install.discovery import Discovery
                from berm.install.web import Web

                self._discovery = Discovery(Web(self.config, self.progress), self.config, self.credentials)
            return self._discovery

    @property
    def web(self) -> Web:
        return self.discovery.web

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do the work in parallel, let all of it finish, and raise every error together."""
        # Plain threads, since importing concurrent.futures would take a tenth of a small `init`.
        waiting = list(enumerate(items))[::-1]
        results: dict[int, R] = {}
        failures: dict[int, BaseException] = {}

        def drain() -> None:
            while True:
                with self._guard:
                    if self._stopping or not waiting:
                        return
                    index, item = waiting.pop()
                try:
                    results[index] = work(item)
                except BaseException as failure:
                    failures[index] = failure

        threads = [threading.Thread(target=drain) for _ in range(min(len(waiting), _PARALLEL_DOWNLOADS))]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException:
            self._stopping = True
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise
        problems = Diagnostics()
        for index in sorted(failures):
            with problems.collecting():
                raise failures[index]
        problems.raise_errors()
        return [results[index] for index in sorted(results)]
