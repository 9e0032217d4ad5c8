"""What every lab server needs: a free loopback port, a wait until it answers, and an end."""

import contextlib
import socket
import subprocess
import time

from tests.lab.commands import kill_group

LOOPBACK = "127.0.0.1"
START_SECONDS = 120


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def eventually(check, seconds=120):
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"{check} did not come true"
        time.sleep(0.1)
    return found


def accepts_connections(port):
    socket.create_connection((LOOPBACK, port), timeout=1).close()
    return True


@contextlib.contextmanager
def serve(arguments, *, log, ready, stop_signal=None, **options):
    """Run a server until the block ends. `ready` is polled; an `OSError` from it means "not yet"."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(ready):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{arguments[0]} did not start:\n{log.read_text(errors='replace')[-4000:]}")
            time.sleep(0.1)
        yield process
    finally:
        if stop_signal:
            process.send_signal(stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        kill_group(process)


def _answers(ready):
    try:
        return ready()
    except OSError:
        return False
