"""Taking a state's lock: saying who holds it, waiting for it, and taking over from a holder that is provably dead."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from berm.diagnostics import BermError, error
from berm.store.backends.protocol import LockHeld, LockInfo, Slot
from berm.version import VERSION

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


def new_uuid() -> str:
    """For locks and lineages. Importing `uuid` for it would show in the start-up time."""
    digits = os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def acquire(slot: Slot, operation: str, timeout: float, on_wait: Callable[[LockInfo], None] | None) -> str:
    """Returns the lock's id. `on_wait` is told of the holder once, before the first pause."""
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE
    evicted = set()
    while True:
        try:
            return slot.lock(_describe_self(operation, slot.location))
        except LockHeld as held:
            holder = held.holder
        if holder.id not in evicted and _is_dead(holder):
            evicted.add(holder.id)
            with suppress(LockHeld):
                slot.unlock(holder.id)
            continue
        left = deadline - time.monotonic()
        if left <= 0:
            raise _held(slot, holder)
        if on_wait and pause == _FIRST_PAUSE:
            on_wait(holder)
        # Waiters that all paused alike would keep colliding.
        time.sleep(min(left, pause * (0.5 + os.urandom(1)[0] / 256)))
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def force_unlock(slot: Slot, lock_id: str) -> None:
    if not _is_locked(slot):
        raise error("Failed to unlock state", f"{slot.location} is not locked. Check the directory and the workspace.")
    try:
        slot.unlock(lock_id)
    except LockHeld as held:
        reason = (
            "is held by a process that is still running, and is released when that process ends"
            if held.holder.id == lock_id
            else f'does not have the id "{lock_id}"'
        )
        detail = f"The lock on {slot.location} {reason}.{_lock_details(held.holder)}"
        raise error("Failed to unlock state", detail) from None


def _is_locked(slot: Slot) -> bool:
    """Where a backend cannot say, trying to take the lock tells."""
    if slot.holder():
        return True
    try:
        taken = slot.lock(_describe_self("force-unlock", slot.location))
    except LockHeld:
        return True
    slot.unlock(taken)
    return False


def _describe_self(operation: str, location: str) -> LockInfo:
    import pwd

    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = str(os.getuid())
    machine, started = _machine(), _start_time(os.getpid())
    return LockInfo(
        id=new_uuid(),
        operation=operation,
        info=f"berm pid={os.getpid()} start={started} {machine}" if machine and started else "berm",
        who=f"{user}@{os.uname().nodename}",
        version=VERSION,
        created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        path=location,
    )


def _machine() -> str:
    """All that must be equal for a process id to mean the same process here. Empty where the system does not say."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = os.stat("/proc/self/ns/pid").st_ino
        if os.readlink("/proc/self") != str(os.getpid()):
            return ""
    except OSError:
        return ""
    return f"host={os.uname().nodename} boot={boot} pidns={namespace}"


def _start_time(pid: int) -> str | None:
    """Tells a process from a later one with its id. Empty for one that has ended, and None if it cannot be seen."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return "" if fields[0] == b"Z" else fields[19].decode()


def _is_dead(holder: LockInfo) -> bool:
    match holder.info.split(" ", 3):
        case ["berm", process, start, machine] if machine and machine == _machine():
            try:
                pid = int(process.removeprefix("pid="))
                os.kill(pid, 0)
            except ProcessLookupError:
                return True
            except PermissionError:
                pass
            except (ValueError, OverflowError):
                return False
            return _start_time(pid) not in (None, start.removeprefix("start="))
    return False


def _held(slot: Slot, holder: LockInfo) -> BermError:
    return error(
        "Error acquiring the state lock",
        f"{slot.location} is locked by another command. Wait for it, or pass -lock-timeout=5m. If it is certain that "
        f"the command has ended, run `berm force-unlock {holder.id or 'ID'}`.{_lock_details(holder)}",
    )


def _lock_details(holder: LockInfo) -> str:
    fields = {
        "ID": holder.id,
        "Path": holder.path,
        "Operation": holder.operation,
        "Who": holder.who,
        "Version": holder.version,
        "Created": holder.created,
        "Info": holder.info,
    }
    lines = "".join(f"\n  {name + ':':<11}{value}" for name, value in fields.items() if value)
    return lines and f"\n\nLock Info:{lines}"
