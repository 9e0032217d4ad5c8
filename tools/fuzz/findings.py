"""Runs inputs, tells one fault from another, and keeps a small input for each, so that a run can go on after one."""

import signal
import traceback
from pathlib import Path

HANG_SECONDS = 10
"""Of CPU time, with instrumentation."""
_SHRINKING_TRIES = 1500


class Hang(BaseException):
    pass


class Findings:
    def __init__(self, target, folder):
        self._target = target
        self._folder = folder
        self.faults = set()
        signal.signal(signal.SIGVTALRM, _interrupt)

    def run(self, data):
        fault = self._fault(data)
        if fault and fault not in self.faults:
            self.faults.add(fault)
            data = data if fault.startswith(Hang.__name__) else self._shrunk(data, fault)
            (self._folder / fault).write_bytes(data)
            print(f"FINDING {self._folder / fault}: {data[:300]!r}", flush=True)

    def _fault(self, data):
        """The exception's type and the last line of ours that it came through, or nothing."""
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            self._target.accepts(data)
        except (Exception, Hang) as failure:
            places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(failure.__traceback__)]
            file, line = ([each for each in places if "/berm/" in each[0]] or places)[-1]
            return f"{type(failure).__name__}-{Path(file).stem}-{line}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return ""

    def _shrunk(self, data, fault):
        size, start = len(data) // 2, 0
        for _ in range(_SHRINKING_TRIES):
            if start >= len(data):
                size, start = size // 2, 0
            if not size:
                break
            if self._fault(smaller := data[:start] + data[start + size :]) == fault:
                data = smaller
            else:
                start += size
        return data


def _interrupt(*_):
    raise Hang
