"""What one command costs: wall time, the CPU of the engine and of its providers apart, and peak memory."""

import contextlib
import ctypes
import os
import resource
import subprocess
import tempfile
import threading
import time

import psutil
from msgspec import Struct

PR_SET_CHILD_SUBREAPER = 36
MEGABYTE = 2**20


class Caps(Struct, frozen=True):
    seconds: float
    megabytes: float


class Cost(Struct, frozen=True):
    wall: float
    engine_cpu: float
    provider_cpu: float
    engine_megabytes: float
    total_megabytes: float
    # "time" or "memory" if the command was stopped at that cap, in which case the figures are lower bounds.
    capped: str | None = None


class Failure(Struct, frozen=True):
    reason: str


def measure(command, arguments, caps):
    """Run a `Command` once and return its `Cost`, or a `Failure`."""
    # Providers that outlive the engine then become our children, so their CPU is counted all the same.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    bystanders = set(psutil.Process().children())
    cpu_before = _children_cpu()
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = command.start(*arguments, stdout=subprocess.DEVNULL, stderr=errors)
        watcher = _Watcher(psutil.Process(process.pid), caps, started)
        watcher.start()
        try:
            # Until the process is reaped, its own CPU time can be read apart from its children's.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            wall = time.perf_counter() - started
            engine_cpu = sum(watcher.engine.cpu_times()[:2])
        finally:
            watcher.finished.set()
            watcher.join()
            process.kill()
            process.wait()
            _reap_orphans(bystanders)
        if process.returncode and not watcher.capped:
            errors.seek(0)
            return Failure(f"exited with {process.returncode}: {errors.read(2000).decode(errors='replace')}")
    provider_cpu = max(0.0, _children_cpu() - cpu_before - engine_cpu)
    return Cost(wall, engine_cpu, provider_cpu, watcher.engine_peak, watcher.total_peak, watcher.capped)


class _Watcher(threading.Thread):
    """Samples resident memory, often at first and then less so, and stops the engine at a cap."""

    def __init__(self, engine, caps, started):
        super().__init__()
        self.engine = engine
        self.finished = threading.Event()
        self.engine_peak = self.total_peak = 0.0
        self.capped = None
        self._caps = caps
        self._start_time = started

    def run(self):
        pause = 0.01
        while not self.capped and not self.finished.wait(pause):
            pause = min(pause * 1.3, 0.1)
            own = _megabytes(self.engine)
            self.engine_peak = max(self.engine_peak, own)
            self.total_peak = max(self.total_peak, own + sum(map(_megabytes, self.engine.children(recursive=True))))
            if time.perf_counter() - self._start_time > self._caps.seconds:
                self.capped = "time"
            elif self.total_peak > self._caps.megabytes:
                self.capped = "memory"
        if self.capped:
            self.engine.kill()


def _megabytes(process):
    try:
        return process.memory_info().rss / MEGABYTE
    except psutil.NoSuchProcess:
        return 0.0


def _reap_orphans(bystanders):
    while orphans := set(psutil.Process().children()) - bystanders:
        for orphan in orphans:
            with contextlib.suppress(psutil.NoSuchProcess):
                orphan.kill()
            orphan.wait()


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
