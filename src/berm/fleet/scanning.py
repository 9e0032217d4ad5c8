"""Reads a fleet: finds its directories, takes what it can from the cache, and spreads the rest over the processors."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.msgpack import decode, encode

from berm.diagnostics import error
from berm.fleet import cache
from berm.fleet.folders import Listing, is_within, load_folder, walk
from berm.fleet.records import Gap, Reading, Resource

_DIRECTORIES_PER_TASK = 48


class Fleet(Struct, frozen=True):
    roots: dict[str, str]
    """Each directory's real path, and how the user wrote it."""
    listings: list[Listing]
    readings: dict[str, Reading]
    unseen: list[Gap]
    """What the walk itself could not get at."""

    @property
    def called(self) -> set[str]:
        """Modules that are seen through their callers, and so not on their own."""
        callers = {path: reading.calls for path, reading in self.readings.items() if reading.calls}
        # Modules that call each other in a circle would otherwise hide each other.
        called = {each for path, calls in callers.items() for each in calls if path not in callers.get(each, ())}
        return {path for path in called if path not in self.readings or not self.readings[path].is_deployed}

    @property
    def resources(self) -> list[Resource]:
        called = self.called
        return [
            resource
            for path, reading in self.readings.items()
            for resource in reading.resources
            if path not in called or resource.format != "terraform"
        ]

    @property
    def gaps(self) -> list[Gap]:
        return sorted({*self.unseen, *chain.from_iterable(reading.gaps for reading in self.readings.values())})

    def holds(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.roots)

    def show(self, path: str) -> str:
        """The path as it continues what the user wrote."""
        head = path
        while head not in self.roots and len(head) > 1:
            head = head.rpartition("/")[0]
        if head not in self.roots:
            return os.path.relpath(path)
        return (self.roots[head] + path[len(head) :]).removeprefix("./")


def find_directories(directories: Sequence[str]) -> Fleet:
    """A fleet with nothing read yet."""
    roots = {}
    for directory in directories:
        if not os.path.isdir(directory):
            raise error("No such directory", f"{directory} is not a directory. Name the directories to look in.")
        roots[os.path.realpath(directory)] = os.path.normpath(directory)
    unseen: list[Gap] = []
    listings = {listing.path: listing for root in sorted(roots, reverse=True) for listing in walk(root, unseen)}
    return Fleet(roots, [listings[path] for path in sorted(listings)], {}, unseen)


def scan(directories: Sequence[str], cache_directory: str | None = None) -> Fleet:
    """Without a `cache_directory`, nothing is remembered."""
    fleet = find_directories(directories)
    remembered = {root: cache.load(cache_directory, root) for root in fleet.roots} if cache_directory else {}
    known = {path: reading for readings in remembered.values() for path, reading in readings.items()}
    digests = {each.path: load_folder(each.path, each.entries).digest for each in fleet.listings if each.path in known}

    def is_current(listing: Listing) -> bool:
        if listing.path not in known:
            return False
        made_from = known[listing.path].digests
        for path in made_from.keys() - digests.keys():
            digests[path] = load_folder(path).digest
        return made_from.items() <= digests.items() and known[listing.path].setting == _setting(listing, known)

    stale = [(listing.path, listing.chart) for listing in fleet.listings if not is_current(listing)]
    fresh = dict(zip((path for path, _ in stale), _read_all(stale), strict=True))
    fleet.readings.update({each.path: fresh.get(each.path) or known[each.path] for each in fleet.listings})
    for root in remembered:
        if cache_directory and any(is_within(path, root) for path in fresh):
            cache.save(cache_directory, root, {k: v for k, v in fleet.readings.items() if is_within(k, root)})
    return fleet


def _setting(listing: Listing, known: dict[str, Reading]) -> tuple[str, dict[str, str]]:
    """What a reading depends on besides content: the chart that it is in, and where its module paths lead."""
    return listing.chart, {path: os.path.realpath(path) for path in known[listing.path].setting[1]}


def _read_all(directories: list[tuple[str, str]]) -> Iterable[Reading]:
    if not directories:
        return ()
    from berm.fleet.readers.directory import read_directories

    tasks = [directories[at : at + _DIRECTORIES_PER_TASK] for at in range(0, len(directories), _DIRECTORIES_PER_TASK)]
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # Forking a process that has threads can deadlock.
    if len(tasks) < 3 or processors < 2 or threading.active_count() > 1:
        return chain.from_iterable(map(read_directories, tasks))
    return _read_in_workers(tasks, min(processors, len(tasks)))


def _read_in_workers(tasks: list[list[tuple[str, str]]], workers: int) -> list[Reading]:
    import signal
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(workers, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN))
    try:
        return [each for packed in pool.map(_read_packed, tasks) for each in decode(packed, type=list[Reading])]
    except BrokenProcessPool:
        raise error("A reader was killed", "It probably ran out of memory. Search fewer directories.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _read_packed(directories: list[tuple[str, str]]) -> bytes:
    """Pickling the records would take many times as long."""
    from berm.fleet.readers.directory import read_directories

    return encode(read_directories(directories))
